"""The HTTP API and the SDK, against a real server."""

from itertools import islice

import httpx
import pytest
from eth_account import Account
from eth_account.messages import encode_defunct

from gpu_challenge import Prover, Transcript, Verdict, judge
from gpu_challenge.testing import Fabricator
from restake.client import Client, ForbiddenError, InvalidError, UnauthenticatedError, UnavailableError
from restake_api.gateway.proof_run import lag_may_explain
from restake_api.runtime.settings import Settings
from tests.engine_harness import SSH_KEY
from tests.live import eventually, serving
from tests.refusals import refused


def post(live, path, client=None, **request):
    headers = request.pop("headers", {}) | ({"Authorization": f"Bearer {client.token}"} if client else {})
    return httpx.post(f"{live.url}/v1{path}", headers=headers, timeout=60, **request)


def test_health_and_the_schema(live):
    assert httpx.get(f"{live.url}/health").json() == {"status": "ok"}
    schema = httpx.get(f"{live.url}/schema/openapi.json", timeout=60).json()
    assert "/v1/offers/{offer_id}/take" in schema["paths"]
    assert schema["components"]["schemas"]["Offer"]["properties"]["price"]["type"] == "string"


def test_a_filter_outside_q_is_refused_and_other_parameters_are_ignored(live):
    def search(**parameters):
        return httpx.get(f"{live.url}/v1/offers", params=parameters, timeout=60)

    for name in ("attested", "min_tops", "max_price", "min_memory", "gpu_class"):
        answer = search(**{name: "1"})
        assert (answer.status_code, answer.json()["code"]) == (InvalidError.status, "bad_query")
        assert answer.json()["detail"].startswith(f"{name} is not a parameter. Filters go in q")
    assert search(q="tops>=400 attested=true", sort="price", limit=1, _="1", page="2").status_code == 200


def test_a_market_without_dev_has_no_faucet_and_no_cpu_class(sqlite_url):
    with serving(Settings(port=0, database=sqlite_url)) as server, Client(server.url, retries=0) as client:
        client.sign_in(Account.create())
        assert httpx.post(f"{server.url}/v1/dev/faucet").status_code == 404
        assert "cpu" not in {gpu_class.name for gpu_class in client.market().gpu_classes}
        with refused("no_node", UnavailableError, match="until its operator sets lotus_url"):
            client.bindings.statement("f01234")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"amount": 5}', "as a string"),
        (b'{"amount": "-5"}', "as a string"),
        (b'{"amount": "0"}', "more than zero"),
        (b'{"amount": "5", "ammount": "6"}', "ammount"),
        (b"{", "truncated"),
    ],
)
def test_a_bad_request_is_a_problem_that_names_the_cause(live, body, words):
    reply = post(live, "/dev/faucet", live.user(), content=body)
    assert (reply.status_code, reply.headers["content-type"]) == (400, "application/problem+json")
    assert reply.json().keys() == {"type", "title", "status", "detail", "code"}
    assert words in reply.json()["detail"]


def test_a_sign_in_needs_the_wallets_own_signature_and_works_once(live):
    wallet = Account.create()
    challenge = post(live, "/sign-ins", json={"address": wallet.address.lower()}).json()

    def finish(signer):
        signature = signer.sign_message(encode_defunct(text=challenge["message"])).signature.hex()
        return post(live, "/sessions", json={"nonce": challenge["nonce"], "signature": signature}).json()

    assert finish(Account.create())["code"] == "bad_signature"
    assert finish(wallet)["account"] == wallet.address
    assert finish(wallet)["code"] == "bad_nonce"


def test_an_agents_key_cannot_withdraw_and_a_revoked_one_does_nothing(live):
    owner = live.user("5")
    key = owner.keys.create("rig", ["agent", "sell"])
    with Client(live.url, key.token) as agent:
        for act in (lambda: agent.account.withdraw("1"), lambda: agent.keys.create("more", ["funds"])):
            with refused("missing_scope", ForbiddenError):
                act()
        assert [listed.token for listed in owner.keys.list()] == [None]
        owner.keys.revoke(key.id)
        with refused("bad_token", UnauthenticatedError):
            agent.account.get()


def test_the_sdk_repeats_a_request_whose_answer_was_lost_and_it_counts_once(live):
    client, lost = live.user(), []

    def lose_two(response):
        if response.request.method == "POST" and len(lost) < 2:
            lost.append(response.status_code)
            raise httpx.ReadError("The answer was lost.")

    client._api.http.event_hooks["response"].append(lose_two)
    assert client.dev.faucet("5").available == client.account.get().available == 5_000_000
    assert lost == [201, 201]


