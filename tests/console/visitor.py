"""A person at a real browser. The wallet extension is a stand-in, and its signatures are real."""

import json
import re
import time
from contextlib import contextmanager

from eth_account.messages import encode_defunct, encode_typed_data
from eth_utils import to_checksum_address
from playwright.sync_api import expect

from restake.evm import Call
from tests.console.scene import ZONE
from tests.live import PATIENCE_S

DESKTOP = {"width": 960, "height": 500}

_EXTENSION = """announces => {
  const provider = {
    async request(call) {
      const { result, error } = await askWallet(call);
      if (error) throw error;
      return result;
    },
  };
  const detail = { info: { uuid: "1", name: "Test Wallet" }, provider };
  const announce = () => dispatchEvent(new CustomEvent("eip6963:announceProvider", { detail }));
  if (announces) addEventListener("eip6963:requestProvider", announce);
  else window.ethereum = provider;
}"""
_STOP = """async () => (await import("./console/lib/live.js")).stopUpdates()"""
_SKIP_POLLS = """() => {
  const real = (window.realSetTimeout = setTimeout);
  window.setTimeout = (run, ms) => (ms >= 10_000 ? 0 : real(run, ms));
}"""
_FORGET = """async () => {
  (await import("./console/lib/api.js")).setSession({});
  if (document.querySelector("#exact").checked) document.querySelector("#exact").click();
  delete window.ethereum;
}"""


class Wallet:
    """As strict as the usual extensions: it signs and sends only on the chain that it is on.

    It knows only its first chain until it is asked to add another. It `declines` all, or the methods listed.
    """

    def __init__(self, account, chain=None):
        self.account, self.chain, self.chain_id, self.declines = account, chain, 1, False
        self.typed, self.added = [], {}

    def answer(self, call):
        if self.declines is True or call["method"] in (self.declines or ()):
            return {"error": {"code": 4001, "message": "User rejected the request."}}
        match call["method"], *call["params"]:
            case ("eth_requestAccounts",):
                return {"result": [self.account.address.lower()]}
            case ("eth_chainId",):
                return {"result": hex(self.chain_id)}
            case "wallet_addEthereumChain", {"rpcUrls": [_], "nativeCurrency": _} as asked:
                self.added[asked["chainId"]] = asked
                return {"result": None}
            case "wallet_switchEthereumChain", {"chainId": chain_id} if chain_id not in self.added:
                return {"error": {"code": 4902, "message": f'Unrecognized chain ID "{chain_id}".'}}
            case "eth_sendTransaction", sent if int(sent["chainId"], 16) == self.chain_id:
                call = Call(
                    to_checksum_address(sent["to"]), bytes.fromhex(sent["data"][2:]), int(sent["value"], 16)
                )
                return {"result": self.chain.node.transact(self.account, call).transaction}
            case ("eth_call" | "eth_getBalance" | "eth_getTransactionReceipt") as method, *parameters:
                return {"result": self.chain.rpc(method, *parameters)}
            case "wallet_switchEthereumChain", {"chainId": chain_id}:
                self.chain_id = int(chain_id, 16)
                return {"result": None}
            case "personal_sign", message, _:
                return self._signed(encode_defunct(hexstr=message))
            case "eth_signTypedData_v4", _, text if json.loads(text)["domain"]["chainId"] == self.chain_id:
                self.typed.append(json.loads(text)["message"])
                return self._signed(encode_typed_data(full_message=json.loads(text)))
        return {"error": {"code": -32602, "message": f"Cannot {call['method']}."}}

    def _signed(self, message):
        return {"result": self.account.sign_message(message).signature.to_0x_hex()}


