"""Leases, as buyer or provider."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Literal

from restake import wire
from restake.client._signing import authorise_more
from restake.client._transport import Group, Money
from restake.client.support.leases import trouble_with
from restake.client.support.receipts import save_receipt
from restake.primitives.errors import ConflictError, InvalidError, UnavailableError

_STATES = ("reserved", "proving", "provisioning", "active", "closing", "settled", "voided")
_POLL_S = 0.2


class Leases(Group):
    """The leases that one bought or provides."""

    def get(self, lease_id: int) -> wire.Lease:
        """Return a lease as it stands now."""
        return self._api.call("GET", f"/leases/{lease_id}", wire.Lease)

    def wait(self, lease_id: int, state: str = "active", *, timeout_s: float | None = None) -> wire.Lease:
        """Return the lease once it has reached `state` or gone past it, so check whether it was voided.

        Raises `TimeoutError` after `timeout_s`.
        """
        if state not in _STATES:
            raise InvalidError(
                "bad_state", f"A lease is never {state!r}. Its states are {', '.join(_STATES)}."
            )
        awaited = {"settled", *_STATES[_STATES.index(state) :]}
        return self._wait(lease_id, lambda lease: lease.state in awaited, timeout_s)

    def wait_until_resumed(self, lease_id: int, *, timeout_s: float | None = None) -> wire.Lease:
        """Return the lease once it is open and has no `outage`. It waits out the market's own outage too.

        Raises `ConflictError` if the lease ends first, and `TimeoutError` after `timeout_s`.
        """
        lease = self._wait(
            lease_id,
            lambda lease: bool(lease.ended_at or (lease.started_at and not lease.outage)),
            timeout_s,
            UnavailableError,
        )
        if ending := trouble_with(lease):
            raise ConflictError("lease_ended", ending)
        return lease

    def _wait(
        self,
        lease_id: int,
        is_done: Callable[[wire.Lease], bool],
        timeout_s: float | None,
        *passing: type[Exception],
    ) -> wire.Lease:
        started = time.monotonic()
        while True:
            state = "out of reach"
            with suppress(*passing):
                if is_done(lease := self.get(lease_id)):
                    return lease
                state = "suspended" if lease.outage else lease.state
            waited_s = time.monotonic() - started
            if timeout_s is not None and waited_s > timeout_s:
                raise TimeoutError(f"Lease {lease_id} is still {state} after {timeout_s} s.")
            time.sleep(min(2, max(_POLL_S, waited_s / 20)))

    def receipt(self, lease_id: int) -> wire.Receipt:
        """Return every second, with the proof that pays it or the reason why none does."""
        return self._api.call("GET", f"/leases/{lease_id}/receipt", wire.Receipt)

    def export_receipt(self, lease_id: int, path: str | PathLike[str]) -> wire.ReceiptHeader:
        """Save a lease's signed receipt as a new file. Return its header, which says what it `lacks`.

        `restake.receipts.verify_receipt` checks the file.
        """
        return save_receipt(
            Path(path), lambda: self._api.send("GET", f"/leases/{lease_id}/signed-receipt").content
        )

    def proofs(self, lease_id: int) -> Iterator[wire.Proof]:
        """Yield the proofs that were run for a lease."""
        return self._api.pages(f"/leases/{lease_id}/proofs", wire.Proof)

    def quote_extension(self, lease_id: int) -> wire.Extension:
        """Return the most seconds that `extend` could add now, or why it could add none."""
        return self._api.call("GET", f"/leases/{lease_id}/extension", wire.Extension)

    def extend(self, lease_id: int, duration_s: int = 0, *, budget: Money | None = None) -> wire.Lease:
        """Add time and fund the whole lease, or add at most `budget` to its escrow."""
        most = self._api.optional_amount(budget)
        signed = authorise_more(self._api, lease_id, duration_s, most) if self._api.terms.chain else None
        request = wire.ExtendLease(duration_s, most, signed)
        return self._api.call("POST", f"/leases/{lease_id}/extend", wire.Lease, request)

    def close(self, lease_id: int) -> wire.Lease:
        """End the lease now. Its data is erased, and unused funds come back."""
        return self._api.call("POST", f"/leases/{lease_id}/close", wire.Lease)

    def complain(self, lease_id: int, message: str) -> wire.Lease:
        """Complain to the operator. A running lease ends, and its closing checks decide its tail's pay."""
        return self._api.call("POST", f"/leases/{lease_id}/complain", wire.Lease, wire.Complain(message))

    def create_watcher_key(self, lease_id: int, *, end_on_alarm: bool | None = None) -> wire.WatcherKey:
        """Return a key that can report on this lease, and do nothing else. Any earlier one stops working."""
        request = wire.CreateWatcherKey(end_on_alarm)
        return self._api.call("POST", f"/leases/{lease_id}/watcher-key", wire.WatcherKey, request)

    def create_idle_key(self, lease_id: int, idle_s: int) -> wire.IdleKey:
        """Return a key that can close this lease as idle, and do nothing else. Earlier ones stop working."""
        return self._api.call(
            "POST", f"/leases/{lease_id}/idle-key", wire.IdleKey, wire.CreateIdleKey(idle_s)
        )

    def reclaim(self, lease_id: int, *, accept_slash: bool = False) -> wire.Lease:
        """Take a lease's GPUs back, as its provider.

        An interruptible lease ends after its notice. A guaranteed one needs `accept_slash`, since it costs
        damages.
        """
        return self._api.call("POST", f"/leases/{lease_id}/reclaim", wire.Lease, wire.Reclaim(accept_slash))

    def list(
        self, *, role: Literal["buyer", "provider"] | None = None, live: bool = False
    ) -> Iterator[wire.Lease]:
        """Yield one's leases, or with `live` only those that are not finished."""
        return self._api.pages("/leases", wire.Lease, role=role, live=live)
