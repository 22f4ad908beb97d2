"""Searching, taking and publishing offers."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from restake_api.cli.support import options, staking
from restake_api.cli.support.options import ROWS, command, group, notice_s, seconds
from restake_api.cli.support.profile import connect
from restake_api.cli.support.ssh_settings import public_key

if TYPE_CHECKING:
    from restake import wire
    from restake.client import Client

T = TypeVar("T")

app = typer.Typer()


@command(app)
def offers(
    query: Annotated[list[str] | None, typer.Argument(help="Such as 'gpu=H100 count>=2 price<3'.")] = None,
    sort: Annotated[
        Literal["value", "price", "-price", "count", "newest", "tops_price", "tops", "bandwidth"] | None,
        typer.Option(
            help="By default value: price divided by reliability. tops_price is the price of a proved TOPS."
        ),
    ] = None,
    limit: options.Limit = ROWS,
) -> object:
    """Search the offers that can be taken now.

    The fields are gpu, count, price, hours, vram, interruptible, timed_pulses, reliability, provider,
    machine and home; what the cards have proved: tops, bandwidth, memory_gib, confirmed and attested;
    and the provider's own claims: region, cpus, ram, disk, driver and nvlink.
    """
    from restake.wire import view_of
    from restake_api.cli.support.output import OfferByTops

    found = islice(connect(signed_in=False).offers.search(" ".join(query or ()), sort=sort), limit)
    return [view_of(OfferByTops, offer) for offer in found] if sort == "tops_price" else found


@command(app)
def prices(
    days: Annotated[int, typer.Option(min=1, max=7, help="Count the leases begun in so many days.")] = 1,
) -> object:
    """Show what each class of GPU was lately leased for."""
    return connect(signed_in=False).offers.prices(days)


offer_app = group(app, "offer", "Take an offer, or publish and change your own.")


@command(offer_app)
def show(offer: int) -> object:
    """Show one offer."""
    return connect(signed_in=False).offers.get(offer)


@command(offer_app)
def take(
    offer: int,
    hours: options.Hours,
    max_price: options.MaxPrice,
    count: options.Count = 1,
    budget: options.Budget = None,
    ssh_key: options.SshKey = None,
    image: options.Image = None,
    min_tops: options.MinTops = 0,
    min_bandwidth: options.MinBandwidth = 0,
    min_memory: options.MinMemory = 0,
    confirmed: options.Confirmed = False,
    attested: options.Attested = False,
) -> object:
    """Put the cost into escrow and reserve the GPUs."""
    return connect().offers.take(
        offer,
        duration_s=seconds(hours),
        max_price=max_price,
        ssh_key=public_key(ssh_key),
        gpus=count,
        budget=budget,
        image=image,
        minimums=options.minimums(min_memory, min_tops, min_bandwidth, confirmed, attested),
    )


@command(offer_app)
def publish(
    machine: int,
    price: options.Price,
    gpu_class: options.GpuClass = None,
    min_count: Annotated[int, typer.Option(help="The fewest GPUs to sell at once.")] = 1,
    max_hours: Annotated[float, typer.Option(help="The longest lease, in hours.")] = 168,
    notice: options.Notice = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it can cost and the stake it needs, and do nothing.")
    ] = False,
    yes: staking.Yes = False,
) -> object:
    """Put a machine's GPUs on sale, and stake what that needs."""
    client, longest_s = connect(), seconds(max_hours)
    quote = client.account.quote_stake(
        price, machine_id=machine, gpu_class=gpu_class, max_duration_s=longest_s, notice_s=notice_s(notice)
    )
    if dry_run:
        staking.explain(quote)
        return quote
    put_on_sale = partial(
        client.offers.publish,
        machine,
        price,
        gpu_class=gpu_class,
        min_gpus=min_count,
        max_duration_s=longest_s,
        notice_s=notice_s(notice),
    )
    offer = staking.sell(client, quote, lambda most: put_on_sale(max_stake=most), None if yes else "Publish?")
    if notice is None and (offer.borrowed or offer.home == "filecoin"):
        typer.echo(
            f"This offer is guaranteed, so a buyer can keep sealing off these cards for {max_hours:g} hours "
            "at a time, and ending a lease early costs damages. If sealing comes first, run "
            f"`restake offer withdraw {offer.id}` and publish again with --notice MINUTES.",
            err=True,
        )
    return offer


@command(offer_app, "list")
def list_offers(limit: options.Limit = ROWS) -> object:
    """List your own offers."""
    return islice(connect().offers.list(), limit)


@command(offer_app)
def reprice(offer: int, price: options.Price, yes: staking.Yes = False) -> object:
    """Change the price, and stake what that needs. Running leases keep theirs."""
    client = connect()
    return _change(
        client, offer, price, lambda most: client.offers.reprice(offer, price, max_stake=most), yes
    )


@command(offer_app)
def pause(offer: int) -> object:
    """Stop selling for now."""
    return connect().offers.pause(offer)


@command(offer_app)
def resume(offer: int, yes: staking.Yes = False) -> object:
    """Sell again, and stake what that needs."""
    client = connect()
    return _change(client, offer, None, lambda most: client.offers.resume(offer, max_stake=most), yes)


def _change(
    client: "Client", offer_id: int, price: str | None, act: "Callable[[wire.Amount | None], T]", yes: bool
) -> T:
    def quote() -> "wire.StakeQuote":
        offer = client.offers.get(offer_id)
        return client.account.quote_stake(
            offer.price if price is None else price,
            machine_id=offer.machine_id,
            gpu_class=offer.gpu_class,
            max_duration_s=offer.max_duration_s,
            notice_s=offer.notice_s,
        )

    return staking.sell_if_backed(client, quote, act, yes=yes)


@command(offer_app)
def withdraw(offer: int) -> object:
    """Stop selling for good. Running leases finish."""
    return connect().offers.withdraw(offer)
