"""Posting events to webhooks. It has a thread to itself, and waits for no receiver inside a transaction."""

import asyncio
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import httpx
import standardwebhooks
import structlog

from restake.db import Database, Tx, log_failure
from restake.primitives.errors import InvalidError
from restake.webhooks.deliveries import Delivery, claim, record_attempt, waiting
from restake.webhooks.destinations import Destinations, parse_url

T = TypeVar("T")

AT_ONCE = 200
ANSWER_S = 15  # For the whole attempt: the lookup, the connection, and the answer's headers.
_CONNECT_S = 4
_POLL_S = 0.5
_IN_A_TURN = 20

_log = structlog.get_logger()


class Sender:
    """Sends each webhook its events one at a time, and many webhooks at once. Any number may run."""

    def __init__(self, database: Database, destinations: Destinations) -> None:
        self._database, self._destinations = database, destinations
        # The bare transport follows no redirect, keeps no cookie and uses no proxy. It keeps no connection
        # either, since one that was opened to an address for one name must not serve another.
        self._http = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))
        # One thread, so that webhooks together never have more than one place in the database's queue.
        self._transactions = ThreadPoolExecutor(1, "webhooks")
        self._turns: dict[int, asyncio.Task[None]] = {}

    def run(self, stop: threading.Event) -> None:
        """Send until told to stop. What is in flight then is sent again when its claim runs out."""

        async def keep_sending() -> None:
            while not stop.is_set():
                try:
                    await self.start_turns()
                except Exception as error:
                    log_failure("webhooks", error)
                await asyncio.sleep(_POLL_S)

        with self._transactions:
            asyncio.run(keep_sending())

    async def start_turns(self) -> list[asyncio.Task[None]]:
        """Start a turn for each webhook that waits, as far as there is room, and return the new ones."""
        self._turns = {webhook_id: turn for webhook_id, turn in self._turns.items() if not turn.done()}
        find = partial(waiting, but=list(self._turns), limit=AT_ONCE - len(self._turns))
        due = await self._transact(self._database.read, find)
        self._turns |= {webhook_id: asyncio.create_task(self._take_turn(webhook_id)) for webhook_id in due}
        return [self._turns[webhook_id] for webhook_id in due]

    async def _transact(self, run: Callable[[Callable[[Tx], T]], T], operation: Callable[[Tx], T]) -> T:
        return await asyncio.wrap_future(self._transactions.submit(run, operation))

    async def _take_turn(self, webhook_id: int) -> None:
        write, give_way_at = self._database.write, asyncio.get_running_loop().time() + ANSWER_S
        try:
            for _ in range(_IN_A_TURN):
                if (delivery := await self._transact(write, partial(claim, webhook_id=webhook_id))) is None:
                    return
                status, error = await self._attempt(delivery)
                record = partial(record_attempt, delivery=delivery, error=error, is_gone=status == 410)
                await self._transact(write, record)
                if error or asyncio.get_running_loop().time() > give_way_at:
                    return
        except Exception:
            _log.exception("a webhook's turn failed", webhook=webhook_id)

    async def _attempt(self, delivery: Delivery) -> tuple[int | None, str | None]:
        """Return the answer's status, and why it is no success. The receiver's own words are never kept."""
        try:
            async with asyncio.timeout(ANSWER_S):
                status = await self._post(delivery)
        except InvalidError as refusal:
            return None, refusal.message
        except (TimeoutError, httpx.TimeoutException):
            return None, "It did not answer in time."
        except httpx.ConnectError as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            return None, "Its certificate is not valid for it." if is_untrusted else "No connection was made."
        except (httpx.TransportError, ssl.SSLError):
            return None, "It closed the connection, or did not answer in HTTP."
        redirect = " Redirects are not followed." if 300 <= status < 400 else ""
        return status, None if 200 <= status < 300 else f"It answered {status}.{redirect}"

    async def _post(self, delivery: Delivery) -> int:
        """Connect to an address that was checked, and never to the name, which could resolve anew."""
        url, now = parse_url(delivery.webhook.url), datetime.now(UTC)
        signer = standardwebhooks.Webhook(delivery.webhook.secret)
        headers = {
            "Host": url.netloc.decode(),
            "User-Agent": "restake",
            "Content-Type": "application/json",
            "webhook-id": delivery.message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": signer.sign(delivery.message_id, now, delivery.body.decode()),
        }
        options = {"sni_hostname": url.raw_host.decode(), "timeout": {"connect": _CONNECT_S}}
        addresses = await self._destinations.addresses_of(delivery.webhook.url)
        while True:
            pinned = url.copy_with(host=str(addresses.pop(0)))
            request = httpx.Request(
                "POST", pinned, headers=headers, content=delivery.body, extensions=options
            )
            try:
                response = await self._http.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if not addresses:
                    raise
            else:
                await response.aclose()  # Unread, so its length does not matter.
                return response.status_code
