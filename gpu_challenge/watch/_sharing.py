"""Whether a stranger takes turns on the card.

CUDA gives each busy context one slice in turn, so the gap after the probe's own turn counts the others.
A probe is crowded if that count exceeds the buyer's busy processes. Pulses and starting processes crowd some
probes too, so the alarm is for a share of them that those would reach only by a very rare chance.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from statistics import median
from typing import Any, NamedTuple

from gpu_challenge.watch._expected import Expected
from gpu_challenge.watch._finding import ALARM, OK, Finding, cannot_tell
from gpu_challenge.watch._owners import Activity, Own

PROBE_EVERY_S = 1.5

_WINDOWS = (10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 300)  # In probes.
_LEAST_PROBES = 15
_ALARM_AT, _DOUBT_AT = 15.0, 3.0  # Minus the logarithm of a bound on that chance.
_STRAY_SHARE = 0.04
_PULSE_S = 0.25
_TURN_IN_SLICES, _SLACK_IN_TURNS = 1.12, 0.3  # A turn is a slice and the switch to it.
_LONG_WAIT_NS = 10_000_000


class _Seen(NamedTuple):
    strangers_share: float
    expected: float  # The chance of a crowded probe with no stranger.
    weight: float  # Under 1 where one pulse can crowd several probes.


class Sharing:
    """Judges one card's turns."""

    def __init__(self, expected: Expected) -> None:
        self._expected = expected
        self._slices: deque[int] = deque(maxlen=200)
        self._seen: deque[_Seen] = deque(maxlen=_WINDOWS[-1])
        self._unseen: deque[bool] = deque(maxlen=_LEAST_PROBES)
        self._activity = Activity()
        self._alarmed = False

    def add(self, probe: Mapping[str, Any], own: Own | None) -> Finding:
        if probe["mps"]:
            return cannot_tell("under MPS, processes do not take turns")
        if "fault" in probe:
            return cannot_tell(probe["fault"])
        if own is None:
            return cannot_tell("neither NVML nor /proc shows which processes are yours")
        gaps = [gap for _, _, gap in probe["turns"] if gap]
        self._slices.extend(length for length, _, gap in probe["turns"] if gap)
        waited_ns = probe["took_ns"] - sum(length for length, _, _ in probe["turns"])
        self._unseen.append(not gaps and waited_ns > _LONG_WAIT_NS)
        busy, surely_busy = self._activity.count(probe, own)
        others = self._contexts_in(max(gaps)) if gaps else 0
        pulse_s = _PULSE_S * _TURN_IN_SLICES * (busy + 1)
        pulsed = pulse_s / (pulse_s + self._expected.pulse_gap_s(probe["at"]))
        weight = 1 / max(1, pulse_s / PROBE_EVERY_S + 0.5) if pulsed else 1
        self._seen.append(_Seen(max(0, others - busy) / max(1, others), _STRAY_SHARE + pulsed, weight))
        finding = self._finding(busy)
        if finding.status != OK or others <= (surely_busy or 0):
            return finding
        if surely_busy is None:
            doubt = "NVML does not show which of yours are idle, and a stranger could be taking their turns."
            return finding._replace(message=f"{finding.message} {doubt}")
        if surely_busy < busy:
            return cannot_tell(
                "a process of yours may be idle, with a stranger taking its turns", **finding.details
            )
        return finding

    def _contexts_in(self, gap_ns: int) -> int:
        return math.ceil(gap_ns / (_TURN_IN_SLICES * max(1, median(self._slices))) - _SLACK_IN_TURNS)

    def _finding(self, busy: int) -> Finding:
        seen = list(self._seen)
        window = max((seen[-size:] for size in _WINDOWS), key=lambda last: (_evidence(last), len(last)))
        evidence, crowded = _evidence(window), sum(each.strangers_share > 0 for each in window)
        self._alarmed = evidence >= (_DOUBT_AT if self._alarmed else _ALARM_AT)
        share = sum(each.strangers_share for each in window) / len(window)
        details = {"share": round(share, 3), "crowded": crowded, "probes": len(window), "own_busy": busy}
        fact = f"{crowded} of {len(window)} probes found more processes at work than your own ({busy})"
        if self._alarmed:
            return Finding(ALARM, f"A stranger has about {share:.0%} of the card's time: {fact}.", details)
        if len(seen) < _LEAST_PROBES:
            return cannot_tell(f"it takes {_LEAST_PROBES} probes, and there have been {len(seen)}", **details)
        if evidence >= _DOUBT_AT:
            return cannot_tell(f"{fact}, which is many, but too few for an alarm", **details)
        if 2 * sum(self._unseen) > len(self._unseen):
            return cannot_tell("the watcher waits for the card, but never sees others' turns", **details)
        return Finding(OK, f"No stranger seen: {fact}. Pulses and starting processes explain a few.", details)


def _evidence(window: list[_Seen]) -> float:
    """Return the exponent of Chernoff's bound on so many crowded probes, or 0 if no more than are due."""
    weight = sum(each.weight for each in window)
    seen = sum(each.weight for each in window if each.strangers_share) / weight
    due = min(0.99, sum(each.weight * each.expected for each in window) / weight)
    if seen <= due:
        return 0.0
    return weight * sum(p * math.log(p / q) for p, q in ((seen, due), (1 - seen, 1 - due)) if p > 0)
