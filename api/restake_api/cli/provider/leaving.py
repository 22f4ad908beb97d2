"""`restake provider leave`."""

from typing import TYPE_CHECKING, Annotated

import typer

from restake_api.cli.provider.agent import how_to_stop
from restake_api.cli.provider.earnings import how_to_cash_out
from restake_api.cli.support.options import Json
from restake_api.cli.support.profile import connect

if TYPE_CHECKING:
    from restake import wire


def leave(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False, as_json: Json = False
) -> None:
    """Stop selling, let leases end, remove your machines and take your stake out. It costs no damages.

    Run it again at any time, until it says that nothing is left.
    """
    import msgspec

    from restake_api.cli.support.output import show

    client = connect()
    if not yes:
        question = f"Stop selling on {client.url}, remove all your machines, and unstake?"
        typer.confirm(question, abort=True, err=True)
    departure = client.account.leave()
    steps = _next_steps(departure, client.market().terms)
    if as_json:
        show(msgspec.structs.asdict(departure) | {"next": steps}, as_json=True)
    else:
        done, steps_left = dict(enumerate(departure.done, 1)), dict(enumerate(steps, 1))
        show({"done now": done, "to wait for": departure.waits, "next": steps_left}, as_json=False)


def _next_steps(departure: "wire.Departure", terms: "wire.Terms") -> list[str]:
    from restake.primitives.clock import format_time

    if departure.needs_agents:
        steps = ["Keep the agent running: a guaranteed lease that ends with it offline costs damages."]
    else:
        steps = [f"No lease here needs an agent. {how_to_stop(dev=terms.dev)}"]
    if departure.account.earning:
        steps.append("Run `restake chain save`, to keep the vouchers for pay that is not yet final.")
    steps += how_to_cash_out(departure.account, terms)
    if departure.finished:
        return [*steps, "Nothing is left on this market."]
    soonest = min((wait.due_at for wait in departure.waits if wait.due_at), default=None)
    when = f"after {format_time(soonest)}" if soonest else "later"
    return [*steps, f"Run `restake provider leave` again {when}."]
