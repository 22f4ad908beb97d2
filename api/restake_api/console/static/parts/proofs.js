// A proof's times, each against its bound.

import { getFile } from "../lib/api.js";
import { download, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { action } from "../lib/forms.js";
import { aside, code, muted, state, strip } from "../lib/widgets.js";
import { estimate } from "./supply.js";

const BOUND_AT = 0.75;
const PURPOSES = {
  opening: "Opening proof",
  pulse: "Pulse",
  closing: "Closing proof",
  idle: "Idle proof",
  companion: "Companion proof",
  return: "Return proof",
};

export const proofName = ({ purpose, timed }) => (timed ? "Timed pulse" : (PURPOSES[purpose] ?? purpose));

function gauge(name, seconds, bound) {
  if (seconds === null || bound === null) return null;
  const times = `${name} ${seconds.toFixed(3)} of ${bound.toFixed(3)} s`;
  const bar = { to: (BOUND_AT * seconds) / bound, tone: seconds <= bound ? "good" : "bad" };
  const mark = { from: BOUND_AT, to: BOUND_AT + 0.01, tone: "mark" };
  return h("div", { class: "gauge" }, aside(times), strip([bar, mark], "thin"));
}

/** `deviceName` says which GPU gave the check, where that needs saying. */
export function checkDetails(check, deviceName) {
  return h(
    "div",
    { class: "check-details" },
    deviceName && aside(deviceName),
    gauge("Fill", check.fill_s, check.fill_bound_s),
    gauge("Sweep", check.sweep_s, check.sweep_bound_s),
    check.estimated && estimate(),
    !check.passed && h("p", { class: "fault" }, check.message),
  );
}

const transcript = ({ id }) =>
  action("Save transcript", {
    content: () =>
      h("p", "The evidence behind this failure, which ", code("restake gpu recheck"), " judges again."),
    act: async () => download(`check-${id}.proof`, await getFile(`checks/${id}/transcript`)),
    done: () => `Saved check-${id}.proof.`,
  });

export function proofColumns(devices) {
  const nameOf = (check) => devices.length > 1 && devices.find(({ id }) => id === check.device_id)?.uuid;
  const details = (check) => [checkDetails(check, nameOf(check)), !check.passed && transcript(check)];
  return {
    Proof: (proof) => [proofName(proof), muted(` #${proof.id}`), aside(when(proof.started_at))],
    Verdict: (proof) => state(proof.state),
    "Times against their bounds": (proof) => proof.checks.map(details),
  };
}
