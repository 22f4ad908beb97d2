"""Every page, in Chromium, against a real server. tests/console/scene.py sets the stage."""

import json
import os
import re
import shutil
import subprocess
from typing import get_args

import httpx
import pytest
from eth_account import Account

from gpu_challenge import Proved
from restake import accounts, fleet, leases, ledger, market, rewards, trading, wire
from restake.client import Client
from restake.fleet import Evidence
from tests.console.scene import MARKUP, key_for
from tests.engine_harness import HOUR, SSH_KEY

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_offers_are_filtered_and_tell_proofs_from_estimates_and_claims(scene, visitor):
    page = visitor.page
    visitor.arrive(scene.url, "", "Offers")
    expect(visitor.row("RTX-4090").locator(".badge")).to_have_text(["proved", "estimated"])
    expect(visitor.row("2.45 TOK").locator(".badge")).to_have_text(["proved"])
    expect(visitor.row("2.45 TOK").locator('[data-title="Provider\'s claims"]')).to_contain_text("96 CPUs")

    page.get_by_label("Kind").select_option("Guaranteed")
    visitor.fill({"Highest price": "3", "More terms": "vram>=80"})
    page.keyboard.press("Enter")
    expect(page.locator('[data-title="Per GPU-hour"] strong')).to_have_text(["2.45 TOK"])
    page.reload()
    expect(page.locator('[data-title="Per GPU-hour"] strong')).to_have_text(["2.45 TOK"])
    expect(visitor.row("2.45 TOK")).to_contain_text(
        re.compile(r"9\d(\.\d)?% reliable.*backed by 3 TOK a GPU")
    )
    visitor.open("offers?q=<b>prise</b>", "Offers")
    visitor.is_told("Cannot read '<b>prise</b>'")


def test_a_phone_shows_offers_first_and_the_filters_when_asked(scene, visitor):
    page, price = visitor.page, visitor.page.get_by_label("Highest price")
    page.set_viewport_size({"width": 340, "height": 500})
    visitor.arrive(scene.url, "offers", "Offers")
    expect(visitor.row("RTX-4090")).to_be_in_viewport()
    expect(price).to_be_hidden()
    page.get_by_text("Filter and sort").click()
    price.fill("1")
    page.keyboard.press("Enter")
    page.wait_for_url("**/#/offers?price=1")
    page.reload()
    expect(price).to_be_visible()


@pytest.mark.parametrize("width", [340, 390, 768, 1280])
def test_each_filter_has_room_for_its_longest_choice(scene, visitor, width):
    page = visitor.page
    page.set_viewport_size({"width": width, "height": 500})
    visitor.arrive(scene.url, "offers?sort=bandwidth", "Offers")
    for label in ("GPU", "Kind", "Sort"):
        box = page.get_by_label(label, exact=True)
        given = box.bounding_box()["width"]
        box.evaluate("box => { box.style.width = 'max-content' }")
        assert given >= box.bounding_box()["width"], label
        box.evaluate("box => { box.style.width = '' }")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_every_page_fits_a_phone_and_shows_peoples_text_as_text(scene, harness, visitor):
    page = visitor.page
    page.set_viewport_size({"width": 340, "height": 500})
    visitor.sign_in(scene.url, key=key_for(harness, scene.provider))
    harness.do(ledger.deposit, scene.provider, 1, MARKUP)
    harness.do(accounts.set_pause, MARKUP)
    pages = {
        "offers": ("Offers", "RTX-4090"),
        f"offers/{scene.offer.id}": (f"Offer {scene.offer.id}", "complaint: 1"),
        "prices": ("Prices", "2.45 TOK"),
        "jobs": ("Jobs", "restake run"),
        "orders": ("Orders", "H100-SXM"),
        "orders/new": ("Place an order", "SSH public key"),
        "leases": ("Leases", "sold"),
        f"leases/{scene.lease.id}": (f"Lease {scene.lease.id}", MARKUP),
        "machines": ("Machines", "2 proved"),
        f"machines/{scene.machine.id}": (scene.machine.name, MARKUP),
        "earnings": ("Earnings", "2.3765 TOK"),  # An hour at 2.45, less 3%.
        f"providers/{scene.provider}": ("Provider", "100%"),
        "epochs": ("Epochs", "0.0735 TOK"),
        f"epochs/{scene.epoch.id}": (f"Epoch {scene.epoch.id}", "scarcity"),
        "games": ("Game calculator", "Players"),
        "operator": ("Operator", MARKUP),
        "reference": ("API reference", "/v1/offers"),
        "account": ("Account", MARKUP),
        "leases/999": ("This page cannot be shown", "999"),
        "nowhere": ("No such page", "See the offers"),
    }
    try:
        for path, (title, text) in pages.items():
            visitor.open(path, title)
            assert text in page.inner_text("main"), path
            assert not re.search(r"undefined|\[object|NaN|null", page.inner_text("main")), path
            assert MARKUP in page.inner_text("#banners")
            assert page.locator("main img, main b, #banners img").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") == 340, path
    finally:
        harness.do(accounts.set_pause, None)


