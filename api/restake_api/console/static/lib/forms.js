// Forms and dialogs. A refusal is shown beside the button, and what was typed stays.

import { market } from "./api.js";
import { h } from "./dom.js";
import { refresh } from "./live.js";
import { button, row } from "./widgets.js";

let fieldsMade = 0;

function labelled(label, control, hint) {
  control.id = `field-${++fieldsMade}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, hint);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
}

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export const input = (label, name, { hint, ...attributes } = {}) =>
  labelled(label, h("input", { name, ...VERBATIM, ...attributes }), hint);

export const number = (label, name, attributes) => input(label, name, { type: "number", ...attributes });

export const hours = (label, name, attributes) =>
  number(label, name, { min: 0.001, step: "any", required: true, ...attributes });

export const priceField = (label, attributes) =>
  input(`${label}, in ${market.terms.asset.symbol} per GPU-hour`, "price", { required: true, ...attributes });

export const amountField = (attributes) =>
  input(`Amount, in ${market.terms.asset.symbol}`, "amount", { required: true, ...attributes });

export const textarea = (label, name, { hint, value, ...attributes } = {}) =>
  labelled(label, h("textarea", { name, rows: 3, ...VERBATIM, ...attributes }, value), hint);

/** `options` are [value, text] pairs. */
export function select(label, name, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return labelled(label, h("select", { name }, items));
}

export const checkbox = (label, name, attributes) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, ...attributes }), label);

export const fields = (...items) => h("div", { class: "fields" }, items);

export const valuesOf = (element) => Object.fromEntries(new FormData(element));

/** `act` gets the values by name, and runs once at a time. */
export function form(content, label, act, ...otherButtons) {
  const fault = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: "primary" }, label);
  const element = h("form", { class: "stack", onsubmit }, content, fault, row(submit, otherButtons));

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true"; // Not `disabled`, which would take the keyboard's focus away.
    fault.textContent = "";
    try {
      await act(valuesOf(element));
    } catch (error) {
      fault.textContent = error.message;
    } finally {
      submit.ariaDisabled = null;
    }
  }
  return element;
}

function showDialog(title, contentFor) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  dialog.append(
    h(
      "div",
      { class: "stack" },
      h("h2", title),
      contentFor(() => dialog.close()),
    ),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
  // With nothing to type, a second press of Enter must not confirm.
  if (!dialog.querySelector("input, select")) dialog.querySelector("[type=button]").focus();
}

export const tell = (title, ...content) =>
  showDialog(title, (close) => [content, row(button("Done", close))]);

/** A button that asks before it acts. `content` makes the dialog's text and fields. */
export function action(label, { title = label, content, act, kind }) {
  function contentFor(close) {
    async function actAndClose(values) {
      await act(values);
      close();
      refresh();
    }
    return form(content(), label, actAndClose, button("Back", close));
  }
  return button(label, () => showDialog(title, contentFor), kind);
}
