// Building the page. Text only ever becomes a text node, never markup.

import { paint } from "./paint.js";

/** One text has at most this many of its runs of spaces marked. */
const MAX_MARKS = 20;

/** @typedef {Node | string | null | false} Child */
/**
 * @typedef {object} View
 * @property {string} title
 * @property {HTMLElement[]} content
 * @property {() => Promise<string | void>} refresh Gives the broker's warning, if it has one.
 * @property {() => void} [close] Stops the view's work when the user leaves it.
 */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/**
 * Spells out the characters that would hide or reorder a client's text.
 * @param {string} text
 */
export function shown(text) {
  const hidden = /[\p{Cc}\u00ad\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff]/gu;
  return text.replace(hidden, (it) =>
    it === "\n" ? "\\n" : `\\u{${it.charCodeAt(0).toString(16)}}`,
  );
}

/**
 * Shows a client's text. The spaces that are easy to miss, at its ends or in a row, get a mark.
 * @param {string} text
 */
export function exact(text) {
  const parts = shown(text).split(/( {2,}|^ | $)/, MAX_MARKS * 2);
  const marked = parts.map((part, at) => (at % 2 ? el("span", { class: "spaces" }, part) : part));
  return el("span", {}, ...marked, shown(text).slice(parts.join("").length));
}

/** @param {string} label @param {() => unknown} action */
export function button(label, action) {
  const element = el("button", { type: "button" }, label);
  element.onclick = () => void action();
  return element;
}

/** @param {string} name @param {HTMLElement} control */
export function field(name, control) {
  control.ariaLabel = name;
  return el("label", {}, name, control);
}

/** @param {"groups" | "topics" | "schemas"} view @param {string} name */
export function link(view, name) {
  const href = `#/${view}/${encodeURIComponent(name)}`;
  return el("a", { href, "data-key": href }, name ? exact(name) : "(no name)");
}

/** @param {string} subject @param {number} version */
export function versionLink(subject, version) {
  const href = `#/schemas/${encodeURIComponent(subject)}/${version}`;
  return el("a", { href, "data-key": href }, exact(subject), `, version ${version}`);
}

/** @param {string} [format] The registry leaves the format out if it is Avro. */
export function formatName(format = "AVRO") {
  return { AVRO: "Avro", PROTOBUF: "Protobuf", JSON: "JSON Schema" }[format] ?? format;
}

/** @param {string} heading @param {Child[]} children */
export function section(heading, ...children) {
  return el("section", { "aria-label": heading }, el("h2", {}, heading), ...children);
}

/** @param {string} text @param {string} [command] */
export function empty(text, command) {
  return el("p", { class: "empty" }, text, !!command && " ", !!command && el("code", {}, command));
}

/** @param {string} state */
export function badge(state) {
  return el("span", { class: `badge ${state}` }, state);
}

/** @param {{ paused: boolean, paused_partition_count: number }} group */
export function pauseBadge({ paused, paused_partition_count: partitions }) {
  return paused && badge(partitions ? `${count(partitions, "partition")} paused` : "Paused");
}

/**
 * A row is known by the text of its first cell, so it stays the same row when the others change.
 * @param {string[]} headings A leading `#` marks a column of numbers.
 * @param {Child[][]} rows
 * @param {string[]} minor The headings of the columns that a narrow screen leaves out.
 */
export function table(headings, rows, minor = []) {
  /** @type {Record<string, string>[]} */
  const styles = headings.map((heading) => ({
    class:
      `${heading.startsWith("#") ? "number" : ""} ${minor.includes(heading) ? "minor" : ""}`.trim(),
  }));
  const head = headings.map((it, at) =>
    el("th", { scope: "col", ...styles[at] }, it.replace("#", "")),
  );
  const body = rows.map((row) => {
    const cells = row.map((cell, at) => el("td", styles[at], cell));
    return el("tr", { "data-key": cells[0].textContent }, ...cells);
  });
  const whole = el("table", {}, el("thead", {}, el("tr", {}, ...head)), el("tbody", {}, ...body));
  return el("div", { class: "scroll" }, whole);
}

/**
 * A long list, of which the reader is shown `step` more at a time.
 * @template T
 * @param {number} step
 * @returns {{ element: HTMLElement, show: (items: T[], draw: (some: T[]) => Child) => void }}
 */
export function paged(step) {
  const element = el("div");
  let limit = step;
  /** @param {T[]} items @param {(some: T[]) => Child} draw */
  function show(items, draw) {
    const more = button(`Show more of ${number(items.length)}`, () => {
      limit += step;
      show(items, draw);
    });
    more.className = "more";
    paint(element, draw(items.slice(0, limit)), items.length > limit && more);
  }
  return { element, show };
}

const NUMBER = new Intl.NumberFormat("en");

/** @param {number | null} value */
export function number(value) {
  return value === null ? "–" : NUMBER.format(value);
}

/** @param {number} amount @param {string} noun */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @param {number | null} value */
export function seconds(value) {
  if (value === null) return "–";
  if (value < 120) return `${value.toFixed(value > 0 && value < 10 ? 1 : 0)} s`;
  if (value < 7200) return `${Math.round(value / 60)} min`;
  return value < 172_800 ? `${Math.round(value / 3600)} h` : `${Math.round(value / 86_400)} days`;
}

/** @param {number | null} value */
export function bytes(value) {
  if (value === null) return "–";
  const power = Math.min(4, Math.floor(Math.log10(value || 1) / 3));
  return `${(value / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
