"""Orders, and bids on them."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from restake.primitives.errors import InvalidError, NotFoundError
from restake_api.cli.support import options, staking
from restake_api.cli.support.options import ROWS, command, group, notice_s, seconds, split_commas
from restake_api.cli.support.profile import connect
from restake_api.cli.support.ssh_settings import public_key

if TYPE_CHECKING:
    from restake import wire

app = typer.Typer()
order_app = group(app, "order", "Say what you need, and let providers bid.")


@command(order_app)
def place(
    gpu: options.GpuClasses,
    hours: options.Hours,
    max_price: options.MaxPrice,
    count: options.Count = 1,
    auto: Annotated[
        bool, typer.Option("--auto", help="Take the best value, then the oldest, by itself.")
    ] = False,
    bidding: Annotated[int, typer.Option(help="With --auto, seconds to collect bids first.")] = 0,
    expires: Annotated[float, typer.Option(help="Hours until the order lapses.")] = 1,
    interruptible: options.Interruptible = False,
    region: options.Region = None,
    min_cpus: Annotated[int, typer.Option(help="The fewest CPUs that the machine claims.")] = 0,
    min_ram: Annotated[int, typer.Option(help="In GB.")] = 0,
    min_disk: Annotated[int, typer.Option(help="In GB.")] = 0,
    min_driver: Annotated[int, typer.Option(help="A major version, such as 550.")] = 0,
    nvlink: Annotated[bool, typer.Option("--nvlink", help="Only machines that claim NVLink.")] = False,
    min_tops: options.MinTops = 0,
    min_bandwidth: options.MinBandwidth = 0,
    min_memory: options.MinMemory = 0,
    confirmed: options.Confirmed = False,
    attested: options.Attested = False,
    ssh_key: options.SshKey = None,
    image: options.Image = None,
) -> object:
    """Publish an order. No money is held until it is filled."""
    return connect().orders.place(
        split_commas(gpu),
        duration_s=seconds(hours),
        max_price=max_price,
        ssh_key=public_key(ssh_key),
        gpus=count,
        automatic=auto,
        bidding_s=bidding,
        lifetime_s=seconds(expires),
        interruptible=interruptible,
        image=image,
        region=region,
        min_cpus=min_cpus,
        min_ram_gb=min_ram,
        min_disk_gb=min_disk,
        min_driver=min_driver,
        nvlink=nvlink,
        minimums=options.minimums(min_memory, min_tops, min_bandwidth, confirmed, attested),
    )


@command(order_app)
def show(order: int) -> object:
    """Show your order, and what stands in its way."""
    return connect().orders.get(order)


@command(order_app)
def quotes(order: int) -> object:
    """List the best bids and fitting offers."""
    return connect().orders.quotes(order)


@command(order_app)
def accept(order: int, bid: int | None = None, offer: int | None = None) -> object:
    """Accept one of the quotes, by its --bid or its --offer."""
    if (bid is None) == (offer is None):
        raise InvalidError(
            "bad_choice", f"Name one --bid or one --offer. `restake order quotes {order}` lists them."
        )
    orders = connect().orders
    quote = next(
        (quote for quote in orders.quotes(order) if (quote.bid_id, quote.offer_id) == (bid, offer)), None
    )
    if quote is None:
        raise NotFoundError(
            "no_such_quote", f"That is not, or no longer, among the quotes for order {order}."
        )
    return orders.accept(order, quote)


@command(order_app)
def cancel(order: int) -> object:
    """Cancel your order."""
    return connect().orders.cancel(order)


@command(order_app, "list")
def list_orders(limit: options.Limit = ROWS) -> object:
    """List your own orders."""
    return islice(connect().orders.list(), limit)


@command(order_app)
def book(limit: options.Limit = ROWS) -> object:
    """List everyone's open orders."""
    return islice(connect(signed_in=False).orders.book(), limit)


bid_app = group(app, "bid", "Bid on orders by hand.")


@command(bid_app, "place")
def place_bid(
    order: int,
    machine: int,
    price: options.Price,
    gpu_class: options.GpuClass = None,
    notice: options.Notice = None,
    expires: Annotated[float, typer.Option(help="Hours until the bid lapses.")] = 1,
    yes: staking.Yes = False,
) -> object:
    """Bid a machine's GPUs, and stake what that needs. This replaces its earlier bid on the order."""
    from restake.client.support.stake import sold_by_bid

    client, given_s = connect(), notice_s(notice)

    def quote() -> "wire.StakeQuote":
        named, duration_s = sold_by_bid(client.orders.book(), order, client.machines.get(machine), gpu_class)
        return client.account.quote_stake(
            price, machine_id=machine, gpu_class=named, max_duration_s=duration_s, notice_s=given_s
        )

    bid = partial(
        client.bids.place,
        order,
        machine,
        price,
        gpu_class=gpu_class,
        notice_s=given_s,
        lifetime_s=seconds(expires),
    )
    return staking.sell_if_backed(client, quote, lambda most: bid(max_stake=most), yes=yes)


@command(bid_app, "withdraw")
def withdraw_bid(bid: int) -> object:
    """Take a bid back."""
    return connect().bids.withdraw(bid)


@command(bid_app, "list")
def list_bids(limit: options.Limit = ROWS) -> object:
    """List your bids."""
    return islice(connect().bids.list(), limit)
