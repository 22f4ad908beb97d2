"""A served market with H100s in it, for pages whose examples name them. Their verdicts are scripted."""

from contextlib import contextmanager

from eth_account import Account

from restake.client import Client
from restake_api.settings import Settings
from tests.live import serving
from tests.manual.reader import Reader


@contextmanager
def signed_in_reader(world, home, funds):
    """Gives the reader and its address. `world` is the market's worker and its agents."""
    settings = Settings(port=0, database=world.database.engine.url.database, asset=world.terms.asset)
    with serving(settings, with_worker=False, clock=lambda: world.now) as server:
        with Client(server.url) as client:
            session = client.sign_in(Account.create())
        with Reader(home, RESTAKE_URL=server.url, RESTAKE_TOKEN=session.token) as reader:
            yield reader, world.account(world.terms.asset.parse(funds), session.account)
