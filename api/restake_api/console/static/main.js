// Shows the page that the address names. A page is an async function from { id, query } to its elements.

import { showExactly } from "./lib/amounts.js";
import { isPassing, loadMarket, market, session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { shortAddress } from "./lib/format.js";
import { repeat, stopUpdates } from "./lib/live.js";
import { heading, link, notice } from "./lib/widgets.js";
import signInPage from "./pages/sign-in.js"; // Loaded now, since signing out must work with the market down.
import { signOut } from "./parts/sign-in.js";

const PUBLIC = false;
const SIGNED_IN = true;
const ROUTES = [
  [/^(?:offers)?$/, "offers", PUBLIC],
  [/^offers\/(\d{1,15})$/, "offer", PUBLIC],
  [/^prices$/, "prices", PUBLIC],
  [/^orders$/, "orders", PUBLIC],
  [/^orders\/new$/, "new-order", SIGNED_IN],
  [/^orders\/(\d{1,15})$/, "order", SIGNED_IN],
  [/^jobs$/, "jobs", SIGNED_IN],
  [/^jobs\/(\d{1,15})$/, "job", SIGNED_IN],
  [/^leases$/, "leases", SIGNED_IN],
  [/^leases\/(\d{1,15})$/, "lease", SIGNED_IN],
  [/^machines$/, "machines", SIGNED_IN],
  [/^machines\/(\d{1,15})$/, "machine", SIGNED_IN],
  [/^earnings$/, "earnings", SIGNED_IN],
  [/^providers\/(0x[0-9a-fA-F]{40})$/, "provider", PUBLIC],
  [/^epochs$/, "epochs", PUBLIC],
  [/^epochs\/(\d{1,15})$/, "epoch", PUBLIC],
  [/^games$/, "games", PUBLIC],
  [/^operator$/, "operator", PUBLIC],
  [/^operator\/(complaints|leases|jobs|machines|transfers|journal)$/, "support", SIGNED_IN],
  [/^operator\/complaints\/(\d{1,15})$/, "complaint", SIGNED_IN],
  [/^operator\/accounts\/(0x[0-9a-fA-F]{40})$/, "customer", SIGNED_IN],
  [/^reference(?:\/([\w.]+))?$/, "reference", PUBLIC],
  [/^account$/, "account", SIGNED_IN],
];

const main = document.querySelector("main");
let visits = 0;
let failedImports = 0;

async function contentOf(path, query) {
  await loadMarket().catch((error) => {
    if (!market.terms) throw error; // Otherwise the page says what it lacks, and the operator's says why.
  });
  const route = ROUTES.find(([pattern]) => pattern.test(path));
  if (!route) return [heading("No such page"), h("p", link("offers", "See the offers"))];
  const [pattern, name, needsAccount] = route;
  if (needsAccount && !session.account) return signInPage();
  const page = await codeOf(name);
  return page.default({ id: path.match(pattern)[1], query: new URLSearchParams(query) });
}

async function codeOf(name) {
  try {
    // A browser never tries the address of a failed import again.
    return await import(`./pages/${name}.js${failedImports ? `?${failedImports}` : ""}`);
  } catch (cause) {
    failedImports++;
    throw new Error("The market does not answer. If this stays once it is back, reload the page.", { cause });
  }
}

const failedPage = (path, error) => [
  heading("This page cannot be shown", null, path === "account" && session.account && signOut()),
  notice(error.message, "bad"),
];

function showFrame(path) {
  const section = `#/${path.split("/")[0] || "offers"}`;
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash === section ? "page" : null;
  document.querySelector("#account").textContent = session.account
    ? shortAddress(session.account)
    : "Sign in";
}

function showBanners() {
  const banners = [
    market.terms?.dev && "Development market: its money is play money, and CPUs may pass for GPUs.",
    market.paused_reason && `New leases are paused: ${market.paused_reason}`,
  ];
  document.querySelector("#banners").replaceChildren(...banners.filter(Boolean).map((text) => h("p", text)));
}

async function show() {
  const visit = ++visits;
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  stopUpdates();
  showFrame(path);
  main.ariaBusy = "true";
  let isWorthRetrying = false;
  // This starts before the page loads, so that a change that ends meanwhile reaches the banners.
  const update = () => (isWorthRetrying && visit === visits ? show() : showBanners());
  repeat(() => loadMarket().then(update, () => {})); // The page itself says when it is out of date.
  const content = await contentOf(path, query).catch((error) => {
    isWorthRetrying = isPassing(error);
    return failedPage(path, error);
  });
  if (visit !== visits) return;
  showBanners();
  main.replaceChildren(...h("div", content).childNodes);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · restake`;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
addEventListener("restake:session", () => {
  main.replaceChildren(); // The last account's page must not wait there for the next to load.
  show();
});
document.querySelector("#exact").onchange = ({ target }) => showExactly(target.checked);
show();
