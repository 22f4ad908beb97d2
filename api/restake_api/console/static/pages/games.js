import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { namesIn } from "../lib/format.js";
import { checkbox, fields, form, input, textarea } from "../lib/forms.js";
import { button, card, code, heading, muted, notice, row } from "../lib/widgets.js";
import { explained } from "../parts/game-result.js";

const MOST_TYPED = 5;
// Values are by size of group: each player alone, then each pair, and so on.
const EXAMPLES = {
  "Two providers, one buyer": { players: "provider A, provider B, buyer", values: [0, 0, 0, 0, 6, 6, 6] },
  "Majority vote": { players: "A, B, C", values: [0, 0, 0, 1, 1, 1, 1] },
  "A shared cluster's cost": {
    players: "small, medium, large",
    values: [6, 12, 24, 12, 24, 24, 24],
    isCost: true,
  },
};
const JSON_EXAMPLE = '{"weights": {"A": 4, "B": 3, "C": 2, "D": 1}, "quota": 6}';

/** Every group of players, smallest first. */
function groupsOf(players) {
  const withFirst = ([first, ...rest]) => {
    if (first === undefined) return [[]];
    const others = withFirst(rest);
    return [...others.map((group) => [first, ...group]), ...others];
  };
  return withFirst(players)
    .filter((group) => group.length)
    .sort((one, other) => one.length - other.length);
}

function typedGame({ players, values, isCost }, solve) {
  const typed = new Map(groupsOf(namesIn(players)).map((group, i) => [String(group), values[i]]));
  const grid = h("div");

  function showGroups(text) {
    const names = namesIn(text);
    const field = (group, i) => {
      const oninput = ({ target }) => typed.set(String(group), target.value);
      return input(group.join(" + "), `value${i}`, {
        required: true,
        value: typed.get(String(group)) ?? 0,
        oninput,
      });
    };
    const tooMany = notice(`For more than ${MOST_TYPED} players, give the game as JSON.`, "doubt");
    grid.replaceChildren(names.length > MOST_TYPED ? tooMany : fields(groupsOf(names).map(field)));
  }

  function submit(given) {
    const names = namesIn(given.players);
    if (names.length > MOST_TYPED) throw new Error("There are too many players to type their groups.");
    const amounts = groupsOf(names).map((_, i) => given[`value${i}`]);
    return solve(
      JSON.stringify({
        players: names,
        values: amounts,
        order: "size",
        kind: given.cost ? "cost" : "profit",
      }),
    );
  }

  showGroups(players);
  const oninput = ({ target }) => showGroups(target.value);
  const content = [
    input("Players", "players", {
      value: players,
      required: true,
      oninput,
      hint: "Names, with commas between.",
    }),
    h("p", "What would each group earn, or pay, by itself? ", muted("Fractions such as 1/3 are fine.")),
    grid,
    checkbox("These are costs to share", "cost", { checked: isCost }),
  ];
  return form(content, "Solve", submit);
}

function pastedGame(solve) {
  const hint = ["Any JSON that ", code("restake game"), " reads, of up to 10 players."];
  // Sent as it was typed, since parsing it here would round long numbers.
  return form(
    textarea("Game", "game", { value: JSON_EXAMPLE, required: true, rows: 8, hint }),
    "Solve",
    ({ game }) => solve(game),
  );
}

export default function () {
  const [editor, answer] = [h("div"), h("div", { class: "stack", "aria-live": "polite" })];

  async function solve(body) {
    const asking = editor.firstChild;
    answer.replaceChildren(muted("Solving…"));
    const solving = send("POST", "v1/games/analyze", { body }).then((response) => response.json());
    const result = await solving.finally(() => answer.replaceChildren());
    if (asking.isConnected) answer.replaceChildren(...explained(result));
  }
  function edit(gameForm) {
    editor.replaceChildren(gameForm);
    answer.replaceChildren();
  }
  editor.oninput = () => answer.replaceChildren();

  const examples = Object.entries(EXAMPLES).map(([name, game]) =>
    button(name, () => edit(typedGame(game, solve))),
  );
  edit(typedGame(Object.values(EXAMPLES)[0], solve));
  return [
    heading(
      "Game calculator",
      "How should a group share what it earns together, and would anyone rather leave?",
    ),
    card(
      "The game",
      row(
        muted("Start from"),
        examples,
        button("JSON", () => edit(pastedGame(solve))),
      ),
      editor,
    ),
    answer,
  ];
}
