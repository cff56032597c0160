// One whole record: its key, its value and its headers, each as JSON, as text or in hex.

import { button, count, el, link, paged, section, shown, table } from "./dom.js";
import { get } from "./http.js";
import { HEX_WIDTH, hexLine, layOutJson } from "./record_formats.js";
import { data, recordTime, schemaOrigins } from "./record_table.js";

/** @typedef {{ key: string, value: string | null, value_base64: string | null }} Header */
/** @typedef {import("./record_table.js").WithSchemas & { partition: number, offset: number, timestamp_ms: number, key: string | null, key_base64: string | null, value: string | null, value_base64: string | null, headers: Header[] }} WholeRecord */

const LINES_AT_ONCE = 1000;
/** The browser has this long to read a download's data. */
const DOWNLOAD_MS = 60_000;

/**
 * @param {string} topic
 * @param {string} partition
 * @param {string} offset
 * @returns {import("./dom.js").View}
 */
export function recordView(topic, partition, offset) {
  const [name, index, place] = [topic, partition, offset].map(encodeURIComponent);
  const about = `Partition ${shown(partition)}, offset ${shown(offset)}`;
  const title = el("div", { class: "title" }, el("h1", {}, about), link("topics", topic));
  const parts = el("div", { class: "stack" });
  return {
    title: `${topic}-${partition} at ${offset}`,
    content: [title, parts],
    async refresh() {
      // A record never changes, so it is read only once.
      if (parts.hasChildNodes()) return;
      const route = `topics/${name}/partitions/${index}/records/${place}`;
      const record = /** @type {WholeRecord} */ (await get(route));
      const [origins, file] = [schemaOrigins(topic), `${topic}-${partition}-${offset}`];
      await origins.load([record]);
      const time = `${recordTime(record.timestamp_ms)} · timestamp ${record.timestamp_ms}`;
      const save = () => download(`${file}.json`, `${JSON.stringify(record)}\n`);
      title.append(el("span", { class: "faint" }, time), button("Download the record", save));
      parts.append(
        keyOrValue(record, "key", origins, file),
        keyOrValue(record, "value", origins, file),
        headers(record.headers),
      );
    },
  };
}

/**
 * @param {WholeRecord} record
 * @param {"key" | "value"} part
 * @param {import("./record_table.js").Origins} origins
 * @param {string} file The start of a download's name.
 */
function keyOrValue(record, part, origins, file) {
  const heading = part === "key" ? "Key" : "Value";
  const [text, base64] = [record[part], record[`${part}_base64`]];
  if (!base64) return section(heading, data(text));
  const [raw, decoded] = [fromBase64(base64), record[`decoded_${part}`]];
  const json = layOutJson(decoded && "json_text" in decoded ? decoded.json_text : (text ?? ""));
  const body = el("div");
  const formats = new Map();
  if (json !== null) formats.set("JSON", () => textListing(json));
  if (text !== null) formats.set("Text", () => textListing(text));
  formats.set("Hex", () => hexListing(raw));
  /** @param {string} chosen */
  const choose = (chosen) => {
    for (const it of choices) it.ariaPressed = String(it.textContent === chosen);
    body.replaceChildren(formats.get(chosen)());
  };
  const choices = [...formats.keys()].map((label) => button(label, () => choose(label)));
  // Bytes that are valid UTF-8 by chance have control characters.
  const isText = text !== null && !/[^\P{Cc}\t\r\n]/u.test(text);
  choose(json !== null ? "JSON" : isText ? "Text" : "Hex");
  const save = button("Download", () => download(`${file}.${part}`, raw));
  const size = el("span", { class: "faint" }, count(raw.length, "byte"));
  const bar = el("div", { class: "buttons" }, ...choices, save, size);
  return section(heading, bar, !!decoded && origins.describe(part, decoded), body);
}

/** @param {string} text */
function textListing(text) {
  /** @param {string} line */
  const withTabs = (line) => line.split("\t").map(shown).join("\t");
  /** @type {ReturnType<typeof paged<string>>} */
  const lines = paged(LINES_AT_ONCE);
  lines.show(text.split("\n"), (some) =>
    el("pre", { class: "whole data" }, some.map(withTabs).join("\n")),
  );
  return lines.element;
}

/** @param {Uint8Array} raw */
function hexListing(raw) {
  const starts = Array.from(
    { length: Math.ceil(raw.length / HEX_WIDTH) },
    (_, at) => at * HEX_WIDTH,
  );
  /** @type {ReturnType<typeof paged<number>>} */
  const lines = paged(LINES_AT_ONCE);
  lines.show(starts, (some) =>
    el("pre", { class: "whole hex data" }, some.map((start) => hexLine(raw, start)).join("\n")),
  );
  return lines.element;
}

/** @param {Header[]} all */
function headers(all) {
  /** @param {Header} it */
  const row = ({ key, value, value_base64: base64 }) => [
    data(key),
    value === null && base64 ? hexListing(fromBase64(base64)) : data(value),
  ];
  /** @type {ReturnType<typeof paged<Header>>} */
  const list = paged(100);
  list.show(all, (some) =>
    some.length ? table(["Name", "Value"], some.map(row)) : el("p", { class: "faint" }, "none"),
  );
  return section("Headers", list.element);
}

/** @param {string} base64 */
function fromBase64(base64) {
  return Uint8Array.from(atob(base64), (it) => it.charCodeAt(0));
}

/** @param {string} name @param {BlobPart} content */
function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}
