// Amounts and times, as people read and type them. Money is BigInt throughout, and is never rounded.

import { market } from "./api.js";

export const HOUR_S = 3600;
const UNITS = [
  ["d", 24 * HOUR_S],
  ["h", HOUR_S],
  ["min", 60],
  ["s", 1],
];
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** A count of the smallest unit as an exact decimal. */
export function decimal(amount, { decimals } = market.terms.asset) {
  const units = BigInt(amount);
  const digits = String(units < 0n ? -units : units).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  const fraction = digits.slice(point).replace(/0+$/, "");
  return `${units < 0n ? "-" : ""}${digits.slice(0, point)}${fraction && "."}${fraction}`;
}

export const money = (amount, asset = market.terms.asset) => `${decimal(amount, asset)} ${asset.symbol}`;

export const moneyIfAny = (amount) => BigInt(amount ?? 0) > 0n && money(amount);

/** A typed decimal as the string of smallest units that the API takes. */
export function parseAmount(text, { symbol, decimals } = market.terms.asset) {
  const match = text.trim().match(new RegExp(`^(\\d*)(?:\\.(\\d*))?\\s*(?:${symbol})?$`, "i"));
  if (!match?.[1] && !match?.[2]) {
    throw new Error(
      `“${text}” is not an amount of ${symbol}. Write digits with at most one point, like 2.5.`,
    );
  }
  const fraction = (match[2] ?? "").replace(/0+$/, "");
  if (fraction.length > decimals) throw new Error(`${symbol} has ${decimals} decimals; ${text} has more.`);
  return String(BigInt(`0${match[1]}${fraction.padEnd(decimals, "0")}`));
}

export const sum = (amounts) => amounts.reduce((total, amount) => total + BigInt(amount), 0n);

/** The most that a lease can cost, for a person to see and a wallet to sign. The market does the billing. */
export const cost = (price, gpus, seconds) =>
  (BigInt(price) * BigInt(gpus) * BigInt(seconds)) / BigInt(HOUR_S);

/** For the length of a bar, or a percentage. */
export const ratio = (part, whole) =>
  BigInt(whole) ? Number((BigInt(part) * 10n ** 6n) / BigInt(whole)) / 1e6 : 0;

export const percent = (share) => `${Number((100 * share).toFixed(2))}%`;

export const secondsIn = (hours) => Math.round(Number(hours) * HOUR_S);

export function duration(seconds) {
  const parts = [];
  for (const [unit, size] of UNITS) {
    if (seconds >= size) parts.push(`${Math.floor(seconds / size)} ${unit}`);
    seconds %= size;
  }
  return parts.join(" ") || "0 s";
}

export const now = () => Math.floor(Date.now() / 1000);

/** In the reader's time zone. Today's date is left out. */
export function when(at) {
  if (!at) return null;
  const date = new Date(at * 1000);
  return (date.toDateString() === new Date().toDateString() ? TIME : DATE_AND_TIME).format(date);
}

export const shortAddress = (address) => `${address.slice(0, 6)}…${address.slice(-4)}`;

export const words = (name) => name?.replaceAll("_", " ");

export const namesIn = (text) =>
  text
    .split(",")
    .map((name) => name.trim())
    .filter(Boolean);

export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
