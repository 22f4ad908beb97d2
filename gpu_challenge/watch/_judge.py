"""Turns probes into alarms and states. It touches no card and no clock."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpu_challenge.watch import _checks
from gpu_challenge.watch._expected import Expected
from gpu_challenge.watch._finding import ALARM, NOT_ASKED, OK, UNKNOWN, Finding, cannot_tell
from gpu_challenge.watch._owners import own_processes
from gpu_challenge.watch._sharing import Sharing

# Of so many probes, three quarters must agree. Memory is not counted to a process that starts or ends.
_PERSISTENCE = {"memory": 20, "throttling": 20}


class Judge:
    """Judges all of a host's cards, in memory that does not grow."""

    def __init__(self, expected: Expected | None = None) -> None:
        self._expected = expected or Expected()
        self._cards: dict[str, _Card] = {}
        self._at = 0.0

    def add(self, probes: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Take one probe of each card. Return an event for each alarm that begins or is cleared."""
        events = []
        for probe in probes:
            self._at = probe["at"]
            card = self._card(probe["uuid"], probe["name"])
            events += card.update(self._at, card.judge(probe))
        visible = {probe["uuid"].lower() for probe in probes}
        for uuid in self._expected.uuids:
            if uuid.lower() not in visible:
                missing = Finding(ALARM, f"A card that was rented is not here: {uuid}.")
                events += self._card(uuid, "a missing card").update(self._at, {"card": missing})
        return events

    def state(self) -> dict[str, Any]:
        """Return the `state` event: what each check now says of each card."""
        cards = [card.state() for card in self._cards.values()]
        return {
            "event": "state",
            "at": self._at,
            "status": _worst(c["status"] for c in cards),
            "cards": cards,
        }

    def _card(self, uuid: str, name: str) -> _Card:
        if uuid.lower() not in self._cards:
            self._cards[uuid.lower()] = _Card(uuid, name, self._expected)
        return self._cards[uuid.lower()]


class _Card:
    def __init__(self, uuid: str, name: str, expected: Expected) -> None:
        self._uuid, self._name, self._expected = uuid, name, expected
        self._sharing = Sharing(expected)
        self._lasting = {check: _Lasting(probes) for check, probes in _PERSISTENCE.items()}
        self._findings: dict[str, Finding] = {}
        self._alarms: set[str] = set()
        self._probes = 0

    def judge(self, probe: Mapping[str, Any]) -> dict[str, Finding]:
        self._probes += 1
        own = own_processes(probe)
        return {
            "time": self._sharing.add(probe, own),
            "memory": self._lasting["memory"].add(_checks.memory(probe, own, self._expected)),
            "mps": _checks.mps(probe),
            "throttling": self._lasting["throttling"].add(_checks.throttling(probe)),
            "card": _checks.identity(probe, self._expected),
        }

    def update(self, at: float, findings: dict[str, Finding]) -> list[dict[str, Any]]:
        """Keep the findings, and return their news. An alarm is not cleared by "cannot tell"."""
        self._findings, events = findings, []
        for check, finding in findings.items():
            if finding.status in ((OK, NOT_ASKED) if check in self._alarms else (ALARM,)):
                self._alarms ^= {check}
                event = "alarm" if finding.status == ALARM else "cleared"
                about = {"event": event, "at": at, "uuid": self._uuid, "name": self._name, "check": check}
                events.append({**about, "message": finding.message, "details": dict(finding.details)})
        return events

    def state(self) -> dict[str, Any]:
        checks = {
            check: {"status": status, "message": message, "details": dict(details)}
            for check, (status, message, details) in self._findings.items()
        }
        status = _worst(finding.status for finding in self._findings.values())
        return {
            "uuid": self._uuid,
            "name": self._name,
            "status": status,
            "probes": self._probes,
            "checks": checks,
        }


class _Lasting:
    """Lets a finding through only once most of the recent probes agree with it."""

    def __init__(self, probes: int) -> None:
        self._recent: deque[Finding] = deque(maxlen=probes)
        self._probes = probes

    def add(self, finding: Finding) -> Finding:
        self._recent.append(finding)
        alarms, oks, unknowns = ([f for f in self._recent if f.status == s] for s in (ALARM, OK, UNKNOWN))
        if 4 * len(alarms) >= 3 * self._probes:
            return alarms[-1]
        if 4 * len(oks) >= 3 * len(self._recent):
            return oks[-1]
        if not alarms:
            return unknowns[-1]
        doubt = f"{len(alarms)} of {len(self._recent)} probes, too few for an alarm, said this"
        return cannot_tell(f"{doubt}: {alarms[-1].message.rstrip('.')}", **alarms[-1].details)


def _worst(statuses: Iterable[str]) -> str:
    return max(statuses, key=(NOT_ASKED, OK, UNKNOWN, ALARM).index, default=UNKNOWN)
