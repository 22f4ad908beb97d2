"""A machine runs one agent.

Its row guards its devices, calendar, offers, leases and proofs: lock it first.
"""

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlmodel import Field

from restake import accounts, events, wire
from restake.db import FRESH_IDS, Numbered, Tx, columns, index
from restake.ownership import bindings
from restake.ownership.resources import MARKET, home_of, resource_name
from restake.primitives.errors import ConflictError
from restake.wire.agent import Hello

MAX_MACHINES = 10_000
_SEARCHED = ("home", "region", "cpus", "ram_gb", "disk_gb", "driver_major", "nvlink")


class Machine(Numbered, table=True):
    """`connection` counts its agent's connections, so that an old one cannot act for a newer.

    `withheld` is how many idle devices are kept off sale, as its home has leased out that many.
    """

    __table_args__ = (
        sa.UniqueConstraint("provider", "name"),
        index("ix_machine_summoned", "server_id", where="summoned"),
        *(sa.Index(f"ix_machine_{name}", name) for name in _SEARCHED),
        FRESH_IDS,
    )

    provider: str = Field(foreign_key="account.address")
    name: str
    home: str
    resource: str
    region: str | None = None
    cpus: int = 0
    ram_gb: int = 0
    disk_gb: int = 0
    driver: str | None = None
    driver_major: int = 0
    nvlink: bool = False
    protocol: int = 0
    server_id: int | None = Field(default=None, index=True)
    connection: int = 0
    summoned: bool = False
    withheld: int = 0


def register(tx: Tx, provider: str, hello: Hello) -> Machine:
    """The locked machine. A known one needs no binding to come back, since its leases must finish."""
    resource = hello.resource and resource_name(hello.resource, tx.terms.network)
    machine = tx.find(Machine, lock=True, provider=provider, name=hello.name)
    if machine is None:
        accounts.require_good_standing(tx, provider)
        if tx.count(Machine, columns(Machine).provider == provider) >= MAX_MACHINES:
            raise ConflictError("too_many_machines", f"An account has at most {MAX_MACHINES:,} machines.")
        resource = bindings.require(tx, provider, resource)
        tx.insert_new(Machine, provider=provider, name=hello.name, home=home_of(resource), resource=resource)
        return tx.all(Machine, lock=True, provider=provider, name=hello.name)[0]
    if resource not in (None, machine.resource):
        raise ConflictError(
            "other_miner",
            f"The machine {machine.name} belongs to {machine.resource}. Give this one another name.",
        )
    return machine


def come_online(tx: Tx, machine: Machine, hello: Hello, server_id: int) -> Machine:
    events.emit(tx, machine.provider, "machine.online", machine.id, f"{machine.name} is online.")
    return tx.update(
        machine,
        **asdict(hello.claims) | {"region": hello.claims.region and hello.claims.region.lower()},
        driver_major=driver_major(hello.claims),
        protocol=hello.protocol,
        server_id=server_id,
        connection=machine.connection + 1,
        summoned=True,
    )


def go_offline(tx: Tx, machine: Machine) -> Machine:
    events.emit(tx, machine.provider, "machine.offline", machine.id, f"{machine.name} is offline.")
    return tx.update(machine, server_id=None, summoned=False)


def is_online(machine: Machine) -> bool:
    return machine.server_id is not None


def is_listed_at_home(machine: Machine) -> bool:
    """Whether each lease must first be held at another market."""
    return machine.home == MARKET


def summon(tx: Tx, machine_id: int) -> None:
    """Have the machine's server tell its agent again what it should be doing."""
    tx.update(tx.get(Machine, machine_id), summoned=True)


def claims_of(machine: Machine) -> wire.Claims:
    return wire.view_of(wire.Claims, machine)


def driver_major(claims: wire.Claims) -> int:
    return int(claims.driver.partition(".")[0]) if claims.driver else 0
