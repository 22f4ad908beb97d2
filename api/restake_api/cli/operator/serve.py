"""Running a market: init, serve, worker, audit, and the demo."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from restake.primitives.errors import InvalidError
from restake_api.cli.support.options import Config, Json, command

app = typer.Typer()

Dev = Annotated[
    bool,
    typer.Option("--dev", help="For trying out: a faucet, the cpu class and made-up miners, on loopback."),
]
DatabaseUrl = Annotated[
    str | None, typer.Option("--database", help="A SQLite file, or postgresql://USER@HOST/NAME.")
]


@command(app)
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write restake.toml and operator.key.")] = Path(),
    public_url: Annotated[
        str | None, typer.Option(help="The address by which users reach the market.")
    ] = None,
    asset: Annotated[str, typer.Option(help="The symbol of the market's one currency.")] = "USDFC",
    decimals: Annotated[int, typer.Option(help="How many decimals that currency has.")] = 18,
    network: Literal["mainnet", "calibration", "devnet"] = "mainnet",
    lotus_url: Annotated[
        str | None, typer.Option(help="A Filecoin node's RPC address, to check ownership.")
    ] = None,
    database: DatabaseUrl = None,
    dev: Dev = False,
) -> object:
    """Make a new market's settings and its operator's key."""
    from restake_api.setup.new_market import create_market

    given = {
        "public_url": public_url,
        "network": network,
        "lotus_url": lotus_url,
        "database": database,
        "dev": dev,
    }
    return create_market(folder, {"asset": {"symbol": asset, "decimals": decimals}, **given})


@app.command()
def serve(
    config: Config = None,
    dev: Dev = False,
    host: Annotated[str | None, typer.Option(help="The address to listen on.")] = None,
    port: Annotated[int | None, typer.Option(help="8400 by default; 0 takes a free one.")] = None,
    database: DatabaseUrl = None,
    worker: Annotated[bool, typer.Option(help="Also do the market's due work in this process.")] = True,
    as_json: Json = False,
) -> None:
    """Serve the API, and hold agents' connections."""
    from restake_api import server
    from restake_api.runtime.settings import load_settings

    settings = load_settings(config, dev=dev, host=host, port=port, database=database)
    server.serve(settings, with_worker=worker, as_json=as_json)


@app.command()
def worker(
    config: Config = None, dev: Dev = False, database: DatabaseUrl = None, as_json: Json = False
) -> None:
    """Do the market's due work: deadlines, matching, rechecks and epochs."""
    import signal
    import threading

    import structlog

    from restake_api.runtime.market import open_runtime
    from restake_api.runtime.settings import load_settings
    from restake_api.server import start_market_log

    settings = load_settings(config, dev=dev, database=database)
    start_market_log(settings, as_json=as_json)
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with open_runtime(settings) as runtime, runtime.working():
        structlog.get_logger().info("working")
        stop.wait()


@app.command()
def audit(
    config: Config = None, dev: Dev = False, database: DatabaseUrl = None, as_json: Json = False
) -> None:
    """Recompute the books from the journal, and compare any contract. Exits 0 only if every rule holds."""
    from restake import migrations, trading
    from restake_api.cli.support.output import show
    from restake_api.runtime.market import open_contract, open_database
    from restake_api.runtime.settings import load_settings

    settings = load_settings(config, dev=dev, database=database)
    market = open_database(settings)
    if market.is_sqlite and not Path(file := str(market.engine.url.database)).exists():
        raise InvalidError(
            "no_database",
            f"There is no database {file}. `restake serve` makes it. For another, use --database or --dev.",
        )
    migrations.require_current(market.engine)
    report = trading.full_audit(market, open_contract(settings))
    show(report if as_json else report.findings, as_json=as_json)
    raise typer.Exit(0 if report.ok else 1)


@app.command()
def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave the market up, to explore its console.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Watch one verified lease from end to end, on this machine."""
    from restake_api.cli.demo.story import run_demo

    run_demo(as_json=as_json, keep=keep)
