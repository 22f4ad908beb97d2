"""A page that is left open says what is so now."""

import re

import pytest

from restake import accounts, leases, ledger, market, trading, wire
from tests.console.scene import key_for
from tests.engine_harness import HOUR, SSH_KEY

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_earnings_follow_the_leases_that_settle(scene, harness, visitor):
    machine = harness.machine(1, "L4")
    lease = harness.open(harness.offer(machine))
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open("earnings", "Earnings")
    expect(visitor.fact("Lease income")).to_have_text("0 TOK")
    harness.run(1000)
    harness.close(lease)
    expect(visitor.row(f"Lease {lease.id}").locator("data")).to_have_text(["1 TOK", "0.03 TOK"])
    expect(visitor.fact("Lease income")).to_have_text("0.97 TOK")
    expect(visitor.row(machine.name).locator("data")).to_have_text(["1 TOK", "0.03 TOK", "0.97 TOK", "0 TOK"])


def test_whatever_an_offline_machine_sells_says_so(scene, harness, visitor):
    page, machine = visitor.page, harness.machine(2, "A10")
    offer = harness.offer(machine)
    lease = harness.open(offer)
    harness.bid(harness.order(classes=["A10"], max_price=100), machine, 100)
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"offers/{offer.id}", f"Offer {offer.id}")
    visitor.fill({"Hours": "2"})
    machine.disconnect()
    expect(page.locator(".heading .badge")).to_have_text("offline")
    expect(page.get_by_text("This offer is offline: its machine's agent is not connected.")).to_be_visible()
    expect(page.get_by_label("Hours")).to_be_hidden()
    machine.connect()
    harness.run(60)
    visitor.comes_back()
    expect(page.locator(".heading .badge")).to_have_text("open")
    expect(page.get_by_label("Hours")).to_have_value("2")

    machine.disconnect()
    for path, title, row, why in (
        ("machines", "Machines", f"Offer {offer.id}", "agent is not connected"),
        ("orders", "Orders", f"Machine {machine.id}", "agent is not connected"),
        ("leases", "Leases", f"Lease {lease.id}", "lost its connection"),
        ("earnings", "Earnings", f"Lease {lease.id}", "lost its connection"),
    ):
        visitor.open(path, title)
        expect(visitor.row(row).locator('[data-title="State"]')).to_contain_text(
            re.compile(f"offline.*{why}")
        )
        expect(visitor.row(row).locator(".badge.good")).to_have_count(0)
    visitor.open(f"machines/{machine.id}", machine.name)
    expect(visitor.part("GPUs").locator('[data-title="State"]')).to_have_text(["offline", "offline"])
    machine.connect()
    harness.close(lease)


def test_the_banner_follows_the_pause(scene, harness, visitor):
    visitor.arrive(scene.url, "games", "Game calculator")
    for reason, banner in (("Moving racks", "New leases are paused: Moving racks"), (None, "")):
        harness.do(accounts.set_pause, reason)
        visitor.comes_back()
        expect(visitor.page.locator("#banners")).to_have_text(banner)


def test_the_operators_own_pause_and_resume_reach_the_banner_at_once(scene, visitor):
    page, banners = visitor.page, visitor.page.locator("#banners")
    visitor.sign_in(scene.url, account=scene.operator)
    with visitor.without_polls():
        visitor.open("operator", "Operator")
        visitor.do("Pause the market", {"Reason": "Moving racks"})
        expect(banners).to_have_text("New leases are paused: Moving racks")

        # This time it is answered while the next page, which has read the market already, is loading.
        held = []
        page.route("**/admin/pause", lambda route: held.append(route))
        visitor.press("Resume the market")
        visitor.confirm("Resume the market")
        visitor.wait_until(lambda: held)
        with visitor.holding("**/v1/epochs?*", lambda: page.goto(f"{scene.url}/#/epochs")):
            held[0].continue_()
            visitor.outcome("The market is open again.")
        visitor.is_on("Epochs")
        expect(banners).to_have_text("")


