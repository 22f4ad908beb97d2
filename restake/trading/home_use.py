"""A GPU's first job comes first: the home's use of it, its leases elsewhere, and its miner's deadlines."""

from gpu_challenge import GpuClass
from gpu_challenge.classes import less_memory
from gpu_challenge.figures import OPENING_SLACK, WARM_SLACK, promised
from restake import events, fleet, leases, market, wire
from restake.db import Tx
from restake.leases import EndReason
from restake.locking import change_lease
from restake.ownership import bindings
from restake.ownership.resources import AKASH
from restake.primitives.ids import MachineId
from restake.primitives.states import LeaseState
from restake.wire.agent import HomeUse, Loans, most_held_mib


def set_home_use(tx: Tx, machine: fleet.Machine, use: HomeUse) -> None:
    """Record which devices the home is using, and what its idle contexts hold.

    A busy device is unlisted, unchallenged and unpenalised until it is idle and proved again.
    """
    if use.problem:
        events.emit(tx, machine.provider, "machine.home_problem", machine.id, use.problem)
    taken = set()
    for device in tx.all(fleet.Device, machine_id=machine.id):
        fleet.set_held(tx, device, use.held_mib.get(device.uuid, 0))
        if device.busy != (busy := device.uuid in use.uuids):
            fleet.set_busy(tx, device, busy=busy)
            taken.add(device.lease_id if busy else None)
    for lease in leases.live_leases(tx, machine.id):
        # At a home market the user that the agent sees is ourselves, and an agent that borrows waits.
        is_expected = lease.via_home or leases.awaits_cards(machine, lease)
        is_unproved = lease.state in (LeaseState.RESERVED, LeaseState.PROVING)
        if lease.id in taken and is_unproved and not is_expected:
            change_lease(tx, lease.id, lambda _, lease: leases.end(tx, lease, EndReason.HOME_BUSY))
    if machine.home == AKASH and (binding := bindings.find_active(tx, machine.provider, machine.resource)):
        withhold(tx, binding)
    market.refresh_availability(tx, tx.get(fleet.Machine, machine.id))


def set_loans(tx: Tx, machine: fleet.Machine, loans: Loans) -> None:
    """Record which leases have their cards. Those that cannot are void, and recalled ones get notice."""
    for lease in leases.live_leases(tx, machine.id):
        leases.set_borrowed(tx, lease, borrowed=lease.id in loans.borrowed)
        is_recalled = lease.id in loans.recalled and lease.notice_s is not None
        if lease.state in leases.OPENING_STATES and (is_recalled or lease.id in loans.refused):
            change_lease(tx, lease.id, lambda _, lease: leases.end(tx, lease, EndReason.HOME_BUSY))
        elif is_recalled:
            change_lease(tx, lease.id, lambda _, lease: leases.reclaim(tx, lease, accept_slash=False))


def class_to_prove(tx: Tx, device: fleet.Device) -> GpuClass:
    """Return the device's class, less the memory that buyers were told its home holds.

    A lease's proofs keep the figures that it was sold with, with more slack once a job has heated it.
    """
    whole = tx.gpu_classes[device.gpu_class]
    lease = tx.get(leases.Lease, device.lease_id) if device.lease_id else None
    part = less_memory(whole, min((lease or device).held_mib, most_held_mib(whole.memory_gb << 10)))
    return promised(part, lease.proved, WARM_SLACK if lease.started_at else OPENING_SLACK) if lease else part


def withhold(tx: Tx, binding: bindings.Binding) -> None:
    """Keep as many GPUs off sale as are leased on Akash, which says how many and not which."""
    machines = tx.all(fleet.Machine, lock=True, provider=binding.account, resource=binding.resource)
    unleased = tx.all(fleet.Device, "lease_id IS NULL AND state != 'gone'", provider=binding.account)
    devices = {machine.id: [d for d in unleased if d.machine_id == machine.id] for machine in machines}
    unseen = max(0, binding.leased_at_home - sum(d.busy for own in devices.values() for d in own))
    for machine in machines:
        withheld = min(unseen, sum(not device.busy for device in devices[machine.id]))
        unseen -= withheld
        if withheld != machine.withheld:
            market.refresh_availability(tx, fleet.set_withheld(tx, machine, withheld))


def keep_deadlines_free(tx: Tx, machine_id: MachineId, schedule: wire.ProvingSchedule) -> None:
    """Put a miner's deadlines on a machine's calendar, and give notice on leases in their way."""
    machine = tx.get(fleet.Machine, machine_id, lock=True)
    if card := tx.find(fleet.SharedCard, id=machine_id):
        fleet.keep_free(tx, machine, card, schedule)
        market.calendar_changed(tx, machine_id)
        for lease in leases.live_leases(tx, machine_id):
            change_lease(tx, lease.id, lambda _, lease: leases.make_way(tx, lease))