def test_the_browser_itself_refuses_markup_and_inline_scripts(scene, visitor):
    visitor.arrive(scene.url, "games", "Game calculator")
    for attempt in ("document.body.innerHTML = '<b>'", "document.createElement('script').text = '1'"):
        assert "Trusted" in visitor.page.evaluate(f"try {{ {attempt} }} catch (error) {{ error.message }}")
    assert all("Trusted" in fault for fault in visitor.faults)
    visitor.faults.clear()


def test_amounts_are_read_and_shown_to_the_last_digit(scene, harness, visitor):
    account = harness.account(123_456_789_012_345_678_901_234_567)
    visitor.sign_in(scene.url, key=key_for(harness, account))
    expect(visitor.fact("Available")).to_have_text("12345678901234567890123.4567 TOK")
    visitor.press("Stake")
    for typed, fault in (("1,000", "not an amount"), ("1e3", "not an amount"), ("0.00001", "4 decimals")):
        visitor.fill({"Amount": typed})
        visitor.page.keyboard.press("Enter")
        visitor.is_told(re.compile(f"(?=.*{typed}).*{fault}"))
    visitor.page.keyboard.press("Escape")
    expect(visitor.page.locator("dialog")).to_have_count(0)
    visitor.do("Stake", {"Amount": " 9007199254740993.00010 tok"})
    visitor.do("Unstake", {"Amount": ".5"})
    visitor.do("Withdraw", {"Amount": "2."})
    expect(visitor.fact("Being withdrawn")).to_have_text("2 TOK")
    balances = harness.balances(account)
    assert (balances.stake + 5000, balances.exiting) == (90071992547409930001, 5000)


def test_secrets_stay_in_the_page_and_a_revoked_key_signs_out(scene, harness, visitor):
    page, account = visitor.page, harness.account()
    visitor.arrive(scene.url, f"offers/{scene.offer.id}", f"Offer {scene.offer.id}")
    visitor.fill({"API key": "0x" + "5ec2e7" * 10})
    visitor.press("Sign in")
    visitor.is_told("not an API key")
    visitor.fill({"API key": key_for(harness, account, ["read"]) + " "})
    visitor.press("Sign in")
    visitor.fill({"SSH public key": "-----BEGIN OPENSSH PRIVATE KEY-----\n5ec2e7"})
    visitor.press("Rent")
    visitor.is_told("private key, so it was not sent")
    assert not any("5ec2e7" in f"{sent.headers}{sent.post_data}" for sent in visitor.requests)
    visitor.fill({"SSH public key": SSH_KEY})
    with visitor.living_at(harness.now):
        visitor.press("Rent")
        visitor.is_told("lacks the scope 'buy'")

    [key] = harness.read(accounts.list_keys, account, None, 9).items
    harness.do(accounts.revoke_key, account, key.id)
    visitor.open("leases", "Sign in")
    visitor.is_told("revoked")
    assert "rsk_" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, document.cookie])")