def test_an_offer_follows_its_price_and_the_balance_and_a_rise_needs_agreeing(scene, harness, visitor):
    page, buyer, offer = (
        visitor.page,
        harness.account(10_000),
        harness.offer(harness.machine(1, "T4"), 20_000),
    )
    visitor.sign_in(scene.url, key=key_for(harness, buyer))
    visitor.open("orders/new", "Place an order")
    harness.do(ledger.deposit, buyer, 10_000, None)
    visitor.comes_back()
    expect(page.locator("output")).to_contain_text("You have 2 TOK")

    visitor.open(f"offers/{offer.id}", f"Offer {offer.id}")
    visitor.fill({"Hours": "2", "SSH public key": SSH_KEY})
    harness.do(trading.change_offer, offer.provider, offer.id, wire.ChangeOffer(price=wire.Amount(25_000)))
    harness.do(ledger.deposit, buyer, 70_000, None)
    expect(page.locator("output")).to_have_text(re.compile("At most 5 TOK.*You have 9 TOK"))
    expect(visitor.fact("Per GPU-hour")).to_contain_text("2.5 TOK")
    expect(page.get_by_label("SSH public key")).to_be_focused()
    visitor.press("Rent")
    visitor.is_told("risen from 2 TOK to 2.5 TOK. Press again")
    assert harness.row(market.Offer, offer.id).free_gpus == 1
    visitor.press("Rent")
    expect(visitor.fact("Put in escrow")).to_have_text("5 TOK")


def test_a_game_that_changes_during_its_solve_gets_no_answer(scene, visitor):
    page, shapley = visitor.page, visitor.page.locator('[data-title="Shapley value"]')
    visitor.arrive(scene.url, "games", "Game calculator")
    with visitor.holding("**/games/analyze", lambda: visitor.press("Solve")):
        page.get_by_label("provider A + provider B + buyer").fill("12")
    expect(page.get_by_role("button", name="Solve")).not_to_have_attribute("aria-disabled", "true")
    expect(shapley).to_have_count(0)
    visitor.press("Solve")
    expect(shapley).to_have_text(["3", "3", "6"])


@pytest.mark.parametrize(("label", "text"), [("More terms", "prise<3"), ("Highest price", "3,5")])
def test_a_failed_search_shows_no_rows(scene, visitor, label, text):
    visitor.arrive(scene.url, "offers", "Offers")
    expect(visitor.row("RTX-4090")).to_be_visible()
    visitor.fill({label: text})
    visitor.press("Search")
    visitor.is_told_by(label, text.partition("<")[0])
    expect(visitor.row("")).to_have_count(0)


def test_a_lease_warns_in_its_last_minutes_that_its_data_will_be_erased(scene, harness, visitor):
    page, lease = visitor.page, harness.open(harness.offer(harness.machine(1, "L40S")), duration_s=HOUR)
    visitor.sign_in(scene.url, key=key_for(harness, lease.buyer))
    with visitor.living_at(lease.ends_at - harness.terms.warning_s - 1):
        visitor.open(f"leases/{lease.id}", f"Lease {lease.id}")
        expect(page.get_by_text("erased")).to_have_count(0)
    with visitor.living_at(lease.ends_at - 600):
        visitor.is_told(re.compile("It ends in 10 min, at .*, and its data is then erased."))
        visitor.open("leases", "Leases")
        expect(visitor.row(f"Lease {lease.id}")).to_contain_text("its data is then erased")
        page.go_back()
        visitor.do("Extend")
        expect(page.get_by_text("erased")).to_have_count(0)
    harness.close(lease)


