"""Renting in one step."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from restake import wire
from restake.client._handover import Wishes
from restake.client._leases import Leases
from restake.client._rental import Rental, exiting_on_signals, idle_seconds
from restake.client._trade import Orders
from restake.client._transport import Group, Money
from restake.client.support.durations import seconds_in
from restake.client.support.kept_keys import forget_key, keep_key, kept_key
from restake.client.support.leases import cost_of_voided
from restake.client.support.ssh import access_of, make_key, public_key_file, read_public_key
from restake.primitives.clock import SECONDS_PER_HOUR
from restake.primitives.errors import ConflictError, InvalidError

_MACHINES_TRIED = 5
_POLL_S = 0.2
_LOOK_S = 0.5
_SPARE_S = 10
_LEASES_READ = 50
_OPENING = ("reserved", "proving", "provisioning")
_NO_OTHER_WOULD_DO = ("insufficient_funds", "paused", "suspended", "too_many_abandoned")


class Renting(Group):
    """The client's own `rent`."""

    orders: Orders
    leases: Leases

    def rent(
        self,
        gpu: str | Sequence[str],
        *,
        hours: float,
        max_price: Money,
        count: int = 1,
        image: str | None = None,
        ssh_key: str | os.PathLike[str] | None = None,
        region: str | None = None,
        interruptible: bool = False,
        wait_s: float = 10,
        confirm: Callable[[wire.Quote], bool] | None = None,
        progress: Callable[[wire.Lease], None] = lambda _: None,
        check: bool | None = None,
        watch: bool | None = None,
        end_on_alarm: bool = False,
        tell: Callable[[str], object] | None = None,
        idle_minutes: float | None = None,
        minimums: wire.Minimums | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Rental:
        """Rent the best value that fits, and return once the GPUs are proved and SSH answers.

        `max_price` is for one GPU-hour. `ssh_key` is a key's file; without it, a key is made for this lease.
        Where no offer fits, it waits `wait_s` in the market's queue, and providers may bid. If a machine
        fails to open, the next is tried, up to five. `progress` sees each new state. `confirm` sees each
        quote before money is held, so a caller that gives it gets only what the queue leaves.

        It then runs the caller's own proof (`check`), and leaves a watcher in the lease (`watch`), for any
        class but `cpu`. `end_on_alarm` lets an alarm end the lease, which erases its data. `tell` hears how
        those go, in place of the log. A failed proof closes the lease, and raises `ConflictError`.
        With `idle_minutes`, the lease closes by itself after so long with nothing going on.
        `env` sets variables for every session there. `minimums` are the least proved figures to accept.
        """
        duration_s = seconds_in(hours, "rent for")
        if not abs(wait_s) <= wire.MAX_SECONDS:
            raise InvalidError("bad_duration", f"{wait_s} seconds is not a length of time to wait for.")
        if end_on_alarm and watch is False:
            raise InvalidError("bad_choice", "With no watcher, there is no alarm to end the lease on.")
        idle_seconds(idle_minutes)  # Refused before any money is held.
        folder, kept = TemporaryDirectory(prefix="restake-"), None
        try:
            key = make_key(Path(folder.name, "key")) if ssh_key is None else public_key_file(Path(ssh_key))
            kept = keep_key(key) if ssh_key is None else None
            place = partial(
                self.orders.place,
                gpu,
                duration_s=duration_s,
                max_price=max_price,
                ssh_key=read_public_key(key),
                gpus=count,
                image=image,
                env=env,
                region=region,
                interruptible=interruptible,
                minimums=minimums,
            )
            with exiting_on_signals():
                lease = self._open(place, wait_s, confirm, progress)
                rental = Rental(self._api, self.leases, lease, key, folder)
                rental._hand_over(Wishes(check, end_on_alarm or watch, end_on_alarm, tell, idle_minutes))
        except BaseException:
            folder.cleanup()
            forget_key(kept)
            raise
        return rental

    def rental(
        self, lease_id: int, *, ssh_key: str | os.PathLike[str] | None = None, relay: bool = False
    ) -> Rental:
        """Pick up a lease that is open, as after its program was killed.

        A key that `rent` made on this computer is found by itself. With `relay`, SSH goes through the market.
        """
        lease = self.leases.get(lease_id)
        access_of(lease)
        key = kept_key(lease) if ssh_key is None else public_key_file(Path(ssh_key))
        rental = Rental(self._api, self.leases, lease, key, TemporaryDirectory(prefix="restake-"))
        rental._needs_relay = relay
        return rental

    def _open(
        self,
        place: Callable[..., wire.Order],
        wait_s: float,
        confirm: Callable[[wire.Quote], bool] | None,
        progress: Callable[[wire.Lease], None],
    ) -> wire.Lease:
        """The market stops moving an order on at its expiry, and never does on chain, so this goes on."""
        failed: list[wire.Lease] = []
        automatic = confirm is None
        while len(failed) < _MACHINES_TRIED and not any(each.ended_by == "buyer" for each in failed):
            spare_s = _SPARE_S if automatic else SECONDS_PER_HOUR  # It must not long outlive a killed caller.
            order = place(automatic=automatic, lifetime_s=math.ceil(wait_s) + spare_s)
            avoided = {each.machine_id for each in failed}
            try:
                for reserved in (
                    self._queued(order, wait_s)
                    if automatic
                    else self._chosen(order, wait_s, avoided, confirm)
                ):
                    if (lease := self._follow(reserved, progress)).state == "active":
                        return lease
                left = self.orders.get(order.id)
            except BaseException:
                self._back_out(order)
                raise
            self._back_out(order)
            # Polling can miss a lease, so they are looked up.
            tried = [each for each in islice(self.leases.list(), _LEASES_READ) if each.order_id == order.id]
            failed += reversed(tried)
            if not failed and (left.obstacles or left.state != "expired"):
                reasons = " ".join(each.message for each in left.obstacles) or "Others took what did."
                raise ConflictError("no_supply", f"Nothing on offer fits. {reasons}")
            if left.state in ("open", "cancelled"):
                break
            automatic = False  # Only so can it avoid a machine, or learn why the market would not fill it.
        cause = (failed[-1].end_detail or "").rstrip(".")
        paid = "" if any(each.started_at for each in failed) else f" {cost_of_voided(*failed)}"
        raise ConflictError("did_not_open", f"No lease opened. {cause}.{paid}")

    def _queued(self, order: wire.Order, wait_s: float) -> Iterator[wire.Lease]:
        """Yield each lease that an automatic order gets, until nothing has fitted for `wait_s`."""
        give_up_at, seen = time.monotonic() + wait_s, None
        while True:
            if order.lease_id and order.lease_id != seen:
                yield self.leases.get(seen := order.lease_id)
                give_up_at = time.monotonic() + wait_s
            elif order.state not in ("open", "filling"):
                return
            elif stop := next((each for each in order.obstacles if each.reason in _NO_OTHER_WOULD_DO), None):
                raise ConflictError(stop.reason, stop.message)
            elif order.obstacles and time.monotonic() >= give_up_at:  # With none, it is about to be filled.
                return
            else:
                time.sleep(_LOOK_S)
            order = self.orders.get(order.id)

    def _chosen(
        self,
        order: wire.Order,
        wait_s: float,
        avoided: set[int],
        confirm: Callable[[wire.Quote], bool] | None,
    ) -> Iterator[wire.Lease]:
        """Yield the lease of the best quote that can be accepted within `wait_s`, if there is one."""
        give_up_at, lost = time.monotonic() + wait_s, set[wire.Quote]()
        while True:
            quotes = (
                q for q in self.orders.quotes(order.id) if q.machine_id not in avoided and q not in lost
            )
            if quote := next(quotes, None):
                if confirm and not confirm(quote):
                    raise ConflictError("declined", "Nothing was rented.")
                try:
                    yield self.orders.accept(order.id, quote)
                    return
                except ConflictError as refusal:  # Most likely, someone else was quicker.
                    if refusal.code in _NO_OTHER_WOULD_DO:
                        raise
                    lost.add(quote)
            elif time.monotonic() < give_up_at:
                time.sleep(min(1, wait_s))
                lost.clear()  # An offer that comes free again gives the very same quote.
            else:
                return

    def _follow(self, lease: wire.Lease, progress: Callable[[wire.Lease], None]) -> wire.Lease:
        """The market gives every wait a deadline, so this needs none."""
        progress(lease)
        started = time.monotonic()
        while (state := lease.state) in _OPENING:
            time.sleep(min(2, max(_POLL_S, (time.monotonic() - started) / 20)))
            if (lease := self.leases.get(lease.id)).state != state:
                progress(lease)
        return lease

    def _back_out(self, order: wire.Order) -> None:
        """An interrupted request may have arrived all the same, so the order is asked what became of it."""
        closed = None
        while True:  # An automatic order may move on meanwhile.
            with suppress(ConflictError):
                self.orders.cancel(order.id)
            order = self.orders.get(order.id)
            if order.state != "open" and order.lease_id in (None, closed):
                return
            if closed := order.lease_id:
                self.leases.close(closed)