def test_another_host_gets_no_wallet_signature_and_plain_http_needs_consent(scene, harness, visitor):
    visitor.arrive(scene.url.replace("127.0.0.1", "market.test"), "games", "Game calculator")
    visitor.install_wallet(Account.create())
    visitor.open("account", "Sign in")
    visitor.part("With a wallet").get_by_label("plain HTTP").check()
    visitor.press("Sign in with your wallet")
    visitor.is_told(f"only at this market's own address, {scene.url}")
    visitor.fill({"API key": key_for(harness, scene.buyer)})
    visitor.press("Sign in")
    expect(visitor.part("With a key").get_by_label("plain HTTP")).to_be_focused()
    assert not any("authorization" in sent.headers for sent in visitor.requests)
    visitor.page.keyboard.press("Space")
    visitor.press("Sign in")
    visitor.is_on("Account")


def test_a_key_rents_once_though_the_answer_is_lost_then_extends_and_complains(scene, harness, visitor):
    page, buyer, offer = visitor.page, harness.account(), harness.offer(harness.machine(2, "L4"))
    visitor.sign_in(scene.url, key=key_for(harness, buyer))
    visitor.open(f"offers/{offer.id}", f"Offer {offer.id}")
    page.route("**/take", lambda route: (route.fetch(), route.abort()), times=1)
    visitor.fill({"SSH public key": SSH_KEY})
    visitor.press("Rent")
    expect(page.locator("[aria-current=step]")).to_have_text("reserved")
    assert sum(sent.url.endswith("/take") for sent in visitor.requests) == 2
    [lease] = harness.read(lambda tx: tx.all(leases.Lease, buyer=buyer))

    harness.settle_down()
    visitor.do("Extend", {"More hours": "1.5"})
    expect(visitor.fact("Length")).to_have_text("2 h 30 min")
    page.get_by_text("Or with ssh alone").click()
    expect(page.get_by_text("-p 22 buyer@gpu.example")).to_be_visible()
    visitor.do("Complain", {"What is wrong": "It is slow."})
    expect(visitor.part("Timeline")).to_contain_text("It is slow.")
    harness.settle_down()
    assert harness.lease(lease).end_reason == "complaint"


def test_a_buyer_places_an_order_and_accepts_a_bid(scene, harness, visitor):
    buyer, machine = harness.account(), harness.machine(2, "L40S")
    visitor.sign_in(scene.url, key=key_for(harness, buyer))
    visitor.open("orders/new", "Place an order")
    visitor.fill({"GPU models": "L40S, A10", "Highest price": "1.5", "GPUs": "2", "SSH public key": SSH_KEY})
    expect(visitor.page.locator("output")).to_contain_text("At most 3 TOK")
    visitor.press("Place order")
    expect(visitor.part("Bids and fitting offers")).to_contain_text("None yet")
    [order] = harness.read(market.list_orders, buyer, None, 9).items
    harness.bid(order, machine, 12_345)
    visitor.do("Accept", within=visitor.row("1.2345 TOK"))
    expect(visitor.fact("Put in escrow")).to_have_text("2.469 TOK")

    other = harness.order(buyer, ["A10"])
    visitor.open(f"orders/{other.id}", f"Order {other.id}")
    visitor.do("Cancel order")
    expect(visitor.page.locator(".heading .badge")).to_have_text("cancelled")


