"""Signing in, API keys and events."""

import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from restake.primitives.errors import InvalidError, UnauthenticatedError, UnavailableError
from restake_api.cli.support.options import ROWS, Json, Kinds, Limit, command, group, seconds, split_commas
from restake_api.cli.support.profile import connect, save_profile
from restake_api.cli.support.ssh_settings import renew_token
from restake_api.runtime.text import printable

if TYPE_CHECKING:
    from restake import wire
    from restake.client import Client

app = typer.Typer()


@command(app)
def login(
    url: Annotated[str | None, typer.Argument(help="The market. By default, the last one.")] = None,
    import_key: Annotated[Path | None, typer.Option(help="A file with a private key or a keystore.")] = None,
) -> object:
    """Sign in to a market, making a wallet if you have none."""
    from restake_api.cli.support.session import sign_in

    if any(re.fullmatch("(0x)?[0-9a-fA-F]{64}", str(given)) for given in (url, import_key)):
        raise InvalidError(
            "key_in_arguments",
            "That looks like a private key, and your shell's history now holds it. "
            "Put a key in a file, and name the file with --import-key.",
        )
    return sign_in(url, import_key).account.get()


@command(app)
def logout(
    everywhere: Annotated[
        bool, typer.Option("--everywhere", help="End all of the account's sessions. API keys stay.")
    ] = False,
) -> object:
    """End this session. The wallet stays."""
    if os.environ.get("RESTAKE_TOKEN") and not everywhere:
        raise InvalidError(
            "token_in_environment",
            "RESTAKE_TOKEN is set, and logout ends only the saved session. Unset it; "
            "an API key is ended with `restake key revoke`.",
        )
    client = connect()
    try:
        client.sign_out(everywhere=everywhere)
    except UnauthenticatedError:  # This one has expired already, which says nothing of the others.
        if everywhere:
            raise
    save_profile(client.url, "")
    renew_token(client.url, None)
    return {"signed_out": client.url}


@command(app)
def market() -> object:
    """Show the market's terms and GPU classes."""
    return connect(signed_in=False).market()


@app.command()
def events(
    after: Annotated[int, typer.Option(min=0, help="Start after the event with this number.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing events as they happen.")] = False,
    kind: Kinds = None,
    about: Annotated[
        int | None, typer.Option(min=1, help="Only those about this id, such as a lease's.")
    ] = None,
    hours: Annotated[float | None, typer.Option(help="Only those of the last so many hours.")] = None,
    as_json: Json = False,
) -> None:
    """Print what has happened to your account, one event a line."""
    from restake import wire
    from restake.primitives.clock import format_time

    client = connect()
    since = None if hours is None else max(0, int(time.time()) - seconds(hours))
    chosen: dict[str, Any] = {"kinds": split_commas(kind or []), "subject_id": about, "since": since}
    for event in _follow(client, after, **chosen) if follow else client.events.list(after=after, **chosen):
        line = (
            f"{event.cursor}  {format_time(event.at)}  {event.kind} {event.subject_id or ''}  {event.message}"
        )
        print(wire.encode(event).decode() if as_json else printable(line), flush=True)


def _follow(client: "Client", after: int, **chosen: Any) -> Iterator["wire.Event"]:
    """Go on through the market's own outage, which is when a buyer most wants the news."""
    client.market()  # A market that was never there is still an error.
    has_warned = False
    while True:
        try:
            for event in client.events.follow(after=after, **chosen):
                after, has_warned = event.cursor, False
                yield event
        except UnavailableError as error:
            if not has_warned:
                typer.echo(printable(f"{error} Nothing is billed meanwhile. Still trying."), err=True)
            has_warned = True
            time.sleep(1)


keys = group(app, "key", "Make and revoke API keys.")


@command(keys, "create")
def create_key(
    name: str,
    scope: Annotated[
        list[str], typer.Option(help="read, buy, sell, agent or funds. Repeat it, or use commas.")
    ],
    days: Annotated[float | None, typer.Option(help="Let the key expire after so many days.")] = None,
) -> object:
    """Make a key. Its token is shown this once."""
    from restake.wire import Scope

    scopes: Any = split_commas(scope)
    if unknown := [word for word in scopes if word not in get_args(Scope)]:
        raise InvalidError("bad_scope", f"{unknown[0]!r} is not a scope: {', '.join(get_args(Scope))}.")
    return connect().keys.create(name, scopes, lifetime_s=None if days is None else seconds(days, 86400))


@command(keys, "list")
def list_keys(limit: Limit = ROWS) -> object:
    """List your keys."""
    return islice(connect().keys.list(), limit)


@command(keys, "revoke")
def revoke_key(key: int) -> object:
    """Make a key stop working."""
    return connect().keys.revoke(key)
