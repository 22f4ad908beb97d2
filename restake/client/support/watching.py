"""Telling a buyer what becomes of a lease while it is in use."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from restake import wire
from restake.client.support.leases import alarm_of, silence_of, trouble_with
from restake.primitives.errors import RestakeError, UnavailableError

SSH_FAILED = 255
WATCH_S = 3
_LOOKS_AFTER_A_DROP, _BETWEEN_LOOKS_S = 5, 0.5
_MARKET_AWAY = "The market does not answer. If the provider cannot reach it either, the lease pauses, unpaid."


class Watch:
    """Polls a lease in a thread, and tells of each outage, resumption, alarm, silence and unasked end once.

    `also` sees the lease at every look, for as long as it is active.
    """

    def __init__(
        self,
        get: Callable[[], wire.Lease],
        tell: Callable[[str], object],
        also: Callable[[wire.Lease], object] = lambda _: None,
    ) -> None:
        self._get = get
        self._tell = tell
        self._also = also
        self._outage: tuple[str, int] | None = None
        self._warnings: list[str | None] = []
        self._once = threading.Lock()
        self._stopped = threading.Event()

    def start(self, lease: wire.Lease) -> None:
        """Tell of the lease as it was last seen, and keep watching. A second call does nothing."""
        if self._once.acquire(blocking=False):
            self._see(lease)
            threading.Thread(target=self._keep_looking, daemon=True).start()

    def stop(self) -> None:
        """Look no more."""
        self._stopped.set()

    def _keep_looking(self) -> None:
        was_away = False
        while not self._stopped.wait(WATCH_S):
            try:
                self._see(self._get())
            except UnavailableError:
                if not was_away:
                    self._tell(_MARKET_AWAY)
                was_away = True
            except (RestakeError, RuntimeError):  # The token has ended, or the client was closed.
                return
            else:
                was_away = False

    def _see(self, lease: wire.Lease) -> None:
        if lease.state != "active":
            is_unasked = lease.ended_by != "buyer" or lease.end_reason in ("alarm", "idle")
            if is_unasked and (ending := trouble_with(lease)):
                self._tell(ending)
            return self.stop()
        outage = (lease.outage.cause, lease.outage.since) if lease.outage else None
        if outage != self._outage:
            self._tell(trouble_with(lease) or f"Lease {lease.id} has resumed, and is billed again.")
        self._outage = outage
        warnings = [alarm_of(lease), silence_of(lease)]
        for warning in warnings:
            if warning and warning not in self._warnings:
                self._tell(warning)
        self._warnings = warnings
        self._also(lease)
        return None


def why_ssh_failed(get: Callable[[], wire.Lease]) -> str | None:
    """Return the market's reason for a failed session, if it has one. It may learn of it just after ssh."""
    with suppress(RestakeError):
        for look in range(_LOOKS_AFTER_A_DROP):
            time.sleep(_BETWEEN_LOOKS_S if look else 0)
            if trouble := trouble_with(get()):
                return trouble
    return None
