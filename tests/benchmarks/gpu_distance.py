"""Distance and proved figures, on the first GPU: `python -m tests.benchmarks.gpu_distance [PART...]`.

    honest    20 proofs by another process, behind 400 ms of round trip with 30 ms of jitter
    cheats    every cheat, next to the verifier, with all that is allowed for that distance in its hands
    figures   tricks that hold less than they claim, against no bounds at all

It exits with 1 if a target is missed. On an H100, allow five minutes for each of the first two, and
two for the last. The cheats need 40 GB of the host's memory. With no GPU it runs on the `cpu` class, whose
loose bounds and noisy times decide nothing: only wrong answers must then be refused.
"""

import argparse
import sys
import time
from contextlib import closing, nullcontext
from dataclasses import astuple, replace
from functools import partial

import torch

from gpu_challenge import Challenge, find_class, judge, list_devices
from gpu_challenge.prover.workspace import Workspace
from gpu_challenge.remote.pipe import ProverLink
from gpu_challenge.remote.rounds import round_trip, run_together
from tests.benchmarks.gpu_cheats import busy_process, cheat
from tests.delayed import from_afar
from tests.gpu_challenge import cheats

ROUND_TRIP_S, JITTER_S = 0.4, 0.03
NOISE = 1.01  # Two honest runs differ by less.


def honest(device, own, runs):
    command = from_afar([sys.executable, "-m", "gpu_challenge", "prove"], ROUND_TRIP_S, JITTER_S)
    with closing(ProverLink(command)) as link:
        link.devices()
        ask = partial(link.ask, 0)
        round_trip_s, passed = round_trip([ask]), 0
        for _ in range(runs):
            verdict = judge(*run_together([(own, ask)], round_trip_s=round_trip_s))
            print(f"round trip {round_trip_s:.3f} s: {verdict.message} {verdict.proved or ''}", flush=True)
            passed += verdict.passed
    print(f"{runs - passed} of {runs} honest runs were refused (target: none)")
    yield passed == runs


def prove(gpu_class, *provers, round_trip_s=ROUND_TRIP_S):
    transcripts = run_together([(gpu_class, prover.ask) for prover in provers], round_trip_s=round_trip_s)
    for prover in provers:
        prover.close()
    return transcripts


def once_late(workspace_type, gpu_class):
    """Gives up once its sweep is past the bound, since nothing can then save it."""
    bound_s = Challenge(gpu_class, round_trip_s=ROUND_TRIP_S).transcript.terms.sweep_bound_s

    class GivesUp(workspace_type):
        late_at = None

        def sweep(self, nonce):
            self.late_at = time.perf_counter() + bound_s
            reply, self.late_at = super().sweep(nonce), None
            return reply

        def run_pass(self, number):
            super().run_pass(number)
            self._synchronize()
            if self.late_at and time.perf_counter() > self.late_at:
                raise TimeoutError(f"late after {number} of {self.shape.all_passes} passes")

    return GivesUp


def attempt(name, expected, gpu_class, *provers):
    """Says whether the verdict has the `expected` words. A cheat that breaks down by itself has not lost."""
    verdicts = [judge(transcript) for transcript in prove(gpu_class, *provers)]
    for verdict in verdicts:
        print(f"{name}: {verdict.reason or 'PASSED'}. {verdict.message}", flush=True)
    on_time = expected in ("late after", "slow_arithmetic", "too_little_memory")
    return all(
        expected in f"{v.reason} {v.message}" or (on_time and gpu_class.name == "cpu" and v.passed)
        for v in verdicts
    )


def every_cheat(device, own, _):
    on = partial(cheat, device)
    yield attempt("skips a tenth", "wrong_answer", own, on(cheats.Skips, share=0.9))
    yield attempt("skips two laps", "wrong_answer", own, on(cheats.SkipsLaps))
    yield attempt("fakes one root", "wrong_answer", own, on(cheats.FakesOneRoot, faked=40))
    yield attempt("goes silent", "did not answer the open step", own, cheats.GoesSilent(device))
    prove(own, replayer := cheats.Replays(device))
    yield attempt("replays", "wrong_answer", own, replayer)
    del replayer
    torch.cuda.empty_cache()
    recomputes, fetches = (partial(on, once_late(kind, own)) for kind in (cheats.Recomputes, cheats.Fetches))
    for share in 0.9, 0.8, 0.5:
        yield attempt(f"keeps {share:.0%}, recomputes the rest", "late after", own, recomputes(share=share))
        yield attempt(f"keeps {share:.0%}, fetches the rest", "late after", own, fetches(share=share))
    yield attempt("one card as two", "late after", own, recomputes(share=0.49), recomputes(share=0.49))
    larger = replace(own, shape=replace(own.shape, blocks=own.shape.blocks * 7 // 4))
    larger = find_class("H200") if own.name == "H100-SXM" else larger
    yield attempt("claims a larger card", "too_little_memory", larger, on(Workspace))
    fits = on(once_late(cheats.Recomputes, larger), share=own.shape.blocks / larger.shape.blocks)
    yield attempt("claims a larger card, and recomputes the rest", "late after", larger, fits)
    with nullcontext() if device == "cpu" else busy_process():
        yield attempt("shares the card with a busy process", "slow_arithmetic", own, on(Workspace))
    # Last, since cuBLAS never gives its memory back.
    yield attempt("multiplies in bf16", "slow_arithmetic", own, on(cheats.MultipliesInBf16))


def figures(device, own, _):
    """No trick may prove more than the card holds, or more speed than it shows with nothing taken off."""
    shape, loose = own.shape, replace(own, fill_bound_s=20, sweep_bound_s=20)
    near = [judge(*prove(loose, cheat(device, Workspace), round_trip_s=0)) for _ in range(2)]
    fill_s, sweep_s = min(v.fill_s for v in near), min(v.sweep_s for v in near)
    real = (
        shape.stored_bytes / 2**30,
        shape.fill_operations / fill_s / 1e12,
        shape.swept_bytes / sweep_s / 1e9,
    )
    print(f"The card has {real[0]:.3g} GiB, {real[1]:.4g} TOPS and {real[2]:.4g} GB/s")
    for name, workspace_type, more in [
        ("feigns distance", Workspace, 0),
        ("claims 3% more, and recomputes it", cheats.Recomputes, 0.03),
        ("claims 3% more, and fetches it", cheats.Fetches, 0.03),
        ("claims 2% more, which the host digests", cheats.DigestsOnHost, 0.02),
    ]:
        blocks = shape.blocks + (more and max(1, round(more * shape.blocks)))
        settings = {"share": shape.blocks / blocks} if more else {}
        claim = replace(loose, shape=replace(shape, blocks=blocks))
        verdict = judge(*prove(claim, cheat(device, workspace_type, **settings)))
        shares = [figure / most for figure, most in zip(astuple(verdict.proved), real, strict=True)]
        print(f"{name}: {verdict.proved}: {', '.join(f'{share:.3f}' for share in shares)} of the card's own")
        yield max(shares) <= NOISE or device == "cpu"


PARTS = {"honest": honest, "figures": figures, "cheats": every_cheat}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all")
    parser.add_argument("--runs", type=int, default=20, help="of the honest prover")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    device = list_devices()[0]
    own = find_class(device.gpu_class)
    print(f"{device.name} as {own.label}")
    parts = [part for name, part in PARTS.items() if name in (options.parts or PARTS)]
    met = [held for part in parts for held in part(device.torch_device, own, options.runs)]
    print(f"{met.count(False)} of {len(met)} checks failed")
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
