"""A provider's miners, stake, machines and calendars."""

from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from restake.primitives.errors import ConflictError, InvalidError
from restake_api.cli.provider.agent import Bids, Name, SharesPost, how_to_start
from restake_api.cli.provider.earnings import earnings
from restake_api.cli.provider.leaving import leave
from restake_api.cli.support.options import (
    ROWS,
    Hours,
    Limit,
    Money,
    Notice,
    command,
    group,
    notice_s,
    seconds,
    unix_time,
)
from restake_api.cli.support.profile import connect

if TYPE_CHECKING:
    from restake.client import Client

app = typer.Typer()
provider_app = group(app, "provider", "Prove ownership, stake, and look after your machines.")

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

Signers = Annotated[
    list[str] | None,
    typer.Option(help="The miner's worker, control or owner key. For a multisig, repeat it."),
]
LotusUrl = Annotated[
    str | None, typer.Option(help="Sign through your own node's RPC. Its token goes in RESTAKE_LOTUS_TOKEN.")
]
ActorAddress = Annotated[
    str | None, typer.Option(help="The miner's f2 address, to name it in the statement.")
]


@command(provider_app)
def join(
    home: Annotated[str, typer.Argument(help="A miner such as f01234, an Akash address, or independent.")],
    url: Annotated[str | None, typer.Option(help="The market. By default, the last one.")] = None,
    signer: Signers = None,
    lotus_url: LotusUrl = None,
    actor_address: ActorAddress = None,
    device: Annotated[list[str] | None, typer.Option(help="The UUID of a GPU to sell. Repeat it.")] = None,
    shares_post: SharesPost = False,
    curio_url: Annotated[
        str | None, typer.Option(help="Curio's web interface, to borrow this node's cards by cordon.")
    ] = None,
    bids: Bids = False,
    price: Annotated[
        str | None, typer.Option(help="Have the agent bid this for one GPU-hour, and stake for that.")
    ] = None,
    max_hours: Annotated[
        float, typer.Option(help="With bids, the longest order to stake for, in hours.")
    ] = 168,
    notice: Notice = None,
    name: Name = None,
    folder: Annotated[Path, typer.Option(help="Where to write the agent's files.")] = Path("restake-agent"),
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Take the default cards, and stake without asking.")
    ] = False,
) -> object:
    """Sign in, prove ownership, check cards and host, and set up the agent. It can be resumed."""
    from restake.agent.config import load_config
    from restake.ownership.resources import INDEPENDENT, resource_name
    from restake_api.cli.join import cards, joining, signing

    name = load_config(None, name=name).name  # A bad one is refused before anyone signs.
    client, longest_s = joining.signed_in(url), seconds(max_hours)
    pricing = joining.pricing_rule(client, price, notice_s(notice))
    terms = client.market().terms
    resource = resource_name(home, terms.network)
    binding = joining.existing_binding(client, resource)
    devices = cards.find(client)  # Before anyone is asked to sign.
    if binding is None and resource != INDEPENDENT:
        binding = signing.bind(client, resource, signer or (), lotus_url, actor_address)
    chosen = joining.pick_cards(
        client, binding, devices, device or (), curio_url, shares_post=shares_post, ask=not yes
    )
    config, _, unit = joining.write_agent(client, folder, name, resource, chosen, pricing, bids=bids)
    joining.check(config, dev=terms.dev)
    if pricing or bids:
        joining.stake_for_bids(client, load_config(config), longest_s, ask=not yes)
    return {
        "home": resource,
        "devices": chosen.devices,
        "borrows_from": [lender.identity for lender in chosen.borrow_from],
        **how_to_start(config, unit, dev=terms.dev),
        "then": "restake provider machines; restake offer publish MACHINE PRICE",
    }


@command(provider_app)
def bind(
    home: Annotated[str, typer.Argument(help="A miner such as f01234, or an Akash address.")],
    signer: Signers = None,
    lotus_url: LotusUrl = None,
    actor_address: ActorAddress = None,
) -> object:
    """Only prove ownership, on a computer that has no GPUs. `restake machine` then adds the machines."""
    from restake.ownership.resources import resource_name
    from restake_api.cli.join import signing

    client = connect()
    resource = resource_name(home, client.market().terms.network)
    return signing.bind(client, resource, signer or (), lotus_url, actor_address)


@command(provider_app)
def schedule(binding: int) -> object:
    """Show what a miner's WindowPoSt deadlines leave to sell on a card that proves them."""
    return connect().bindings.schedule(binding)


@command(provider_app)
def bindings(limit: Limit = ROWS) -> object:
    """List the miners that you have bound."""
    return islice(connect().bindings.list(), limit)


@command(provider_app)
def release(binding: int) -> object:
    """Give up a binding. Its offers go, and its running leases finish."""
    return connect().bindings.release(binding)


@command(provider_app)
def stake(amount: Money) -> object:
    """Lock stake by hand. Publishing, repricing and bidding stake what they need by themselves."""
    return connect().account.stake(amount)


