"""Running challenges against the clock, on several devices at once and round after round."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import TypeVar

from gpu_challenge.classes import GpuClass
from gpu_challenge.protocol.messages import PING
from gpu_challenge.prover.answering import Prover
from gpu_challenge.prover.devices import Device
from gpu_challenge.verifier.challenge import NEAR_S, PINGS, Challenge, Request, next_step
from gpu_challenge.verifier.transcript import Kind, Transcript
from gpu_challenge.verifier.verdict import SLOW, Verdict

Ask = Callable[[Request], bytes | None]
OnStep = Callable[[str], None]
T = TypeVar("T")

TRIES_IN_A_LEASE = 3  # One of the market's pulses can make an honest card late.
_THROTTLING_SLOWDOWN = 0.05
_PING_TIMEOUT_S = 60.0  # A pipe would take a later reply for the next request's.


def ask_locally(prover: Prover) -> Ask:
    """Return a function that puts requests to a prover in this process."""
    return lambda request: prover.answer(request.payload)


def round_trip(asks: Sequence[Ask], clock: Callable[[], float] = time.perf_counter) -> float:
    """Measure the round trip to a host's devices: the least of a few pings, or the first that is near."""
    times = []
    with ThreadPoolExecutor(len(asks)) as pool:
        for _ in range(PINGS):
            start = clock()
            replies = list(pool.map(lambda ask: ask(Request("ping", PING, _PING_TIMEOUT_S)), asks))
            times.append(clock() - start)
            if times[-1] <= NEAR_S or None in replies:
                break
    return min(times)


def run_together(
    claims: Sequence[tuple[GpuClass, Ask]],
    on_step: OnStep = lambda step: None,
    clock: Callable[[], float] = time.perf_counter,
    kind: Kind = "full",
    round_trip_s: float = 0.0,
) -> list[Transcript]:
    """Run a challenge of each device. Each step starts on all at once, so one card cannot stand for two."""
    challenges = [Challenge(gpu_class, kind, round_trip_s) for gpu_class, _ in claims]

    def exchange(step: str, challenge: Challenge, ask: Ask) -> None:
        if (request := challenge.next_request()) and request.step == step:
            start = clock()
            reply = ask(request)
            challenge.record(reply, clock() - start)

    pool = ThreadPoolExecutor(len(claims))
    try:
        while step := next_step(challenges):
            on_step(step)
            list(pool.map(partial(exchange, step), challenges, [ask for _, ask in claims]))
    finally:
        pool.shutdown(wait=False)  # An interrupt should not wait for a silent device.
    return [challenge.transcript for challenge in challenges]


def run_rounds(
    claims: Sequence[tuple[GpuClass, Ask]],
    rounds: int,
    on_step: OnStep = lambda step: None,
    round_trip_s: float = 0.0,
) -> list[list[Transcript]]:
    """Run proofs with no pause between, and return each device's transcripts. Stop once one falls silent."""
    by_round = []
    for _ in range(rounds):
        by_round.append(transcripts := run_together(claims, on_step, round_trip_s=round_trip_s))
        if any(transcript.body("open") is None for transcript in transcripts):
            break
    return [list(transcripts) for transcripts in zip(*by_round, strict=True)]


def retry_while_slow(
    prove: Callable[[], list[T]],
    verdict_of: Callable[[T], Verdict],
    tries: int,
    tell: Callable[[str], object],
) -> list[T]:
    """Prove up to `tries` times, while lateness is the only fault, and return the last try's results."""
    for tries_left in reversed(range(tries)):
        results = prove()
        failed = [verdict for verdict in map(verdict_of, results) if not verdict.passed]
        if not (tries_left and failed and all(verdict.reason in SLOW for verdict in failed)):
            break
        tell(f"That was too slow, and is tried again. {failed[0].message}")
    return results


def run_locally(device: Device, gpu_class: GpuClass, rounds: int, on_step: OnStep) -> list[Transcript]:
    """Prove one of this host's devices, round after round, and return the transcripts."""
    with closing(Prover(device.torch_device)) as prover:
        return run_rounds([(gpu_class, ask_locally(prover))], rounds, on_step)[0]


@dataclass(frozen=True)
class Steadiness:
    """How a device's time varied: slowest round over fastest, and the last third of rounds over the first."""

    spread: float
    slowdown: float

    @property
    def throttling(self) -> bool:
        return self.slowdown > _THROTTLING_SLOWDOWN


def steadiness(verdicts: Sequence[Verdict]) -> Steadiness | None:
    """Compare the timed steps of a device's rounds. Return None with fewer than two timed rounds."""
    times = [verdict.fill_s + verdict.sweep_s for verdict in verdicts if verdict.fill_s and verdict.sweep_s]
    if len(times) < 2:
        return None
    third = max(1, len(times) // 3)
    return Steadiness(max(times) / min(times) - 1, median(times[-third:]) / median(times[:third]) - 1)
