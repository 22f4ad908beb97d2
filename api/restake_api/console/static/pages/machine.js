import { money } from "../lib/amounts.js";
import { get, list } from "../lib/api.js";
import { localised, now, when } from "../lib/format.js";
import { live, pager } from "../lib/live.js";
import {
  aside,
  badge,
  code,
  facts,
  heading,
  link,
  muted,
  notice,
  section,
  state,
  table,
} from "../lib/widgets.js";
import { calendar } from "../parts/calendar.js";
import { machineBadge } from "../parts/inventory.js";
import { proofColumns } from "../parts/proofs.js";
import { publish } from "../parts/selling.js";
import { attested, claims, gpuClass, provedFigures } from "../parts/supply.js";

const LEASES_READ = 1000;

function use({ lease_id, busy }) {
  if (lease_id) return link(`leases/${lease_id}`, `Lease ${lease_id}`);
  return busy ? badge("busy at home", "busy") : muted("idle");
}

const owed = ({ owed_price, owed_until }) =>
  owed_until > now() && [
    "owes a guarantee: sells for at most ",
    money(owed_price),
    ` until ${when(owed_until)}`,
  ];

const OFFLINE =
  "Its agent is not connected, so nothing is sold and its leases are suspended. Start the agent again.";

function notices({ online, leaving, removed_at }) {
  const wayBack = ["To sell it again, run ", code("restake provider join"), " and restart its agent."];
  if (removed_at) return notice([`It was removed from this market at ${when(removed_at)}. `, wayBack]);
  return [
    !online && notice(OFFLINE, "doubt"),
    leaving && notice(["It is leaving this market, so it only finishes its leases. ", wayBack]),
  ];
}

function deviceState({ occupant, state: name }, isOnline) {
  if (occupant) return state("quarantined");
  return state(name === "ready" && !isOnline ? "offline" : name);
}

const deviceColumns = ({ online }) => ({
  GPU: (device) => [gpuClass(device.gpu_class), aside(`reported as ${device.name}`)],
  UUID: (device) => code(device.uuid),
  State: (device) => [
    deviceState(device, online),
    device.occupant && aside(`until lease ${device.occupant} is torn down`),
    aside(owed(device)),
    aside(localised(device.failure)),
    device.retry_at && aside(`next try ${when(device.retry_at)}`),
  ],
  Use: use,
  "Last proved": (device) => [
    when(device.proved_at) ?? muted("never"),
    device.attested_at && [" ", attested()],
    aside(provedFigures(device)),
  ],
});

export default function ({ id }) {
  const { load: loadProofs, more } = pager(`machines/${id}/proofs`);
  const load = () =>
    Promise.all([
      get(`machines/${id}`),
      loadProofs(),
      list("leases", LEASES_READ, { role: "provider", live: true }),
    ]);

  function render([machine, proofs, leases]) {
    const running = leases.items.filter((lease) => lease.machine_id === machine.id && !lease.ended_at);
    return [
      heading(machine.name, machineBadge(machine), !machine.leaving && publish(machine)),
      notices(machine),
      facts({ Home: `${machine.home} ${machine.resource}`, "Your claims": claims(machine.claims) }),
      section("GPUs", table(machine.devices, deviceColumns(machine))),
      !machine.removed_at && section("Calendar", calendar(machine, running)),
      section(
        "Proofs",
        muted("Fill tests arithmetic, and sweep tests memory. The mark on each bar is the time allowed."),
        table(proofs.items, proofColumns(machine.devices), "None yet."),
        more(proofs),
      ),
    ];
  }
  return live(load, render);
}
