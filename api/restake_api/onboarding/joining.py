"""From a miner's ID to an agent that is ready to start."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import typer

from gpu_challenge import Device, list_devices
from restake import wire
from restake.agent.setup import CONFIG_FILE, TOKEN_FILE, agent_scopes, read_token, write_setup
from restake.client import Client, ConflictError, ForbiddenError, InvalidError, UnauthenticatedError
from restake.ownership.resources import FILECOIN, INDEPENDENT
from restake.primitives.config_files import read_toml
from restake_api.cli.account import sign_in
from restake_api.cli.profile import connect, market_url
from restake_api.onboarding import cards
from restake_api.text import printable

_CHECK_S = 300


def signed_in(url: str | None) -> Client:
    if url is None or url.rstrip("/") == market_url():
        try:
            client = connect()
            client.account.get()
        except UnauthenticatedError:
            pass
        else:
            return client
    return sign_in(url)


def existing_binding(client: Client, resource: str) -> wire.Binding | None:
    if resource == INDEPENDENT and not client.market().terms.independents:
        raise ForbiddenError("no_independents", "This market admits only GPUs that have a home.")
    return next((b for b in client.bindings.list() if (b.resource, b.state) == (resource, "active")), None)


def pick_cards(
    client: Client, binding: wire.Binding | None, given: Sequence[str], *, shares_post: bool, ask: bool
) -> tuple[list[Device], bool]:
    """The cards, checked, and whether any of them also serves WindowPoSt."""
    devices = list_devices()
    is_miner = binding is not None and binding.home == FILECOIN
    proving = cards.post_cards(devices) if is_miner else set()
    chosen = cards.choose(devices, proving, given, ask=ask)
    shares_post = is_miner and (shares_post or any(device.uuid in proving for device in chosen))
    if binding and shares_post:
        schedule = client.bindings.schedule(binding.id)
        if schedule.longest_lease_s == 0:
            raise ConflictError("no_time", schedule.advice)
        typer.echo(printable(schedule.advice), err=True)
        if any(start - _CHECK_S <= time.time() < end for start, end in schedule.windows):
            typer.echo("A deadline is open or near, so the market will check the cards after it.", err=True)
            return chosen, True
    for device in chosen:
        typer.echo(f"{device.uuid}: {cards.check(device)}", err=True)
    return chosen, shares_post


def stake_for(client: Client, name: str, gpus: int, *, ask: bool) -> None:
    """Top the stake up to what these cards and the account's other machines need."""
    others = sum(d.state != "gone" for m in client.machines.list() if m.name != name for d in m.devices)
    terms, account = client.market().terms, client.account.get()
    missing = wire.Amount(max(0, (gpus + others) * terms.stake_per_gpu - account.stake))
    if not missing:
        return
    show = terms.asset.format
    if account.available < missing:
        raise ConflictError(
            "insufficient_funds",
            f"These cards need {show(missing)} more stake, and {show(account.available)} is available. "
            "Use `restake deposit`, then run this again.",
        )
    if ask:
        typer.confirm(f"Stake {show(missing)}?", default=True, abort=True, err=True)
    client.account.stake(missing)


def write_agent(
    client: Client,
    folder: Path,
    name: str,
    resource: str,
    devices: Sequence[Device],
    *,
    shares_post: bool,
    bids: bool,
) -> list[Path]:
    """The agent gets a key of its own, which cannot move money."""
    write = partial(
        write_setup,
        folder,
        url=client.url,
        name=name,
        miner=resource,
        devices=[device.uuid for device in devices],
        shares_post=shares_post,
    )
    scopes = agent_scopes(bids=bids)
    if token := _earlier_token(client, folder.expanduser(), name, scopes):
        return write(token=token)
    for old in client.keys.list():
        if old.name == name and old.revoked_at is None:  # A running agent may still need it.
            typer.echo(
                f"Once the agent has restarted, revoke its old key: restake key revoke {old.id}", err=True
            )
    key = client.keys.create(name, scopes)
    try:
        return write(token=key.token or "")
    except Exception:
        client.keys.revoke(key.id)
        raise


def _earlier_token(client: Client, folder: Path, name: str, scopes: list[wire.Scope]) -> str | None:
    """The last run's, if it will still do. A new key at each run would leave the old ones working."""
    newest = next((key.scopes for key in client.keys.list() if key.name == name), [])
    with suppress(InvalidError, UnauthenticatedError):
        # A token goes only to the market that gave it.
        if set(newest) >= set(scopes) and read_toml(folder / CONFIG_FILE).get("url") == client.url:
            token = read_token(folder / TOKEN_FILE)
            with Client(client.url, token) as agent:
                if agent.account.get().address == client.account.get().address:
                    return token
    return None
