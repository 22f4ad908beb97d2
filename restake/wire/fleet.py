"""Machines, their devices and calendars, and the proofs that they gave."""

from typing import Annotated, Literal

from msgspec import Meta, field

from restake.primitives.amounts import Amount, Asset
from restake.wire.base import Id, Input, Line, Name, Quantity, Timestamp, View, matching


class Claims(View):
    """What the provider says of a machine. None of it is proved."""

    region: Name | None = None
    cpus: Quantity = 0
    ram_gb: Quantity = 0
    disk_gb: Quantity = 0
    driver: Annotated[str, matching(r"[0-9]{1,6}(\.[0-9]+)*", 32)] | None = None
    nvlink: bool = False


class Proved(View):
    """Lower bounds on a card's memory, int8 rate and memory bandwidth: the least of its recent proofs."""

    memory_gib: float
    tops: float
    gb_per_s: float


class Device(View):
    """One GPU. A `busy` one is in use by its home. `held_mib` is what the home's idle contexts hold.

    It is quarantined while it has an `occupant`, a lease that its agent has yet to tear down. Until
    `owed_until`, the end of a guarantee that was cut short, it sells for at most `owed_price`.
    """

    id: int
    uuid: str
    name: str
    gpu_class: str
    state: str
    busy: bool
    lease_id: int | None
    proved_at: int | None
    retry_at: int | None
    failure: str | None
    held_mib: int = 0
    occupant: int | None = None
    owed_price: Amount = Amount(0)
    owed_until: int = 0
    proved: Proved | None = None
    chip_id: str | None = None
    attested_at: int | None = None


Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
_ClockTime = Annotated[str, matching(r"([01][0-9]|2[0-3]):[0-5][0-9]", 5)]


class Weekly(Input):
    """From `start` on each of `days` to the next `end`, on the clocks of a zone such as Europe/Berlin."""

    days: Annotated[list[Weekday], Meta(min_length=1, max_length=7)]
    start: _ClockTime
    end: _ClockTime
    zone: Annotated[str, matching(r"[A-Za-z][A-Za-z0-9_+/-]*", 64)]


class AddDuty(Input):
    """Keep time on a machine free. Give `starts_at` and `ends_at`, or `weekly`."""

    starts_at: Timestamp | None = None
    ends_at: Timestamp | None = None
    reason: Line = "maintenance"
    weekly: Weekly | None = None


class Duty(View):
    """A calendar entry: time that the machine owes elsewhere. One that recurs shows its next turn."""

    id: int
    starts_at: int
    ends_at: int
    reason: str
    weekly: Weekly | None
    period_s: int | None


class Machine(View):
    """A host and its GPUs. One that is `leaving` sells nothing more, and a removed one is in no list."""

    id: int
    provider: str
    name: str
    home: str
    resource: str
    online: bool
    claims: Claims
    devices: list[Device]
    calendar: list[Duty]
    leaving: bool = False
    removed_at: int | None = None
    asset: Asset | None = None


class Check(View):
    """One device's part in a proof. `estimated` says that its bounds come from a datasheet."""

    id: int
    device_id: int
    uuid: str
    gpu_class: str
    estimated: bool
    passed: bool
    reason: str | None
    message: str
    fill_s: float | None
    fill_bound_s: float | None
    sweep_s: float | None
    sweep_bound_s: float | None
    proved_bytes: int


class Proof(View):
    """One challenge of a machine's devices, with a check for each. A `timed` pulse needs a real GPU."""

    id: int
    machine_id: int
    lease_id: int | None
    purpose: str
    state: str
    started_at: int | None
    finished_at: int | None
    checks: list[Check]
    timed: bool = False


_Detail = Annotated[str, matching(r"[^\x00-\x1f\x7f-\x9f]*", 300)] | bool | int | float | None


class AttachFinding(Input):
    """What a monitoring tool saw, on one lease or one machine."""

    tool: Literal["corruption", "power", "memory_map"]
    summary: Line
    details: Annotated[dict[Name, _Detail], Meta(max_length=32)] = field(default_factory=dict)
    lease_id: Id | None = None
    machine_id: Id | None = None


class Finding(View):
    """What a monitoring tool reported. It is not proved, and never slashes."""

    id: int
    at: int
    reporter: str
    machine_id: int
    lease_id: int | None
    tool: str
    summary: str
    details: dict[str, str | bool | int | float | None]


class ProviderRecord(View):
    """A provider's reputation, from its proofs and leases. `leases_ended` counts by the reason they ended.

    `findings` counts what monitoring tools have reported, by tool. None of those is proved.
    `handshakes_failed` of the failed checks found no SSH server, which a buyer too can cause.
    """

    provider: str
    asset: Asset
    stake: Amount
    checks_passed: int
    checks_failed: int
    leases_ended: dict[str, int]
    leased_seconds: int
    verified_seconds: int
    times_slashed: int
    findings: dict[str, int]
    handshakes_failed: int = 0
