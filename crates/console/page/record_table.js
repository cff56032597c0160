// A table of records. It shows the start of each, and links to the whole.

import { el, exact, formatName, table, versionLink } from "./dom.js";
import { getRegistry } from "./http.js";

/** @typedef {{ key_text: string, value_text: string | null }} Header */
/** @typedef {{ schema_id: number, format: string, json_text: string } | { error: string }} Decoded */
/** @typedef {{ decoded_key?: Decoded | null, decoded_value?: Decoded | null }} WithSchemas */
/** @typedef {WithSchemas & { partition: number, offset: number, timestamp_ms: number, key_text: string | null, value_text: string | null, headers: Header[] }} Entry */
/** @typedef {{ subject: string, version: number }} SubjectVersion */
/** @typedef {ReturnType<typeof schemaOrigins>} Origins */

const MAX_HEADERS = 3;

/** Says which schema has decoded a key or a value of the topic. @param {string} topic */
export function schemaOrigins(topic) {
  /** @type {Map<string, SubjectVersion | undefined>} Keyed by `key ID` or `value ID`. */
  const versions = new Map();
  return {
    /** Looks up the schemas that the records are the first to name. @param {WithSchemas[]} records */
    async load(records) {
      for (const part of /** @type {const} */ (["key", "value"])) {
        for (const decoded of records.map((it) => it[`decoded_${part}`])) {
          if (!decoded || "error" in decoded) continue;
          const [id, own] = [decoded.schema_id, `${topic}-${part}`];
          if (versions.has(`${part} ${id}`)) continue;
          const query = `schemas/ids/${id}/versions?subject=${encodeURIComponent(own)}`;
          const all = /** @type {SubjectVersion[]} */ (await getRegistry(query).catch(() => []));
          versions.set(`${part} ${id}`, all.find((it) => it.subject === own) ?? all[0]);
        }
      }
    },
    /** @param {"key" | "value"} part @param {Decoded} decoded */
    describe(part, decoded) {
      if ("error" in decoded)
        return el("p", { class: "origin failed" }, `Not decoded with ${decoded.error}`);
      const found = versions.get(`${part} ${decoded.schema_id}`);
      const schema = found ? versionLink(found.subject, found.version) : `id ${decoded.schema_id}`;
      return el("p", { class: "origin" }, `${formatName(decoded.format)}: `, schema);
    },
  };
}

/** Shows a record's text, which may be null or empty. @param {string | null} text */
export function data(text) {
  return text
    ? el("span", { class: "data" }, exact(text))
    : el("span", { class: "faint" }, text === null ? "null" : "empty");
}

/** @param {number} ms */
export function recordTime(ms) {
  const time = new Date(ms);
  if (ms < 0) return "no time";
  return Number.isNaN(time.getTime()) ? `${ms} ms` : time.toLocaleString();
}

/** @param {Entry} entry @param {"key" | "value"} part @param {Origins} origins */
function keyOrValue(entry, part, origins) {
  const decoded = entry[`decoded_${part}`];
  const text = decoded && "json_text" in decoded ? decoded.json_text : entry[`${part}_text`];
  return [
    el("div", { class: "excerpt" }, data(text)),
    !!decoded && origins.describe(part, decoded),
  ];
}

/** @param {Header} it */
function header(it) {
  return el("p", { class: "faint excerpt" }, exact(it.key_text), ": ", data(it.value_text));
}

/** @param {string} path The topic's route. @param {Entry[]} entries @param {Origins} origins */
export function recordTable(path, entries, origins) {
  const rows = entries.map((it) => {
    const href = `#/${path}/records/${it.partition}/${it.offset}`;
    const label = `Partition ${it.partition}, offset ${it.offset}`;
    return [
      el("a", { href, class: "place", "aria-label": label }, `${it.partition} / ${it.offset}`),
      el("div", {}, ...keyOrValue(it, "key", origins)),
      el(
        "div",
        {},
        ...keyOrValue(it, "value", origins),
        ...it.headers.slice(0, MAX_HEADERS).map(header),
        it.headers.length > MAX_HEADERS && el("p", { class: "faint" }, "and more headers"),
      ),
      el("span", { class: "faint" }, recordTime(it.timestamp_ms)),
    ];
  });
  const headings = ["Partition / offset", "Key", "Value and headers", "#Time"];
  return el("div", { class: "records" }, table(headings, rows, ["#Time"]));
}
