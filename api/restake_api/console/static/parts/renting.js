// What the forms that take an offer and place an order have in common.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cost, money, secondsIn } from "../lib/format.js";
import { input, textarea, valuesOf } from "../lib/forms.js";
import { code, link } from "../lib/widgets.js";

const LAST_KEY = "restake.ssh_key.v1";

export const accessFields = () => [
  textarea("SSH public key", "ssh_key", {
    required: true,
    value: localStorage.getItem(LAST_KEY),
    hint: ["The line in a file such as ", code("~/.ssh/id_ed25519.pub"), "."],
  }),
  input("Container image", "image", { placeholder: "the provider's default" }),
];

/** Sends a request with `ssh_key` and `image`, and remembers a key that the market accepted. */
export async function withAccess(values, request) {
  const key = values.ssh_key.trim();
  if (/PRIVATE KEY|PuTTY-User-Key-File/.test(key)) {
    throw new Error("That is a private key, so it was not sent. Paste the public one, from the .pub file.");
  }
  const answer = await request({ ssh_key: key, image: values.image.trim() || null });
  localStorage.setItem(LAST_KEY, key);
  return answer;
}

/** Keeps a line above the form's button that says the most it can cost. `priceIn` reads the form's values. */
export async function showCost(form, priceIn) {
  const { available } = await get("account");
  const line = h("output", { class: "notice plain" });
  const funds = ["You have ", link("account", money(available)), "."];

  function update() {
    const values = valuesOf(form);
    try {
      const most = money(cost(priceIn(values), values.gpus, secondsIn(values.hours)));
      line.replaceChildren("At most ", h("strong", most), ". You pay for verified seconds only. ", ...funds);
    } catch {
      line.replaceChildren(...funds); // The form is still being typed, and sending it will say what is wrong.
    }
  }
  form.oninput = update;
  form.querySelector("[role=alert]").before(line);
  update();
  return form;
}