def test_the_sdk_refuses_what_could_lose_money_or_a_token(live, monkeypatch):
    with pytest.raises(TypeError, match="decimal string"):
        live.user().account.withdraw(3)
    with refused("plain_http", InvalidError):
        Client("http://market.example")
    monkeypatch.setenv("RESTAKE_ALLOW_HTTP", "1")
    assert Client("http://market.example").url == "http://market.example"


def test_events_are_followed_and_resumed_from_a_cursor(live):
    client = live.user("1")
    stream = client.events.follow()
    assert next(stream).message == "1 TOK was deposited."
    for amount in "23":
        client.dev.faucet(amount)
    assert [event.cursor for event in islice(stream, 2)] == [2, 3]
    stream.close()
    assert next(client.events.follow(after=2)).message == "3 TOK was deposited."
    headers = {"Authorization": f"Bearer {client.token}", "Last-Event-ID": "2"}
    with httpx.stream("GET", f"{live.url}/v1/events/stream", headers=headers) as reply:
        assert next(line for line in reply.iter_lines() if line.startswith("id:")) == "id: 3"


def test_made_up_answers_are_refused_and_the_evidence_kept(live):
    provider = live.provider()
    live.agent(provider, provers=[Fabricator()])
    machine = live.machine(provider, state="drained")
    [check] = next(provider.machines.proofs(machine.id)).checks
    assert check.reason == "wrong_answer"
    assert judge(Transcript.from_bytes(provider.machines.transcript(check.id))).reason == "wrong_answer"


@pytest.mark.slow
def test_two_servers_share_one_market(live):
    with serving(live.settings, with_worker=False) as other:
        provider, buyer = live.provider(), live.user("10")
        live.agent(provider, provers=[Prover("cpu"), Prover("cpu")], url=other.url)
        offer = provider.offers.publish(live.machine(provider).id, "3.6")
        lease = buyer.offers.take(offer.id, duration_s=3600, max_price="3.6", ssh_key=SSH_KEY, gpus=2)
        assert eventually(lambda: buyer.leases.get(lease.id).paid)
        buyer.leases.close(lease.id)
        lease = buyer.leases.wait(lease.id, "settled", timeout_s=90)
    assert lease.paid == 2000 * lease.verified_seconds == 2000 * (lease.ended_at - lease.started_at)


@pytest.mark.parametrize("live", ["sqlite"], indirect=True)
def test_a_visitors_game_is_solved_within_limits(live):
    rows = [{"coalition": name, "value": value} for name, value in (("A", 0), ("B", 0.1), ("A,B", 0.3))]
    assert post(live, "/games/analyze", json=rows).json()["shapley"].keys() == {"A", "B"}
    too_large = post(live, "/games/analyze", json={"values": list(range(2**11))})
    assert (too_large.status_code, "10" in too_large.json()["detail"]) == (400, True)


@pytest.mark.parametrize("live", ["sqlite"], indirect=True)
def test_a_game_that_takes_too_long_is_given_up_and_the_next_is_solved(live, monkeypatch):
    game = {"values": [0, *(n * 7919 % 1000 for n in range(1, 2**10))]}
    with monkeypatch.context() as patch:
        patch.setattr("restake_api.http.routes.rewards.GAME_CPU_S", 0.001)
        assert post(live, "/games/analyze", json=game).json()["code"] == "game_too_hard"
    assert len(post(live, "/games/analyze", json={"values": [0, 1, 1, 3]}).json()["shapley"]) == 2


@pytest.mark.parametrize(
    ("lag_s", "runs_again"), [({}, False), ({"fill": 0.3}, False), ({"sweep": 0.3}, True)]
)
def test_a_miss_that_the_servers_own_lag_may_explain_is_run_again(lag_s, runs_again):
    slow = Verdict(False, "slow_memory", "", 2.0, 1.5, 2.66, 1.09, 0)
    assert (slow.sweep_s, slow.sweep_bound_s, lag_may_explain(slow, lag_s)) == (1.5, 1.09, runs_again)


def test_signing_out_everywhere_ends_only_that_accounts_sessions(live):
    wallet = Account.create()
    lost, kept, other = live.user(wallet=wallet), live.user(wallet=wallet), live.user()
    tokens = [lost.token, kept.token, kept.keys.create("rig", ["agent"]).token, other.token]
    headers = [{"Authorization": f"Bearer {token}"} for token in tokens]
    assert httpx.delete(f"{live.url}/v1/sessions", headers=headers[1]).status_code == 204
    statuses = [httpx.get(f"{live.url}/v1/account", headers=each).status_code for each in headers]
    assert statuses == [401, 401, 200, 200]


def test_no_statement_is_issued_that_the_market_could_not_check(live):
    request = {"resource": "akash1qufa3xzrf34qvwyejkhvnc4psf49fftaw0asmh"}
    refusal = post(live, "/statements", live.user(), json=request).json()
    assert (refusal["code"], "[akash] url" in refusal["detail"]) == ("no_node", True)
