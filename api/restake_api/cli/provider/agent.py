"""`restake agent`, and joining a machine to an account."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from restake.primitives.errors import ForbiddenError, InvalidError
from restake.primitives.folders import home
from restake_api.cli.support.options import Json, command, group
from restake_api.cli.support.profile import connect, market_url, token_for
from restake_api.runtime.text import printable

app = typer.Typer()

Settings = Annotated[Path | None, typer.Option("--config", help="The agent's settings, such as agent.toml.")]
Name = Annotated[str | None, typer.Option(help="This machine's name. By default, its host name.")]
Miner = Annotated[str | None, typer.Option(help="What it belongs to, if you have bound several resources.")]
Bids = Annotated[bool, typer.Option("--bids", help="Let the agent sell, as one with [pricing] must.")]
SharesPost = Annotated[
    bool, typer.Option("--shares-post", help="A GPU that is sold also serves the miner's WindowPoSt.")
]


@app.command()
def agent(
    config: Settings = None,
    url: Annotated[str | None, typer.Option(help="The market.")] = None,
    name: Name = None,
    miner: Miner = None,
    dev: Annotated[
        bool, typer.Option("--dev", help="Let buyers in with no isolation. Only for a --dev market.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run beside the GPUs: answer proofs, let buyers in and out, and bid."""
    import asyncio
    import signal
    from contextlib import suppress

    from restake.agent.config import load_config
    from restake.agent.setup import REFUSED_STATUS, read_token
    from restake.agent.startup import run_agent
    from restake.client import Client
    from restake_api.runtime.logs import start_logging

    start_logging(as_json=as_json)
    settings = load_config(config, url=url, name=name, miner=miner)
    url = market_url(settings.url)
    token = read_token(Path(settings.token_file)) if settings.token_file else token_for(url)
    state = Path(settings.state_folder or home() / "state")

    async def run() -> None:
        if task := asyncio.current_task():
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await run_agent(Client(url, token), token, settings, state, dev=dev)

    try:
        with suppress(asyncio.CancelledError):
            asyncio.run(run())
    except ForbiddenError as refusal:
        typer.echo(f"Error: {printable(refusal.message)}", err=True)
        raise typer.Exit(REFUSED_STATUS) from None


machine_app = group(
    app, "machine", "Add a GPU host to your account, without your wallet on it, or remove one."
)


@command(machine_app, "token")
def make_token(
    name: Annotated[str, typer.Argument(help="The machine's name.")],
    bids: Bids = False,
) -> object:
    """Make a token for one machine. It cannot move money, and is shown this once."""
    from restake.agent.setup import agent_scopes

    client = connect()
    key = client.keys.create(name, agent_scopes(bids=bids))
    return {
        "token": key.token,
        "run_on_the_host": shlex.join(["restake", "machine", "join", client.url, "--name", name]),
        "to_revoke": f"restake key revoke {key.id}",
    }


@command(machine_app)
def join(
    url: Annotated[str, typer.Argument(help="The market.")],
    name: Name = None,
    miner: Miner = None,
    device: Annotated[
        list[str] | None, typer.Option(help="The UUID of a GPU to sell. Repeat it. By default, all.")
    ] = None,
    shares_post: SharesPost = False,
    token_file: Annotated[
        Path | None, typer.Option(help="Read the token from here, not from a prompt or standard input.")
    ] = None,
    folder: Annotated[Path | None, typer.Option(help="Where to write. By default, restake's own.")] = None,
) -> object:
    """On the GPU host: write the agent's settings, its token and a systemd unit."""
    from restake.agent.config import load_config
    from restake.agent.setup import write_setup
    from restake.client import Client

    name = load_config(None, name=name, miner=miner).name
    with Client(url) as anyone:
        dev = anyone.market().terms.dev  # Before asking for a secret.
    token = _read_token(token_file)
    with Client(url, token) as client:
        account = client.account.get().address
        try:
            next(client.keys.list(), None)
        except ForbiddenError:
            pass
        else:
            raise InvalidError(
                "session_token",
                "That token can move your money, so it must not sit on a GPU host. "
                "Make one with `restake machine token NAME`.",
            )
    config, _, unit = write_setup(
        folder or home() / "agent",
        url=client.url,
        token=token,
        name=name,
        miner=miner,
        devices=device or None,
        shares_post=shares_post,
    )
    return {"machine": name, "account": account, **how_to_start(config, unit, dev=dev)}


@command(machine_app)
def remove(
    machine: Annotated[int, typer.Argument(help="Its id, from `restake provider machines`.")],
) -> object:
    """Take a machine off the market, with its offers, bids and calendar. It must have no live lease."""
    client = connect()
    dev = client.market().terms.dev
    return {
        "removed": client.machines.remove(machine).name,
        "agent": how_to_stop(dev=dev),
        "then": "restake key list; restake key revoke KEY; restake provider unstake AMOUNT",
    }


@command(machine_app)
def build_image(
    config: Settings = None,
    build_arg: Annotated[list[str] | None, typer.Option(help="BASE=image or TORCH=requirement.")] = None,
) -> object:
    """Build the image that buyers get by default: CUDA, PyTorch, sshd and gpu_challenge."""
    from restake.agent import startup
    from restake.agent.config import load_config

    return {"built": startup.build_image(load_config(config).container, build_arg or ())}


def how_to_start(config: Path, unit: Path, *, dev: bool) -> dict[str, str | None]:
    """Return the commands that build the buyers' image and start the agent. A --dev market needs no image.

    The build runs as root, since Podman shows the agent only root's images.
    """
    from restake.agent.setup import own_command

    if dev:
        return {
            "settings": str(config),
            "build": None,
            "start": shlex.join(["restake", "agent", "--dev", "--config", str(config)]),
            "warning": "With --dev, this market's buyers run as you, with no isolation.",
        }
    return {
        "settings": str(config),
        "build": shlex.join(["sudo", *own_command("machine", "build-image", "--config", str(config))]),
        "start": shlex.join(["sudo", "systemctl", "enable", "--now", str(unit)]),
    }


def how_to_stop(*, dev: bool) -> str:
    """Say how to stop the agent. It may serve several markets, and a lease on another may still need it."""
    stop = "stop `restake agent`" if dev else "run `sudo systemctl disable --now restake-agent`"
    return (
        f"On a host that sells on no other market, {stop}. "
        "On one that does, take this market out of its `restake_on`."
    )


def _read_token(file: Path | None) -> str:
    from restake.agent.setup import checked_token, read_token

    if file is not None:
        return read_token(file)
    if sys.stdin.isatty():
        return checked_token(typer.prompt("The machine's token", hide_input=True, err=True), "Your answer")
    return checked_token(sys.stdin.buffer.read().decode(errors="replace"), "The standard input")