def test_a_provider_sells_bids_and_keeps_time_free(scene, harness, visitor):
    machine = harness.machine(1, "T4")
    order = harness.order(classes=["T4"])
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.do("Publish an offer", {"Price": "0.2", "Notice": "10"})
    visitor.do("Keep time free", {"From": "2027-01-20T10:00", "To": "2027-01-20T11:30", "Reason": "new fans"})
    expect(visitor.row("new fans")).to_contain_text(re.compile("20 Jan 2027, 10:00:00.*for 1 h 30 min"))
    visitor.do("Remove")
    expect(visitor.part("Calendar")).to_contain_text("owes no time")

    visitor.open("orders", "Orders")
    visitor.press("Bid", visitor.row(f"Order {order.id}"))
    expect(visitor.page.locator("dialog output")).to_contain_text("Your stake covers that")
    visitor.press("Back")
    visitor.do("Bid", {"Price": "0.25"}, visitor.row(f"Order {order.id}"))
    visitor.do("Withdraw", within=visitor.row("0.25 TOK"))
    expect(visitor.row("0.25 TOK")).to_contain_text("withdrawn")

    visitor.open("machines", "Machines")
    visitor.do("Reprice", {"Price": "0.21"})
    for change in ("Pause", "Resume", "Withdraw"):
        visitor.do(change)
    [offer] = harness.read(market.list_own_offers, machine.provider, None, 9).items
    assert (offer.price, offer.notice_s, offer.state) == (2100, 600, "withdrawn")
    visitor.follow(f"Offer {offer.id}")
    expect(visitor.page.locator(".notice.doubt")).to_have_text("This offer is withdrawn.")


