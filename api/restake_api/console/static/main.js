// Shows the page that the address names. A page is an async function from { id, query } to its elements.

import { loadMarket, market, session } from "./lib/api.js";
import { h } from "./lib/dom.js";
import { shortAddress } from "./lib/format.js";
import { stopUpdates } from "./lib/live.js";
import { heading, link, notice } from "./lib/widgets.js";

const PUBLIC = false;
const SIGNED_IN = true;
const ROUTES = [
  [/^(?:offers)?$/, "offers", PUBLIC],
  [/^offers\/(\d+)$/, "offer", PUBLIC],
  [/^orders$/, "orders", PUBLIC],
  [/^orders\/new$/, "new-order", SIGNED_IN],
  [/^orders\/(\d+)$/, "order", SIGNED_IN],
  [/^leases$/, "leases", SIGNED_IN],
  [/^leases\/(\d+)$/, "lease", SIGNED_IN],
  [/^machines$/, "machines", SIGNED_IN],
  [/^machines\/(\d+)$/, "machine", SIGNED_IN],
  [/^earnings$/, "earnings", SIGNED_IN],
  [/^providers\/(0x[0-9a-fA-F]{40})$/, "provider", PUBLIC],
  [/^epochs$/, "epochs", PUBLIC],
  [/^epochs\/(\d+)$/, "epoch", PUBLIC],
  [/^games$/, "games", PUBLIC],
  [/^operator$/, "operator", PUBLIC],
  [/^reference(?:\/([\w.]+))?$/, "reference", PUBLIC],
  [/^account$/, "account", SIGNED_IN],
];

const main = document.querySelector("main");
let visits = 0;

async function contentOf(path, query) {
  await loadMarket().catch((error) => {
    if (!market.terms) throw error; // Otherwise the page says what it lacks, and the operator's says why.
  });
  const route = ROUTES.find(([pattern]) => pattern.test(path));
  if (!route) return [heading("No such page"), h("p", link("offers", "See the offers"))];
  const [pattern, name, needsAccount] = route;
  const page = await import(`./pages/${needsAccount && !session.account ? "sign-in" : name}.js`);
  return page.default({ id: path.match(pattern)[1], query: new URLSearchParams(query) });
}

function showFrame(path) {
  const section = `#/${path.split("/")[0] || "offers"}`;
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.hash === section ? "page" : null;
  document.querySelector("#account").textContent = session.account
    ? shortAddress(session.account)
    : "Sign in";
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
  main.ariaBusy = "true";
  const content = await contentOf(path, query).catch((error) => [
    heading("This page cannot be shown"),
    notice(error.message, "bad"),
  ]);
  if (visit !== visits) return;
  showFrame(path);
  main.replaceChildren(...h("div", content).childNodes);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · restake`;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("hashchange", show);
addEventListener("restake:redraw", show);
show();
