// Building the page. Text only ever becomes a text node, never markup.

/** @typedef {Node | string | null | false} Child */
/**
 * @typedef {object} View
 * @property {string} title
 * @property {Child[]} content
 * @property {() => Promise<string | void>} refresh Gives the broker's warning, if it has one.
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

/** @type {Element | null} The button or link that the user is holding down. */
let pressed = null;
for (const name of ["pointerdown", "keydown"]) {
  addEventListener(name, (event) => {
    const { target } = event;
    const isPress =
      event instanceof KeyboardEvent
        ? event.key === " "
        : event instanceof MouseEvent && !event.button;
    pressed = isPress && target instanceof Element ? target.closest("button, a") : null;
  });
}
for (const name of ["pointerup", "pointercancel", "keyup", "blur"]) {
  addEventListener(name, () => {
    pressed = null;
  });
}

/**
 * Replaces the content if it differs. The keyboard's focus stays with its `data-key`. Content
 * that the user is pressing is left until the next refresh, because the click would be lost.
 * @param {Element} container
 * @param {Child[]} children
 */
export function paint(container, ...children) {
  const fresh = el("div", {}, ...children);
  if (fresh.innerHTML === container.innerHTML || container.contains(pressed)) return;
  const focused = container.querySelector(":focus")?.getAttribute("data-key");
  const scrolled = container.querySelector(".scroll")?.scrollLeft;
  container.replaceChildren(...fresh.childNodes);
  if (scrolled) container.querySelector(".scroll")?.scrollTo(scrolled, 0);
  const again = focused && container.querySelector(`[data-key="${CSS.escape(focused)}"]`);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * Spells out the characters that would hide or reorder a client's text.
 * @param {string} text
 */
export function shown(text) {
  const hidden = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;
  return text.replace(hidden, (it) =>
    it === "\n" ? "\\n" : `\\u{${it.charCodeAt(0).toString(16)}}`,
  );
}

/** @param {string} path */
export function get(path) {
  return request(`api/${path}`, {}, "the broker does not answer");
}

/** @param {string} path One of the schema registry's routes. */
export function getRegistry(path) {
  return request(path, {}, "the broker does not answer");
}

/** @param {string} path @param {object & { dry_run?: boolean }} body */
export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const doubt = body.dry_run ? "" : ", so this may or may not have happened";
  const init = { method: "POST", headers, body: JSON.stringify(body) };
  return request(`api/${path}`, init, `the broker does not answer${doubt}`);
}

/**
 * A failure has the broker's whole reply as its `cause`.
 * @param {string} path
 * @param {RequestInit} init
 * @param {string} silence The failure's message if no reply comes.
 * @returns {Promise<unknown>}
 */
async function request(path, init, silence) {
  const reply = await fetch(path, init).catch(() => {
    throw new Error(silence);
  });
  const body = await reply.json();
  if (!reply.ok) throw new Error(shown(body.error ?? body.message), { cause: body });
  return body;
}

/** @param {"groups" | "topics" | "schemas"} view @param {string} name */
export function link(view, name) {
  const href = `#/${view}/${encodeURIComponent(name)}`;
  return el("a", { href, "data-key": href }, shown(name) || "(no name)");
}

/** @param {string} subject @param {number} version */
export function versionLink(subject, version) {
  const href = `#/schemas/${encodeURIComponent(subject)}/${version}`;
  return el("a", { href, "data-key": href }, `${shown(subject)}, version ${version}`);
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
 * @param {string[]} headings A leading `#` marks a column of numbers.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  /** @type {Record<string, string>[]} */
  const styles = headings.map((heading) => ({ class: heading.startsWith("#") ? "number" : "" }));
  const head = headings.map((it, at) =>
    el("th", { scope: "col", ...styles[at] }, it.replace("#", "")),
  );
  const body = rows.map((row) =>
    el("tr", {}, ...row.map((cell, at) => el("td", styles[at], cell))),
  );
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
  let redraw = () => {};
  element.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.matches(".more")) {
      limit += step;
      redraw();
    }
  });
  /** @param {T[]} items @param {(some: T[]) => Child} draw */
  function show(items, draw) {
    const attributes = { type: "button", class: "more", "data-key": "more" };
    const more =
      items.length > limit && el("button", attributes, `Show more of ${number(items.length)}`);
    paint(element, draw(items.slice(0, limit)), more);
    redraw = () => show(items, draw);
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
  return value < 7200 ? `${Math.round(value / 60)} min` : `${Math.round(value / 3600)} h`;
}

/** @param {number | null} value */
export function bytes(value) {
  if (value === null) return "–";
  const power = Math.min(4, Math.floor(Math.log10(value || 1) / 3));
  return `${(value / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
