"""How long the SDK waits for a busy market."""

import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from restake import wire
from restake.client import Client, RestakeError, _transport

NOW = 1_800_000_000
CALLS = {"a request": lambda client: client.market(), "a stream": lambda client: next(client.events.follow())}


@pytest.fixture
def refused(monkeypatch):
    """Gives the error's code and the SDK's waits, against a server that refuses everything in one way."""
    waits = []
    monkeypatch.setattr(_transport, "time", SimpleNamespace(sleep=waits.append, time=lambda: NOW))
    monkeypatch.setattr(_transport.Transport, "pause", lambda *_: None)

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            status, retry_after = self.server.answer
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(wire.encode(wire.Problem("", "", status, "Not now.", "busy")))

    def run(call, *answer):
        server.answer = answer
        with (
            Client(f"http://127.0.0.1:{server.server_port}", retries=2) as client,
            pytest.raises(RestakeError) as raised,
        ):
            call(client)
        return raised.value.code, waits

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize(
    ("status", "retry_after", "waits"),
    [
        (429, "7", [7, 7]),
        (503, formatdate(NOW + 12, usegmt=True), [12, 12]),
        (503, "soon", [0, 0]),
        (429, "31", []),
        (409, "7", []),
    ],
)
def test_the_sdk_waits_as_long_as_it_is_asked_to_within_its_timeout(
    refused, call, status, retry_after, waits
):
    assert refused(call, status, retry_after) == ("busy", waits)
