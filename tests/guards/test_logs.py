"""What the log says, and what it never says."""

import asyncio
import json
import logging
import sqlite3
import threading

import pytest
import structlog

from restake import worker
from restake.primitives.errors import InvalidError, UnavailableError
from restake.webhooks.sender import Sender
from restake_api.gateway import gateway
from restake_api.runtime.limits import Limits
from restake_api.runtime.settings import Akash, Settings
from restake_api.server import start_market_log
from tests.guards.routes import HTTP
from tests.guards.scene import bearer
from tests.guards.test_routes import filled
from tests.refusals import refused

SETTINGS = Settings(
    database="postgresql://market:data%40base-password@db.example/market",
    lotus_url="https://node.example/rpc/v1?key=key-in-the-query-0123",
    lotus_token="eyJhbGciOi.lotus.token",
    akash=Akash("https://akash.example/v3/key-in-the-path-01234"),
)
STEERING = "\x1b[2J\x9b2J\u202e\r\n2027-01-01 [error] forged\u2028"


@pytest.fixture(params=[False, True], ids=["text", "json"])
def log(request, capsys, monkeypatch):
    """Starts the log, and gives a function that reads its new lines."""
    config, was_configured = structlog.get_config(), structlog.is_configured()
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.delenv("RESTAKE_LOG_LEVEL", raising=False)

    def start():
        start_market_log(SETTINGS, as_json=request.param)
        return lambda: capsys.readouterr().err

    start.as_json = request.param
    yield start
    structlog.configure(**config) if was_configured else structlog.reset_defaults()


def fail_with(text):
    try:
        raise ValueError(text)
    except ValueError:
        structlog.get_logger().exception(text, value=text, values=[text], nested={"deep": text})
        logging.getLogger("library").exception("said %s", text)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (SETTINGS.database, "base-password"),
        ("rejected data@base-password", "base-password"),
        (SETTINGS.lotus_url, "key-in-the-query"),
        ("Max retries with url: /v3/key-in-the-path-01234", "key-in-the-path"),
        (SETTINGS.lotus_token, "lotus.token"),
        ("https://user:unknown-password@host/", "unknown-password"),
        ("host=db password=conninfo-password user=a", "conninfo-password"),
        ("Authorization: Bearer some-ticket_0123", "some-ticket"),
        ("?token=rsk_Ab-0123456789_abcdefghij", "0123456789"),
    ],
)
def test_a_secret_is_hidden_wherever_it_is_put(log, text, secret):
    read = log()
    fail_with(text)
    written = read()
    assert secret not in written
    assert written.count("[hidden]") >= 7


def test_a_users_text_forges_no_line_and_steers_no_terminal(log):
    read = log()
    fail_with(STEERING)
    lines = read().removesuffix("\n").split("\n")
    assert all(line.isprintable() for line in lines)
    assert len([line for line in lines if not line.startswith(" ")]) == 2
    assert "forged" in lines[0]


def test_the_level_is_checked(log, monkeypatch):
    monkeypatch.setenv("RESTAKE_LOG_LEVEL", "loud")
    with refused("bad_settings", InvalidError, match="one of debug, info, warning, error, not 'loud'"):
        log()
    monkeypatch.setenv("RESTAKE_LOG_LEVEL", "WARNING")
    read = log()
    structlog.get_logger().info("quiet")
    assert read() == ""


@pytest.mark.parametrize("log", [True], indirect=True, ids=["json"])
def test_each_request_is_one_line_with_its_id_and_a_failure_is_found_by_it(scene, log, monkeypatch):
    token, replies, read = scene.tokens["buyer", "session"], [], log()
    with scene.second_server(Limits(), log_requests=True) as server:
        for rule in HTTP:
            method, path = rule.route.format(name=token, path="%1b[2J%0a", **scene.names).split()
            ends_the_test = path.endswith("stream") or rule.route.startswith("DELETE /v1/sessions")
            if path.startswith(("/v1/", "/console", "/schema/%")) and not ends_the_test:
                body, query = filled(rule.body, scene.names), {"token": token}
                url = server.url + path
                replies.append(
                    scene.http.request(method, url, json=body, params=query, headers=bearer(token))
                )
        monkeypatch.setattr("restake.ledger.view_account", lambda *_: int(token))
        replies.append(failed := scene.http.get(f"{server.url}/v1/account", headers=bearer(token)))
    written = read()
    events = [json.loads(line) for line in written.splitlines()]
    requests = {event["request_id"]: event for event in events if event["event"] == "request"}
    assert {key: event["status"] for key, event in requests.items()} == {
        reply.headers["X-Request-ID"]: reply.status_code for reply in replies
    }
    [failure] = [event for event in events if event["level"] == "error"]
    assert failure["request_id"] in failed.json()["detail"]
    assert "ValueError" in failure["exception"]
    assert "ValueError" not in failed.text
    assert requests[failure["request_id"]]["account"] == scene.accounts["buyer"]
    secrets = ("rsk_", token[4:], scene.names["wallets_signature"], scene.names["challenge"])
    assert [secret for secret in secrets if secret in written] == []


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("error", "event", "detail"),
    [
        (sqlite3.OperationalError("disk is full"), "could not reach the database", "disk is full"),
        (UnavailableError("busy", "Too busy."), "failed", "Too busy."),
        (KeyError("a bug"), "failed", "Traceback"),
    ],
    ids=["database", "foreseen", "bug"],
)
def test_a_loop_blames_the_database_only_for_its_own_faults(log, harness, error, event, detail):
    def fail(*_):
        raise error

    def one_round(stop):
        stop.set()
        harness.database.read(fail)

    async def work():
        one_round(stop)

    async def one_gateway_round():
        loop = asyncio.create_task(gateway._every(0, work))
        await asyncio.to_thread(stop.wait)
        loop.cancel()

    read, stop, sender = log(), threading.Event(), Sender(harness.database, None)
    sender.start_turns = work
    for who, run in {
        "the worker": lambda: worker.keep_ticking(lambda: one_round(stop), stop),
        "the gateway": lambda: asyncio.run(one_gateway_round()),
        "webhooks": lambda: sender.run(stop),
    }.items():
        stop.clear()
        run()
        logged = read()
        assert (f"{who} {event}" in logged, detail in logged) == (True, True), logged
        assert ("Traceback" in logged) == (detail == "Traceback")
