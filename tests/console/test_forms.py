"""Forms keep what was typed, say what is wrong in plain words, and say what came of them."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from eth_account import Account

from restake import ledger, market, rewards, trading, wire
from tests.console.scene import ZONE, key_for
from tests.engine_harness import HOUR, SSH_KEY

pytestmark = pytest.mark.slow

expect = pytest.importorskip("playwright.sync_api").expect


def test_a_change_gives_its_result_and_a_link_to_it(scene, harness, visitor):
    account, machine = harness.account(0), harness.machine(1, "T4")
    visitor.sign_in(scene.url, account=scene.operator)
    visitor.open("operator", "Operator")
    visitor.press("Credit a deposit")
    visitor.fill({"Account": account, "Amount": "7", "Reference": "wire 1"})
    visitor.confirm("Credit a deposit")
    visitor.is_told_by("Account", "has never signed in")
    visitor.page.get_by_label("even if it has never signed in").check()
    visitor.confirm("Credit a deposit")
    visitor.outcome("is credited 7 TOK, and has 7 TOK.").get_by_role("link").click()
    expect(visitor.fact("Available")).to_have_text("7 TOK")

    epoch = harness.do(rewards.current_epoch)
    visitor.open("operator", "Operator")
    visitor.do("Close the epoch")
    visitor.outcome(f"Epoch {epoch.id} is closed").get_by_role("link").click()
    visitor.is_on(f"Epoch {epoch.id}")

    visitor.open("account", "Account")
    visitor.do("Sign out")
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.do("Publish an offer", {"Price": "0.2"})
    [offer] = harness.read(market.list_own_offers, machine.provider, None, 9).items
    visitor.outcome(f"Offer {offer.id} is open at 0.2 TOK").get_by_role("link").click()
    visitor.is_on(f"Offer {offer.id}")


@pytest.mark.parametrize(
    ("label", "values", "news"),
    [("Make a key", {"Name": "laptop"}, "Copy the key"), ("Stake", {"Amount": "1"}, "1 TOK is staked.")],
)
def test_a_second_enter_does_not_open_the_dialog_again(scene, harness, visitor, label, values, news):
    page, account = visitor.page, Account.create()
    visitor.sign_in(scene.url, account=account)
    harness.do(ledger.deposit, account.address, 10_000, None)
    visitor.press(label)
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)  # It leaves the page a moment after it closes.
    expect(page.get_by_role("button", name=label, exact=True)).to_be_focused()
    visitor.do(label, values)
    page.keyboard.press("Enter")
    assert page.locator("dialog").count() == 0
    page.keyboard.press("Tab")
    expect(visitor.outcome(news).get_by_role("button").first).to_be_focused()


def test_a_slow_change_shows_its_outcome_after_its_dialog_or_page_is_left(scene, harness, visitor):
    page, offer = visitor.page, harness.offer(harness.machine(1, "L4"))
    lease = harness.open(offer)
    visitor.sign_in(scene.url, key=key_for(harness, lease.buyer))
    visitor.open(f"leases/{lease.id}", f"Lease {lease.id}")

    visitor.press("Extend")
    with visitor.holding("**/extend", lambda: visitor.confirm("Extend")):
        page.keyboard.press("Escape")
        visitor.outcome("Extend: under way")
    visitor.outcome(f"Lease {lease.id} now runs until")
    expect(visitor.fact("Length")).to_have_text("2 h")

    visitor.press("Extend")
    with visitor.holding("**/extend", lambda: visitor.confirm("Extend")):
        visitor.press("Back")
        harness.do(trading.withdraw_offer, offer.provider, offer.id)
    visitor.outcome("Extend: not done. The provider does not offer that much more time")

    visitor.press("Close lease")
    with visitor.holding("**/close", lambda: visitor.confirm("Close lease")):
        page.go_back()
        visitor.is_on("Account")
        visitor.outcome("Close lease: under way")
    visitor.outcome(f"Lease {lease.id} has ended.")
    expect(page.get_by_text("under way")).to_have_count(0)


def test_a_player_keeps_its_values_when_it_is_renamed_moved_or_joined(scene, visitor):
    page, players = visitor.page, visitor.page.get_by_label("Players")

    def holds(values):
        for group, value in values.items():
            expect(page.get_by_label(group, exact=True)).to_have_value(value)

    visitor.arrive(scene.url, "games", "Game calculator")
    visitor.press("A shared cluster's cost")
    players.press("End")
    for _ in "large":
        page.keyboard.press("Backspace")
    page.keyboard.type("smaller")  # On the way, it has no name, and then the first player's.
    holds({"small": "6", "smaller": "24", "small + medium": "12", "small + medium + smaller": "24"})
    players.fill("medium, smaller, small")
    holds({"small": "6", "medium": "12", "medium + small": "12"})
    players.fill("new, medium, smaller, small")
    holds({"new": "0", "medium": "12", "smaller": "24", "medium + small": "12"})


def test_renting_says_what_is_wrong_by_its_field_in_plain_words(scene, harness, visitor):
    machine = harness.machine(1, "A10")
    offer = harness.offer(machine, max_duration_s=24 * HOUR)
    visitor.sign_in(scene.url, key=key_for(harness, harness.account()))

    def try_with(button, values):
        visitor.fill(values)
        visitor.press(button)

    with visitor.living_at(harness.now):
        visitor.open("orders/new", "Place an order")
        order = {"GPU models": "A10", "Highest price": "1", "SSH public key": SSH_KEY}
        try_with("Place order", order | {"Hours": "99999", "image": "Ubuntu 22.04", "region": "EU west"})
        visitor.is_told_by("Hours", "Give at most 8784 hours (366 d).")
        visitor.is_told_by("image", "such as ubuntu:22.04")
        visitor.is_told_by("region", "Start with a letter")
        try_with("Place order", {"Hours": "1", "image": "", "region": "", "GPU models": "H900"})
        visitor.is_told_by("GPU models", "H900")
        expect(visitor.page.locator("small.fault")).to_have_count(1)

        visitor.open(f"offers/{offer.id}", f"Offer {offer.id}")
        try_with("Rent", {"Hours": "99999", "SSH public key": "ssh-rsa nonsense"})
        visitor.is_told_by("Hours", "Give at most 24 hours (1 d)")
        try_with("Rent", {"Hours": "3"})
        visitor.is_told_by("SSH public key", "not one SSH public key")

        duty = wire.AddDuty(harness.now + 2 * HOUR, harness.now + 3 * HOUR)
        visitor.fill({"SSH public key": SSH_KEY})
        with visitor.holding("**/take", lambda: visitor.press("Rent")):
            harness.do(trading.add_duty, machine.provider, machine.id, duty)
        visitor.is_told_by("Hours", "is free for only 1 h 56 min")
        expect(visitor.fact("Free until")).to_be_visible()
        visitor.press("Rent")
        visitor.is_told_by("Hours", "Give at most 1.933 hours (1 h 56 min). The machine is needed elsewhere")
        try_with("Rent", {"Hours": "1.933"})
        expect(visitor.fact("Length")).to_contain_text("1 h 55 min 59 s")


def test_a_refusal_gives_its_times_in_the_readers_zone(scene, harness, visitor):
    machine = harness.machine(1, "L4")
    lease = harness.open(harness.offer(machine), duration_s=48 * HOUR)
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.press("Keep time free")
    visitor.fill({"From": "2027-01-16T10:00", "To": "2027-01-16T09:00"})
    visitor.confirm("Keep time free")
    visitor.is_told_by("To", "The end must come after the start.")
    visitor.fill({"To": "2027-01-16T11:00"})
    visitor.confirm("Keep time free")
    there = datetime.fromtimestamp(lease.ends_at + harness.terms.turnaround_s, ZoneInfo(ZONE))
    visitor.is_told(re.compile(f"has this machine until (17 Jan 2027, )?{there:%H:%M:%S}\\. "))
    harness.close(lease)


def test_a_buyer_knows_before_accepting_a_bid_that_its_lease_cannot_be_extended(scene, harness, visitor):
    order, machine = harness.order(classes=["V100-32GB"]), harness.machine(1, "V100-32GB")
    harness.bid(order, machine, 12_345)
    visitor.sign_in(scene.url, key=key_for(harness, order.buyer))
    visitor.open(f"orders/{order.id}", f"Order {order.id}")
    expect(visitor.row("1.2345 TOK")).to_contain_text("cannot be extended")
    visitor.press("Accept")
    expect(visitor.page.locator("dialog")).to_contain_text("This lease cannot be extended")
    visitor.confirm("Accept")
    expect(visitor.fact("Put in escrow")).to_be_visible()
    harness.settle_down()
    expect(visitor.fact("Length")).to_contain_text("It cannot be extended. The provider offers no more time")
    expect(visitor.page.get_by_role("button", name="Extend")).to_have_count(0)
    harness.offer(machine, 12_345, max_duration_s=3 * HOUR)
    visitor.press("Extend")
    visitor.fill({"More hours": "2.5"})
    visitor.confirm("Extend")
    visitor.is_told_by("More hours", "Give at most 2 hours.")


def test_a_fault_goes_when_its_own_field_is_changed(scene, harness, visitor):
    visitor.sign_in(scene.url, key=key_for(harness, harness.account()))
    visitor.open("orders/new", "Place an order")
    visitor.fill({"GPU models": "A10", "Highest price": "9" * 80, "SSH public key": SSH_KEY, "image": "A b"})
    visitor.press("Place order")
    visitor.is_told_by("image", "such as ubuntu:22.04")
    visitor.fill({"image": "ubuntu"})
    expect(visitor.page.locator("small.fault")).to_have_text(["That is more TOK than there can be."])
    expect(visitor.page.locator("[aria-invalid]")).to_have_attribute("name", "price")


def test_a_bad_game_is_refused_by_its_field_and_a_lost_solve_is_no_change(scene, visitor):
    page = visitor.page
    visitor.arrive(scene.url, "games", "Game calculator")
    visitor.fill({"provider B + buyer": "1/0"})
    visitor.press("Solve")
    visitor.is_told_by("provider B + buyer", re.compile("^'1/0' is not a number"))
    visitor.press("JSON")
    page.route("**/games/analyze", lambda route: route.abort())
    visitor.press("Solve")
    expect(page.locator("main [role=alert]")).to_have_text("The market does not answer.")
    visitor.fill({"Game": "{"})
    visitor.press("Solve")
    visitor.is_told_by("Game", "This is not JSON")


def test_a_sale_with_no_quote_says_why(scene, harness, visitor):
    page, machine = visitor.page, harness.machine(1, "T4")
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.press("Publish an offer")
    visitor.fill({"Longest lease": "99999", "Price": "1"})
    expect(page.locator("output")).to_have_text("Fill in the form to see what this can cost you.")
    page.route("**/stake-quotes", lambda route: route.abort())
    visitor.fill({"Longest lease": "1"})
    expect(page.locator("output")).to_have_text("The market has not said what this can cost you.")


def test_time_kept_free_in_the_past_is_refused_by_its_field(scene, harness, visitor):
    machine = harness.machine(1, "T4")
    visitor.sign_in(scene.url, key=key_for(harness, machine.provider))
    visitor.open(f"machines/{machine.id}", machine.name)
    visitor.press("Keep time free")
    visitor.fill({"From": "2020-01-16T10:00", "To": "2020-01-16T11:00"})
    visitor.confirm("Keep time free")
    visitor.is_told_by("To", "in the future")


def test_a_number_too_long_for_an_id_names_no_page(scene, visitor):
    visitor.arrive(scene.url, f"offers/{2**53}", "No such page")
