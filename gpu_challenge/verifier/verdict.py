"""Judging a transcript."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from gpu_challenge.classes import NETWORK_ALLOWANCE_S
from gpu_challenge.figures import Proved, proved_by
from gpu_challenge.protocol import merkle, messages
from gpu_challenge.protocol.shapes import PULSE_MEMORY_BYTES
from gpu_challenge.verifier.transcript import Terms, Transcript

Reason = Literal[
    "wrong_answer",
    "too_little_memory",
    "slow_arithmetic",
    "slow_memory",
    "slow_link",
    "unsteady",
    "no_answer",
]
SLOW = ("slow_arithmetic", "slow_memory", "slow_link")  # The answers were right.
_Fault = tuple[Reason, str]


@dataclass(frozen=True)
class Verdict:
    """Whether a proof passed and, if not, why, with its times beside their bounds.

    A time is None where its step gave no usable answer. `proved_bytes` is 0 unless the proof passed,
    and for a timed pulse, which keeps nothing. Only a passed full proof has `proved` figures.
    """

    passed: bool
    reason: Reason | None
    message: str
    fill_s: float | None
    sweep_s: float | None
    fill_bound_s: float
    sweep_bound_s: float
    proved_bytes: int
    proved: Proved | None = None
    round_trip_s: float = 0.0


def judge(transcript: Transcript) -> Verdict:
    """Pass a transcript only if its answers are right and in time. At full size this takes about a second."""
    terms = transcript.terms
    fill_s, sweep_s = _elapsed_s(transcript, "fill"), _elapsed_s(transcript, "sweep")
    fault = _missing_answer(transcript) or _wrong_answer(transcript) or _slowness(terms, fill_s, sweep_s)
    reason, message = fault or (None, _success(terms, fill_s, sweep_s))
    proved_bytes = 0 if fault or terms.kind == "timed" else terms.shape.stored_bytes
    proved = proved_by(terms.shape, fill_s, sweep_s) if fill_s and sweep_s and not fault else None
    times = fill_s, sweep_s, terms.fill_bound_s, terms.sweep_bound_s
    return Verdict(not fault, reason, message, *times, proved_bytes, proved, terms.round_trip_s)


def judge_rounds(verdicts: Sequence[Verdict]) -> Verdict:
    """Combine a device's verdicts into one, which is unsteady if it was fast enough only at times."""
    failed = [verdict for verdict in verdicts if not verdict.passed]
    if not failed:
        return max(verdicts, key=lambda verdict: verdict.fill_s or 0)
    broken = [verdict for verdict in failed if verdict.reason not in SLOW]
    if broken or len(failed) == len(verdicts):
        return (broken or failed)[0]
    message = f"Too slow in {len(failed)} of {len(verdicts)} rounds. {failed[0].message}"
    return replace(failed[0], reason="unsteady", message=message)


def format_bytes(size: int) -> str:
    """Write a size in GiB, or in MiB if it is under one."""
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"


def _elapsed_s(transcript: Transcript, step: str) -> float | None:
    answer = transcript.answer_to(step)
    return answer.elapsed_s if answer and transcript.body(step) is not None else None


def _missing_answer(transcript: Transcript) -> _Fault | None:
    terms = transcript.terms
    step = next((step for step in terms.shape.steps if transcript.body(step) is None), None)
    if step is None:
        return None
    answer = transcript.answer_to(step)
    if answer is None or answer.reply is None:
        timeout_s = terms.timeout_s(step)
        return "no_answer", f"The device did not answer the {step} step, which may take {timeout_s:.0f} s."
    status, words = answer.reply[:1], messages.printable(answer.reply[1:].decode(errors="replace"))
    # Once it has seen the leaves picked, no excuse is better than silence.
    if status == messages.OUT_OF_MEMORY and step != "open":
        needed = format_bytes(PULSE_MEMORY_BYTES if terms.kind == "timed" else terms.shape.stored_bytes)
        return "too_little_memory", f'{_label(terms)} needs room for {needed}; this device said "{words}".'
    if status in (messages.OUT_OF_MEMORY, messages.FAILED):
        return "no_answer", f'The device gave up at the {step} step and said "{words}".'
    size = transcript.expected_bytes(step)
    return "wrong_answer", f"The answer to the {step} step is not the {size} bytes asked for."


