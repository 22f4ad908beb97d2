// Forms and dialogs. A fault is shown by its field, or else by the button, and what was typed stays.

import { download, h } from "./dom.js";
import { localised } from "./format.js";
import { refresh } from "./live.js";
import { focusOutcomes, reported } from "./outcomes.js";
import { button, row } from "./widgets.js";

// The field that each of the market's refusals is about.
const BLAMED = {
  amount: ["bad_amount", "insufficient_funds", "refund_too_large", "reversal_too_large"],
  account: ["bad_address", "unknown_account"],
  classes: ["unknown_gpu_class", "too_many_classes"],
  gpus: ["too_few", "minimum_count"],
  hours: ["calendar", "too_long", "not_on_sale"],
  price: ["bad_price", "too_dear"],
  q: ["bad_query", "unknown_field"],
  ssh_key: ["bad_ssh_key"],
  to: ["bad_duty"],
};

export const valuesOf = (element) => Object.fromEntries(new FormData(element));

function faultIn(control) {
  const text = control.value.trim();
  if (control.validationMessage) return control.validationMessage;
  if (!text) return control.required && "Spaces alone will not do.";
  return control.check?.(text);
}

export const faultyIn = (element) => [...element.querySelectorAll("input, textarea")].filter(faultIn);

function excuse(control) {
  control.ariaInvalid = null;
  document.getElementById(`${control.id}-fault`)?.remove();
}

function blame(control, fault) {
  control.ariaInvalid = "true";
  control.parentNode.append(h("small", { id: `${control.id}-fault`, class: "fault", role: "alert" }, fault));
}

/** An error may name its own `field`. */
export function showRefusal(element, { code, message, field }) {
  const control = element.elements[field ?? Object.keys(BLAMED).find((name) => BLAMED[name].includes(code))];
  if (control) blame(control, localised(message));
  else element.querySelector(":scope > [role=alert]").textContent = localised(message);
}

/** `act` gets the values by name and the form, and runs once at a time. */
export function form(content, label, act, ...otherButtons) {
  const refusal = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: "primary" }, label);
  const element = h(
    "form",
    { class: "stack", novalidate: true, onsubmit },
    content,
    refusal,
    row(submit, otherButtons),
  );
  element.addEventListener("input", ({ target }) => excuse(target)); // Its fault was about the old text.

  /** Show each field's fault in place of the last, and say whether there is none. */
  function isSound() {
    refusal.textContent = "";
    element.querySelectorAll("small.fault").forEach((fault) => fault.remove());
    for (const control of element.elements) control.ariaInvalid = null;
    const faulty = faultyIn(element);
    for (const control of faulty) blame(control, faultIn(control));
    faulty[0]?.focus();
    return !faulty.length;
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled || !isSound()) return;
    submit.ariaDisabled = "true"; // Not `disabled`, which would take the keyboard's focus away.
    try {
      await act(valuesOf(element), element);
    } catch (error) {
      showRefusal(element, error);
    } finally {
      submit.ariaDisabled = null;
      refresh();
    }
  }
  return element;
}

/** A button that asks before it acts. `content` makes the dialog's text and fields, and the rest is `reported`'s. */
export function action(label, { title = label, content, kind, ...change }) {
  function ask() {
    const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
    async function actAndClose(values, element) {
      await reported({ title, ...change })(values, element);
      if (!dialog.checkVisibility()) return; // The reader has moved on.
      dialog.close();
      focusOutcomes(); // Back on its button, a second press of Enter would open the dialog again.
    }
    const back = button("Back", () => dialog.close());
    dialog.append(h("div", { class: "stack" }, h("h2", title), form(content(), label, actAndClose, back)));
    document.querySelector("main").append(dialog);
    dialog.showModal();
    // With nothing to type, a second press of Enter must not confirm.
    if (!dialog.querySelector("input, select, textarea")) back.focus();
  }
  return button(label, ask, kind);
}

/** A button that saves a file, which `fetchFile` may be slow to get. */
export function saveButton(label, name, fetchFile) {
  const save = reported({
    title: label,
    act: async () => download(name, await fetchFile()),
    done: () => `Saved ${name}.`,
  });
  return button(label, () => save());
}