def test_a_timeline_has_outages_and_alarms(scene, harness, visitor):
    machine = harness.machine(1, "L40S")
    lease = harness.open(harness.offer(machine))
    key = harness.do(trading.create_watcher_key, lease.buyer, lease.id, wire.CreateWatcherKey())
    token = harness.do(leases.reveal_watcher_key, key).token
    visitor.sign_in(scene.url, key=key_for(harness, lease.buyer))
    visitor.open(f"leases/{lease.id}", f"Lease {lease.id}")
    for alarm in ("Another tenant is busy.", "The card was swapped."):
        harness.run(10)
        harness.do(trading.take_report, lease.id, token, wire.WatcherReport("alarm", alarm, alarm))
        visitor.is_told(alarm)
    harness.run(harness.terms.pulse_s)
    machine.disconnect()
    harness.run(70)
    machine.connect()
    harness.run(60)
    harness.close(lease)
    receipt = harness.read(leases.receipt, lease.buyer, harness.row(leases.Lease, lease.id))
    [lost] = [stretch for stretch in receipt.stretches if stretch.reason]
    minutes, seconds = divmod(lost.ends_at - lost.starts_at, 60)
    expect(visitor.part("Timeline").get_by_role("listitem")).to_contain_text(
        [
            f"It resumed. {minutes} min {seconds} s is not paid.",
            re.compile("outage Billing stopped.*lost its connection"),
            re.compile("alarm .*The card was swapped."),
            re.compile("alarm .*Another tenant is busy."),
        ]
    )


@pytest.mark.parametrize("lost", ["**/v1/**", "**/*"], ids=["its_data", "its_code_too"])
def test_a_page_that_was_opened_with_the_market_down_comes_back_with_it(scene, visitor, lost):
    page = visitor.page
    visitor.arrive(scene.url, "games", "Game calculator")
    page.reload()  # The next page's code has not been loaded since.
    visitor.is_on("Game calculator")
    page.route(lost, lambda route: route.abort())
    visitor.open("prices", "This page cannot be shown")
    visitor.is_told("The market does not answer.")
    page.unroute_all()
    visitor.comes_back()
    visitor.is_on("Prices")


def test_a_machine_that_is_leaving_or_removed_says_so_and_sells_nothing(scene, harness, visitor):
    page, machine = visitor.page, harness.machine(2, "A40")
    offer = harness.offer(machine)
    lease = harness.open(offer)
    order = harness.order(classes=["A40"], max_price=100)
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    harness.do(trading.leave, machine.provider)
    visitor.open("orders", "Orders")
    expect(visitor.row(f"Order {order.id}").get_by_role("button")).to_have_count(0)
    expect(visitor.row(f"Order {order.id}")).to_be_visible()
    visitor.open("machines", "Machines")
    expect(visitor.row(machine.name).first.locator(".badge")).to_have_text(["online", "leaving"])
    expect(visitor.row(f"Offer {offer.id}")).not_to_contain_text("free")
    visitor.open(f"machines/{machine.id}", machine.name)
    expect(page.get_by_text("It is leaving this market")).to_be_visible()
    expect(page.get_by_role("button", name="Publish an offer")).to_have_count(0)

    harness.close(lease)
    harness.do(trading.remove_machine, machine.provider, machine.id)
    visitor.comes_back()
    expect(page.locator(".heading .badge")).to_have_text(["removed"])
    expect(page.locator("main .notice")).to_have_text([re.compile("It was removed .* restake provider join")])
    expect(page.locator("main button")).to_have_count(0)
    visitor.open(f"offers/{offer.id}", f"Offer {offer.id}")
    for name in ("Free", "Extending"):
        expect(visitor.fact(name)).to_have_count(0)


def test_an_order_is_not_called_filled_before_it_is(scene, harness, visitor):
    order = harness.order(classes=["A30"])
    visitor.sign_in(scene.url, key=key_for(harness, order.buyer))
    visitor.open(f"orders/{order.id}", f"Order {order.id}")
    expect(visitor.fact("To be filled by")).to_have_text("you, by accepting a quote")
    visitor.do("Cancel order")
    expect(visitor.page.get_by_text("filled by")).to_have_count(0)