def _wrong_answer(transcript: Transcript) -> _Fault | None:
    shape, picked = transcript.terms.shape, transcript.picked_leaves
    fill, sweep, openings = (transcript.body(step) or b"" for step in ("fill", "sweep", "open"))
    roots = merkle.split(fill + sweep, merkle.NODE_BYTES)
    claimed = defaultdict(list)  # For each leaf, counted through all laps: its digests, each with its pass.
    number = 0
    for tree, alike in groupby(shape.trees):
        leaves = picked[tree.opened]
        size = len(list(alike)) * len(merkle.opened_positions(shape.leaves, leaves)) * merkle.NODE_BYTES
        for root, digests in merkle.read_openings(shape.leaves, leaves, openings[:size]):
            if root != roots[number]:
                message = f"The opened leaves do not lead to committed root {number + 1} of {len(roots)}."
                return "wrong_answer", message
            number += 1
            for leaf, digest in zip(leaves, digests, strict=True):
                claimed[tree.lap * shape.leaves + leaf].append((digest, max(0, number - shape.fill_laps)))
        openings = openings[size:]

    from gpu_challenge.verifier.reference import true_digests

    chain = [roots[0], *roots[shape.fill_laps :]]
    keys = [transcript.seed, *(_xor(transcript.nonce, root) for root in chain[:-1])]
    for leaf, expected in true_digests(shape, transcript.seed, keys, sorted(claimed)):
        if not all(expected.startswith(digest, at * merkle.DIGEST_BYTES) for digest, at in claimed[leaf]):
            message = f"Leaf {leaf} is not what the seed gives; all {len(picked)} opened leaves must be."
            return "wrong_answer", message
    return None


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def _slowness(terms: Terms, fill_s: float | None, sweep_s: float | None) -> _Fault | None:
    """Blame the link only if the card would have been in time on every step, had it been near."""
    shape = terms.shape
    steps: list[tuple[Reason, str, float, float, int]] = [
        ("slow_arithmetic", _fill_work(terms), fill_s or 0, terms.fill_bound_s, shape.fill_laps),
        (
            "slow_memory",
            f"{shape.all_passes} memory passes",
            sweep_s or 0,
            terms.sweep_bound_s,
            shape.sweep_laps,
        ),
    ]
    slow_link: _Fault | None = None
    for reason, work, took_s, bound_s, laps in steps:
        if took_s <= bound_s:
            continue
        missed = f"{_label(terms)} needs {work} in {bound_s:.2f} s; this device took {took_s:.2f} s."
        allowed_s = laps * NETWORK_ALLOWANCE_S
        if took_s - terms.round_trip_s > bound_s - allowed_s:
            if terms.round_trip_s < NETWORK_ALLOWANCE_S:
                return reason, f"{missed} Is another process using it?"
            link = f"A round trip of {terms.round_trip_s:.2f} s does not explain that"
            return reason, f"{missed} {link}, but a stall of the link or another process would. Try again."
        is_old = terms.kind == "full" and shape.sweep_laps == 1
        cure = "Upgrade its prover, or use a nearer verifier." if is_old else "Use a nearer verifier."
        link = f"its round trip is {terms.round_trip_s:.2f} s, and the bound allows {allowed_s:.1f} s"
        slow_link = "slow_link", f"{missed} The link can account for that: {link}. {cure}"
    return slow_link


def _success(terms: Terms, fill_s: float | None, sweep_s: float | None) -> str:
    filled = f"{_fill_work(terms)} in {fill_s:.2f} s"
    if terms.kind == "pulse":
        return f"Answered a pulse correctly: {filled}."
    if terms.kind == "timed":
        return f"Passed a timed pulse as {_label(terms)}: {filled} (bound {terms.fill_bound_s:.2f} s)."
    return (
        f"Passed as {_label(terms)}: {filled} (bound {terms.fill_bound_s:.2f} s), "
        f"{terms.shape.all_passes} memory passes in {sweep_s:.2f} s (bound {terms.sweep_bound_s:.2f} s)."
    )


def _fill_work(terms: Terms) -> str:
    if terms.kind == "timed":
        return f"{terms.shape.fill_operations / 1e12:.3g} tera-operations"
    laps = terms.shape.fill_laps
    return f"{format_bytes(terms.shape.stored_bytes)} filled" + f" {laps} times" * (laps > 1)


def _label(terms: Terms) -> str:
    return f"{terms.class_name} (estimated)" if terms.estimated else terms.class_name