def test_publishing_shows_what_a_guarantee_can_cost_and_stakes_it(scene, harness, visitor):
    provider = harness.account(20_000)
    harness.bind(provider)
    machine, line = harness.machine(1, "L4", provider), visitor.page.locator("dialog output")
    visitor.sign_in(scene.url, key=key_for(harness, provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.press("Publish an offer")
    visitor.fill({"Price": "0.1", "Longest lease": "24"})
    expect(line).to_have_text(re.compile("0.3 TOK at steady prices, and at most 2.7 TOK. This stakes 2.7 "))
    visitor.press("Publish an offer", visitor.page.locator("dialog"))
    visitor.is_told("Deposit 0.7 TOK first")
    visitor.fill({"Longest lease": "12"})
    expect(line).to_contain_text("This stakes 1.5 TOK")
    visitor.press("Publish an offer", visitor.page.locator("dialog"))
    expect(line).to_have_count(0)
    [offer] = harness.read(market.list_own_offers, provider, None, 9).items
    assert offer.backing == harness.balances(provider).stake == 15_000


def test_a_suspended_lease_says_so_and_its_receipt_says_why_time_is_unpaid(scene, harness, visitor):
    machine, buyer = harness.machine(1, "L40S"), harness.account()
    lease = harness.open(harness.offer(machine), buyer=buyer)
    harness.run(60)
    machine.disconnect()
    harness.run(60)
    visitor.sign_in(scene.url, key=key_for(harness, buyer))
    visitor.open(f"leases/{lease.id}", f"Lease {lease.id}")
    expect(visitor.page.locator(".heading .badge")).to_have_text(["suspended", "offline"])
    visitor.is_told("Nothing is billed from")
    machine.connect()
    harness.run(60)
    expect(visitor.page.locator(".heading .badge")).to_have_text(["active"])
    expect(visitor.part("Receipt").locator('[data-title="Why"]')).to_contain_text("lost its connection")
    expect(visitor.part("Receipt").locator(".key.doubt")).to_contain_text("unverified, and free")
    harness.close(lease)


def test_a_machine_shows_its_proofs_against_their_bounds_and_its_calendar(scene, harness, visitor):
    visitor.sign_in(scene.url, key=key_for(harness, scene.provider))
    visitor.open(f"machines/{scene.broken.id}", scene.broken.name)
    proof = visitor.row("Idle proof").first
    expect(proof).to_contain_text(re.compile("failed.*Sweep 1.000 of 2.000 s.*estimated.*slow_memory"))
    bar, bound = proof.locator(".gauge").first.locator("rect").all()
    assert (bar.get_attribute("width"), bound.get_attribute("x")) == ("37.5%", "75%")
    check = harness.read(fleet.list_proofs, None, 1, machine_id=scene.broken.id).items[0].checks[0]
    harness.do(
        lambda tx: tx.insert(Evidence, id=check.id, transcript=b"\xff\0proof", due_at=harness.now + HOUR)
    )
    with visitor.page.expect_download() as saving:
        visitor.do("Save transcript", within=proof)
    assert saving.value.path().read_bytes() == b"\xff\0proof"

    visitor.open(f"machines/{scene.machine.id}", scene.machine.name)
    proofs = visitor.row("", visitor.part("Proofs"))
    expect(proofs).to_have_count(25)
    with visitor.living_at(scene.duty.starts_at - 6 * HOUR):
        visitor.press("Show more")
        expect(proofs.nth(25)).to_be_visible()
        duty = visitor.part("Calendar").locator("rect.doubt")
        expect(duty).to_have_attribute("x", "25%")
        expect(duty).to_have_attribute("width", "12.5%")


def test_an_epoch_shows_its_split_and_names_who_would_leave(scene, harness, visitor):
    visitor.arrive(scene.url, f"epochs/{scene.epoch.id}", f"Epoch {scene.epoch.id}")
    report = wire.decode(httpx.get(f"{scene.url}/v1/epochs/{scene.epoch.id}").content, wire.Epoch).report
    shown = visitor.part("The split").locator('[data-title="Payout"]')
    expect(shown).to_have_text(
        [*map(harness.terms.asset.format, sorted(report.payouts.values(), reverse=True))]
    )
    expect(visitor.row("Cohesive")).to_contain_text("yes")
    expect(visitor.row("Split in the core")).to_contain_text(
        re.compile("no.*market} would do better by leaving")
    )
    expect(visitor.part("The split")).to_contain_text("Nucleolus")


def test_the_calculator_explains_games_exactly(scene, visitor):
    page, shapley = visitor.page, visitor.page.locator('[data-title="Shapley value"]')
    visitor.arrive(scene.url, "games", "Game calculator")
    visitor.press("Solve")
    expect(shapley).to_have_text(["1", "1", "4"])
    expect(visitor.row("Split in the core")).to_contain_text("{provider A, buyer} would do better by leaving")
    visitor.press("Majority vote")
    visitor.press("Solve")
    expect(visitor.fact("The core")).to_contain_text("Empty. Under any split, some group is at least 1/3")
    visitor.press("A shared cluster's cost")
    visitor.press("Solve")
    expect(visitor.part("Who pays what").locator(shapley)).to_have_text(["2", "5", "17"])

    # Only the second and third of four players cost anything, and only together.
    visitor.fill({"Players": "a, <i>b</i>, 7, d"})
    for group in ("<i>b</i> + 7", "a + <i>b</i> + 7", "<i>b</i> + 7 + d", "a + <i>b</i> + 7 + d"):
        page.get_by_label(group, exact=True).fill("1/3")
    visitor.press("Solve")
    expect(shapley).to_have_text(["0", "1/6 ≈ 0.166667", "1/6 ≈ 0.166667", "0"])
    expect(page.locator('[data-title="Player"]')).to_have_text(["a", "<i>b</i>", "7", "d"])

    visitor.press("JSON")
    page.get_by_label("Game", exact=True).fill('{"A": 9007199254740993, "B": 0, "A,B": 9007199254740997}')
    visitor.press("Solve")
    expect(shapley).to_have_text(["9007199254740995", "2"])
    page.get_by_label("Game", exact=True).fill('{"A": 1, "B": 2}')
    visitor.press("Solve")
    visitor.is_told("{A, B}")


def test_the_operator_audits_pauses_and_keeps_the_books(scene, harness, visitor):
    page, account = visitor.page, harness.account(0)
    visitor.sign_in(scene.url, account=scene.operator)
    visitor.open("operator", "Operator")
    expect(visitor.fact("Server and database")).to_have_text("ready")
    harness.do(lambda tx: tx.update(accounts.open_account(tx, account), has_signed_in=True))
    visitor.do("Credit a deposit", {"Account": account, "Amount": "7", "Reference": "wire 1"})
    harness.do(ledger.request_withdrawal, account, 30_000)
    visitor.do("Pause the market", {"Reason": "Moving racks"})
    expect(page.locator("#banners")).to_have_text("New leases are paused: Moving racks")
    visitor.do("Record payout", {"Reference": "wire 2"}, visitor.row(account))
    visitor.do("Resume the market")
    expect(visitor.fact("New leases")).to_have_text("open")
    assert (harness.balances(account).available, harness.balances(account).withdrawing) == (40_000, 0)
    visitor.do("Close the epoch")
    assert harness.row(rewards.Epoch, harness.do(rewards.current_epoch).id - 1).state == "sealed"

    def set_balance(tx, amount):
        tx.update(*tx.all(ledger.Balance, owner=account, purse="available"), amount=wire.Amount(amount))

    harness.do(set_balance, 40_001)
    try:
        visitor.press("Run the audit")
        visitor.is_told("The audit failed")
        expect(visitor.row("broken")).to_contain_text("the journal gives 40000")
    finally:
        harness.do(set_balance, 40_000)
    visitor.press("Run the audit")
    expect(page.get_by_text("The audit passed")).to_be_visible()
    expect(visitor.row("", visitor.part("Audit"))).to_have_count(len(harness.read(trading.audit).findings))


def test_a_pasted_token_may_do_what_the_market_lets_it(scene, harness, visitor):
    """`restake demo --keep` prints sign-ins' tokens, which can do more than API keys."""
    with Client(scene.url) as client:
        token = client.sign_in(scene.operator).token
    for secret, sections in ((token, 1), (key_for(harness, scene.operator.address), 0)):
        visitor.sign_in(scene.url, key=secret)
        expect(visitor.part("API keys")).to_have_count(sections)
        visitor.open("operator", "Operator")
        expect(visitor.part("Books")).to_have_count(sections)
        visitor.open("account", "Account")
        visitor.do("Sign out")
        assert httpx.get(f"{scene.url}/v1/account", headers={"Authorization": f"Bearer {secret}"}).is_success


def test_a_wallet_makes_and_revokes_a_key_and_signs_out(scene, visitor):
    def status_with(token):
        return httpx.get(f"{scene.url}/v1/account", headers={"Authorization": f"Bearer {token}"}).status_code

    visitor.sign_in(scene.url, account=Account.create())
    visitor.do("Make a key", {"Name": "laptop"})
    key = visitor.outcome("Copy the key laptop").locator("pre").inner_text()
    assert status_with(key) == 200
    visitor.do("Revoke")
    session = visitor.requests[-1].headers["authorization"].removeprefix("Bearer ")
    assert (status_with(key), status_with(session)) == (401, 200)
    visitor.do("Sign out")
    visitor.is_on("Sign in")
    visitor.wait_until(lambda: status_with(session) == 401)


def test_a_page_says_when_it_is_out_of_date_and_recovers(scene, harness, visitor):
    page, buyer = visitor.page, harness.account()
    order = harness.order(buyer, ["V100"])
    visitor.sign_in(scene.url, key=key_for(harness, buyer))
    visitor.open(f"orders/{order.id}", f"Order {order.id}")
    page.route("**/v1/orders/*", lambda route: route.abort())
    expect(page.get_by_text("This is out of date. The market does not answer.")).to_be_visible()
    harness.do(trading.cancel_order, buyer, order.id)
    page.unroute_all()
    expect(page.locator(".heading .badge")).to_have_text("cancelled")
    expect(page.get_by_text("out of date")).to_be_hidden()


def test_the_reference_has_every_route_of_the_openapi_document(scene, visitor):
    page, paths = visitor.page, httpx.get(f"{scene.url}/schema/openapi.json").json()["paths"]
    visitor.arrive(scene.url, "reference", "API reference")
    routes = [path for path, methods in paths.items() for _ in methods]
    assert sorted(page.locator("summary code").all_inner_texts()) == sorted(routes)
    page.evaluate("document.querySelectorAll('details').forEach((route) => (route.open = true))")
    expect(page.locator("details > div")).to_have_count(len(routes))
    assert not re.search(r"undefined|\[object", page.text_content("main"))
    visitor.fill({"Find a route": "/take"})
    expect(page.locator("details:visible")).to_contain_text(re.compile("Bearer.*TakeOffer.*max_price"))
    visitor.follow("Lease")
    visitor.is_on("Lease")
    expect(visitor.row("verified_seconds")).to_contain_text("integer")


def test_the_reference_says_how_to_sign_in_and_its_first_requests_work_as_shown(scene, harness, visitor):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    visitor.arrive(scene.url, "reference", "API reference")
    scopes = visitor.part("Signing in and scopes")
    expect(scopes).to_contain_text(re.compile("/v1/sign-ins.*/v1/sessions"))
    assert {"read", *scopes.locator("dt").all_inner_texts()} == set(get_args(wire.Scope))
    variables = {"PATH": os.environ["PATH"], "RESTAKE_TOKEN": key_for(harness, scene.buyer, ["read"])}
    offers, account = (
        json.loads(subprocess.run(["sh", "-c", line], env=variables, capture_output=True, check=True).stdout)
        for line in visitor.part("A first request").locator("pre").all_inner_texts()
    )
    assert (len(offers["items"]), account["address"]) == (1, scene.buyer)


def test_an_epoch_with_weights_gives_them_and_each_players_role(scene, harness, visitor):
    harness.set_terms(reward_rule="trade", reward_weights=(5, 3, 2))
    harness.do(rewards.close_now)
    harness.run(1)
    lease = harness.open(harness.offer(harness.machine(1, "L4")))
    harness.run(1000)
    harness.close(lease)
    epoch = harness.do(rewards.close_now)
    harness.run(1)
    visitor.arrive(scene.url, f"epochs/{epoch.id}", f"Epoch {epoch.id}")
    split = visitor.part("The split")
    expect(split).to_contain_text("5 : 3 : 2, so its provider gets 50%, its buyer 30% and the market 20%")
    for account, role in ((lease.provider, "provider"), (lease.buyer, "buyer")):
        row = split.locator(f'tr:has([title="{account}"])')
        expect(row.locator('[data-title="Role"]')).to_have_text(role)
    expect(visitor.row("market", split).locator('[data-title="Role"]')).to_have_text("operator")


def test_an_offer_shows_what_its_cards_have_proved(scene, harness, visitor):
    figures = Proved(73.2, 1390, 3110), Proved(73.2, 250.04, 1500)
    offers = [harness.offer(harness.machine(1, proves=each)) for each in figures]
    visitor.arrive(scene.url, "offers?sort=tops&q=tops>=200", "Offers")
    expect(visitor.page.locator('[data-title="Proof"]')).to_contain_text(
        [re.compile(r"73.2\sGiB · 1390\sTOPS · 3110\sGB/s"), re.compile(r"250\sTOPS.*could be")]
    )
    visitor.follow(f"Rent offer {offers[1].id}")
    expect(visitor.fact("Proof")).to_contain_text(f"could be {offers[1].could_be[0]}")
    expect(visitor.fact("Per GPU-hour")).to_contain_text("% reliable")


def test_prices_are_given_by_class_and_lead_to_its_offers(scene, harness, visitor):
    for price, seconds in ((10_000, 100), (20_000, 600), (90_000, 200)):
        lease = harness.open(harness.offer(harness.machine(1, "A100-SXM-80GB"), price))
        harness.run(seconds)
        harness.close(lease)
    visitor.arrive(scene.url, "prices", "Prices")
    row = visitor.row("A100-SXM-80GB")
    expect(row.locator("data")).to_have_text(["2 TOK", "1 TOK", "9 TOK"])
    expect(row).to_contain_text(re.compile("15 min.*in 3 leases"))
    row.get_by_role("link").click()
    expect(visitor.page.locator('[data-title="Per GPU-hour"] strong')).to_have_text(
        ["1 TOK", "2 TOK", "9 TOK"]
    )