class Visitor:
    def __init__(self, browser):
        self.url, self.wallet, self.faults, self.requests = None, None, [], []
        self.page = page = browser.new_page(viewport=DESKTOP, locale="en-GB", timezone_id=ZONE)
        page.set_default_timeout(1000 * PATIENCE_S)
        expect.set_options(timeout=1000 * PATIENCE_S)
        page.expose_function("askWallet", lambda call: self.wallet.answer(call))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._heard)
        page.on("request", self._sent)

    def _heard(self, message):
        # The API's refusals are logged too. What breaks the Content-Security-Policy is a fault.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _sent(self, request):
        self.requests.append(request)
        if not request.url.startswith(f"{self.url}/") or "rsk_" in request.url:
            self.faults.append(f"A request for {request.url}")

    def forget(self):
        """Make way for the next test. Loading the page again would cost more than most tests do."""
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.set_viewport_size(DESKTOP)
        self.open("nowhere", "No such page")
        self.page.evaluate(_FORGET)
        self.is_on("No such page")
        self.page.evaluate(_STOP)  # The next test may have another market.
        self.faults, self.requests = [], []

    def arrive(self, url, path, title):
        self.url = url
        self.open(path, title)

    def open(self, path, title):
        self.page.goto(f"{self.url}/#/{path}")
        self.is_on(title)

    def is_on(self, title):
        expect(self.page.locator("main:not([aria-busy]) h1")).to_have_text(title)

    def install_wallet(self, account, chain=None, *, announces=False):
        self.wallet = Wallet(account, chain)
        self.page.evaluate(_EXTENSION, announces)
        return self.wallet

    @contextmanager
    def living_at(self, now):
        """Stop the page's calendar clock at this time. Its timers run on."""
        self.page.evaluate("now => { Date.now = () => now }", 1000 * now)
        try:
            yield
        finally:
            self.page.evaluate("() => { Date.now = () => +new Date() }")

    @contextmanager
    def without_polls(self):
        """Pages that are opened meanwhile never reach their ten-second poll."""
        self.page.evaluate(_SKIP_POLLS)
        try:
            yield
        finally:
            self.page.evaluate("() => { window.setTimeout = realSetTimeout }")

    def comes_back(self):
        """Return to the tab, which updates the page without the wait for its next poll."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def wait_until(self, holds):
        """The browser's events are handled meanwhile."""
        give_up_at = time.monotonic() + PATIENCE_S
        while not holds():
            assert time.monotonic() < give_up_at, "It never happened"
            self.page.wait_for_timeout(20)

    @contextmanager
    def holding(self, pattern, start):
        """Keep back the request that `start` causes, until the block ends."""
        held = []
        self.page.route(pattern, lambda route: held.append(route))
        start()
        self.wait_until(lambda: held)
        yield
        held[0].continue_()
        self.page.unroute(pattern)

    def sign_in(self, url, *, key=None, account=None):
        if account:
            self.arrive(url, "nowhere", "No such page")
            self.install_wallet(account)
        self.arrive(url, "account", "Sign in")
        if account:
            self.press("Sign in with your wallet")
        else:
            self.fill({"API key": key})
            self.press("Sign in")
        self.is_on("Account")

    def fill(self, values):
        for label, value in values.items():
            self.page.locator(f'label:has-text("{label}") + :is(input, textarea)').first.fill(value)

    def press(self, label, within=None):
        """By the keyboard, as every button must allow."""
        (within or self.page).locator(f'button:text-is("{label}")').press("Enter")

    def confirm(self, label):
        self.press(label, self.page.locator("dialog"))

    def follow(self, label):
        self.page.locator("main").get_by_role("link", name=label, exact=True).first.click()

    def do(self, label, values=None, within=None):
        """Open an action's dialog, fill it in and confirm."""
        dialog = self.page.locator(f'dialog:has(button:text-is("{label}"))')
        self.press(label, within)
        self.fill(values or {})
        self.press(label, dialog)
        expect(dialog).to_have_count(0)

    def part(self, title):
        return self.page.locator(f'section[aria-label="{title}"]')

    def row(self, text, within=None):
        return (within or self.page).locator("tbody tr", has_text=text)

    def fact(self, name, within=None):
        return (within or self.page).locator(f'dt:text-is("{name}") + dd').first

    def is_told(self, text):
        expect(self.page.locator("[role=alert]", has_text=text)).to_be_visible()

    def is_told_by(self, label, text):
        """The fault stands by this field, and a screen reader finds it there."""
        field = self.page.locator(f'.field:has(label:has-text("{label}"))').first
        expect(field.get_by_role("alert")).to_contain_text(text)
        expect(field.locator("[aria-invalid]")).to_have_attribute(
            "aria-describedby", re.compile(field.get_by_role("alert").get_attribute("id"))
        )

    def outcome(self, text):
        line = self.page.locator("#outcomes .notice", has_text=text)
        expect(line).to_be_visible()
        return line
