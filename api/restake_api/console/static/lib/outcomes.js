// What came of a change. It stands above the page, so that it outlasts the dialog or the page that asked.

import { session } from "./api.js";
import { h } from "./dom.js";
import { localised } from "./format.js";
import { button, link } from "./widgets.js";

const region = document.querySelector("#outcomes");

const clear = (selector) => region.querySelectorAll(selector).forEach((line) => line.remove());

export const focusOutcomes = () => region.focus({ preventScroll: true });

/** Good news goes at the next change or page. Anything else waits to be dismissed, or for another account. */
export function announce(content, tone) {
  const dismiss = tone !== "busy" && button("Dismiss", () => line.remove());
  const role = tone === "bad" && "alert";
  const line = h("div", { class: `notice ${tone}`, role }, h("div", content), dismiss);
  region.append(line);
  return line;
}

/**
 * Give a form's `act` an outcome, which `done` words from its result and the form's values.
 * One that `stays` must be dismissed. A refusal is left to the form for as long as that is there to show it.
 */
export const reported =
  ({ title, act, done, stays }) =>
  async (values, form) => {
    clear(".good");
    const [{ account }, waiting] = [
      session,
      announce(`${title}: under way. It cannot be called back.`, "busy"),
    ];
    const tell = (content, tone) => [account, undefined].includes(session.account) && announce(content, tone);
    try {
      const news = done(await act(values), values);
      if (news) tell(news, stays ? "plain" : "good");
    } catch (error) {
      if (form?.checkVisibility()) throw error;
      const why = error.code === "bad_token" ? "Your sign-in had ended." : localised(error.message);
      tell(`${title}: ${error.status ? "not done. " : ""}${why}`, "bad");
    } finally {
      waiting.remove();
    }
  };

addEventListener("hashchange", () => clear(".good"));
addEventListener("restake:session", () => {
  clear(".notice");
  if (session.ended) announce([session.ended, " ", link("account", "Sign in")], "bad");
});