@command(provider_app)
def unstake(amount: Money) -> object:
    """Start taking stake out. It can be slashed until it is back."""
    return connect().account.unstake(amount)


@command(provider_app)
def exits() -> object:
    """List the stake that is on its way out."""
    return connect().account.stake_exits()


@command(provider_app)
def machines(machine: Annotated[int | None, typer.Argument()] = None, limit: Limit = ROWS) -> object:
    """List your machines, or show one with its devices and calendar."""
    return islice(connect().machines.list(), limit) if machine is None else connect().machines.get(machine)


@command(provider_app)
def proofs(machine: int, limit: Limit = ROWS) -> object:
    """List a machine's proofs."""
    return islice(connect().machines.proofs(machine), limit)


@command(provider_app)
def transcript(check: int, file: Path) -> object:
    """Save the evidence behind a failed check, for `restake gpu recheck`."""
    evidence = connect().machines.transcript(check)
    try:
        with file.open("xb") as saved:
            saved.write(evidence)
    except OSError as error:
        raise InvalidError("bad_file", f"Cannot write {file}: {error.strerror}.") from None
    return {"saved": str(file)}


@command(provider_app)
def add_duty(
    machine: int,
    start: Annotated[str, typer.Argument(help="Such as 2027-01-31T22:00Z. With no zone, it is local time.")],
    hours: Hours,
    reason: str = "maintenance",
) -> object:
    """Keep time free of leases and proofs."""
    starts_at = unix_time(start)
    return connect().machines.add_duty(machine, starts_at, starts_at + seconds(hours), reason=reason)


@command(provider_app)
def add_weekly_duty(
    machine: int,
    days: Annotated[str, typer.Argument(help="Such as sat,sun, or daily.")],
    start: Annotated[str, typer.Argument(help="Such as 22:00.")],
    end: Annotated[str, typer.Argument(help="If it is not later than the start, it is on the next day.")],
    zone: Annotated[str, typer.Argument(help="Such as Europe/Berlin, or UTC.")],
    reason: str = "maintenance",
) -> object:
    """Keep the same hours free every week."""
    return connect().machines.add_weekly_duty(
        machine, _weekdays(days), start.zfill(5), end.zfill(5), zone, reason=reason
    )


def _weekdays(text: str) -> list[Any]:
    days: list[str] = []
    for word in text.lower().replace(",", " ").split():
        if not (named := [day[:3] for day in _WEEK if word in (day, day[:3], "daily")]):
            raise InvalidError("bad_day", f"{word!r} is not a day. Write days like sat,sun, or daily.")
        days += named
    return days


@command(provider_app)
def remove_duty(machine: int, duty: int) -> object:
    """Take an entry off a machine's calendar."""
    return connect().machines.remove_duty(machine, duty)


@command(provider_app)
def reclaim(
    lease: Annotated[int | None, typer.Argument(help="By default, every interruptible one.")] = None,
    machine: Annotated[int | None, typer.Option(help="Only this machine's.")] = None,
    accept_slash: Annotated[
        bool, typer.Option("--accept-slash", help="End the named lease at once, even if it is guaranteed.")
    ] = False,
) -> object:
    """Take GPUs back for their home, after each lease's notice.

    With no lease named, the offers are paused and the bids withdrawn too, so that nobody else takes the GPUs.
    """
    if (lease is None and accept_slash) or (lease is not None and machine is not None):
        raise InvalidError("bad_choice", "--accept-slash needs a lease, and --machine goes without one.")
    client = connect()
    if lease is not None:
        return [client.leases.reclaim(lease, accept_slash=accept_slash)]
    named = client.machines.list() if machine is None else [client.machines.get(machine)]
    machines = {each.id for each in named}
    _stop_selling(client, machines)
    sold = [each for each in client.leases.list(role="provider", live=True) if each.machine_id in machines]
    for guaranteed in (each for each in sold if each.notice_s is None and each.ended_at is None):
        typer.echo(f"Lease {guaranteed.id} is guaranteed, and goes on.", err=True)
    return [client.leases.reclaim(each.id) for each in sold if each.notice_s is not None]


def _stop_selling(client: "Client", machines: set[int]) -> None:
    offers = [
        each for each in client.offers.list() if each.machine_id in machines and each.state != "withdrawn"
    ]
    for offer in offers:
        client.offers.pause(offer.id)
        typer.echo(f"Offer {offer.id} is paused. To sell again: restake offer resume {offer.id}", err=True)
    for bid in [each for each in client.bids.list() if each.machine_id in machines and each.state == "open"]:
        with suppress(ConflictError):  # It has just been accepted, and its lease is dealt with next.
            client.bids.withdraw(bid.id)
    for machine in sorted(machines - {offer.machine_id for offer in offers}):
        typer.echo(f"Machine {machine} has no offer to pause, so an agent with [pricing] bids on.", err=True)


@command(provider_app)
def record(address: Annotated[str | None, typer.Argument(help="By default, your own.")] = None) -> object:
    """Show a provider's public record."""
    return connect(signed_in=False).record(address or connect().account.get().address)


provider_app.command()(earnings)
provider_app.command()(leave)
