// A cooperative game's checks in words, for an epoch and for the calculator.

import { h } from "../lib/dom.js";
import { aside, badge, joined, table } from "../lib/widgets.js";

const MEMBERS_SHOWN = 12;

// Each check's name, what it means when it holds, and what its witnesses show when it fails.
const wording = (isCost) => ({
  superadditive: [
    isCost ? "Subadditive" : "Superadditive",
    "Two separate groups never lose by joining.",
    (groups) => [groups, " do better apart than joined."],
  ],
  convex: [
    isCost ? "Concave" : "Convex",
    `A player ${isCost ? "costs a larger group no more than" : "adds at least as much to a larger group as to"} a smaller one.`,
    (groups) => [groups, ` ${isCost ? "cost less" : "are worth more"} than their union and their overlap.`],
  ],
  cohesive: [
    "Cohesive",
    "No way of splitting up beats staying all together.",
    (groups) => [groups, " do better separately than all together."],
  ],
  core: [
    "Split in the core",
    "No group would do better by leaving.",
    (groups) => [groups, " would do better by leaving."],
  ],
});

/** `nameOf` shows a player. */
export function verdicts(checks, { isCost = false, nameOf = (name) => h("bdi", name) } = {}) {
  const texts = wording(isCost);
  const group = (members) => {
    const others = members.length > MEMBERS_SHOWN && ` and ${members.length - MEMBERS_SHOWN} more`;
    return ["{", joined(members.slice(0, MEMBERS_SHOWN).map(nameOf), ", "), others, "}"];
  };
  function meaning([name, { holds, witness, method }]) {
    const [, ifHolds, ifFails] = texts[name] ?? [];
    const groups = joined((witness ?? []).map(group), " and ");
    const sentence =
      holds === null ? "The method could not decide." : holds ? ifHolds : (ifFails?.(groups) ?? groups);
    return [sentence, aside(`Method: ${method}`)];
  }
  return table(Object.entries(checks), {
    Check: ([name]) => texts[name]?.[0] ?? name,
    Holds: ([, { holds }]) =>
      holds === null ? badge("undecided") : holds ? badge("yes", "good") : badge("no", "doubt"),
    Meaning: meaning,
  });
}
