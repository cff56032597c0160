// One topic: its partitions, and a browser for their records.

import {
  bytes,
  count,
  el,
  empty,
  formatName,
  get,
  getRegistry,
  number,
  paged,
  paint,
  section,
  shown,
  table,
  versionLink,
} from "./dom.js";

/** @typedef {{ partition: number, start_offset: number | null, end_offset: number | null, size_bytes: number | null, leader: number | null, replicas: number[], in_sync: number[] | null }} Partition */
/** @typedef {{ offset_count: number | null, size_bytes: number | null, troubles: string[], partitions: Partition[], warning?: string }} Topic */
/** @typedef {{ partition: number, from: number[], to: number[], requested: boolean }} Move */
/** @typedef {{ key_text: string, value_text: string | null }} Header */
/** @typedef {{ schema_id: number, format: string, json_text: string } | { error: string }} Decoded */
/** @typedef {{ offset: number, timestamp_ms: number, key_text: string | null, value_text: string | null, decoded_key?: Decoded | null, decoded_value?: Decoded | null, headers: Header[] }} Entry */
/** @typedef {{ subject: string, version: number }} SubjectVersion */
/** @typedef {Map<string, SubjectVersion | undefined>} Versions Keyed by `key ID` or `value ID`. */

const PAGE = 25;

/**
 * @param {string} name
 * @returns {import("./dom.js").View}
 */
export function topicView(name) {
  const path = `topics/${encodeURIComponent(name)}`;
  const [facts, troubles, records] = [el("span", { class: "faint" }), el("div"), el("div")];
  /** @type {ReturnType<typeof paged<Partition>>} */
  const partitions = paged(50);
  /** @type {ReturnType<typeof paged<Move>>} */
  const moves = paged(10);
  const moving = section("Moves", moves.element);
  moving.hidden = true;
  const partition = el("input", { type: "number", min: "0", value: "0" });
  const offset = el("input", { type: "number", min: "0", placeholder: "newest" });
  /** @type {Entry[]} */
  let entries = [];
  let asked = 0;
  /** @type {Versions} */
  const versions = new Map();

  /** Finds the subject and the version of each schema that a record has named for the first time. */
  async function findVersions() {
    for (const part of /** @type {const} */ (["key", "value"])) {
      for (const decoded of entries.map((it) => it[`decoded_${part}`])) {
        if (!decoded || "error" in decoded || versions.has(`${part} ${decoded.schema_id}`))
          continue;
        const own = `${name}-${part}`;
        const query = `schemas/ids/${decoded.schema_id}/versions?subject=${encodeURIComponent(own)}`;
        const all = /** @type {SubjectVersion[]} */ (await getRegistry(query).catch(() => []));
        versions.set(
          `${part} ${decoded.schema_id}`,
          all.find((it) => it.subject === own) ?? all[0],
        );
      }
    }
  }

  async function browse() {
    const turn = ++asked;
    const query = `limit=${PAGE}${offset.value ? `&offset=${Number(offset.value)}` : ""}`;
    const place = `${path}/partitions/${Number(partition.value)}`;
    const found = await get(`${place}/decoded-records?${query}`).catch((it) => it);
    if (turn !== asked) return;
    entries = found instanceof Error ? [] : /** @type {{ records: Entry[] }} */ (found).records;
    await findVersions();
    if (turn !== asked) return;
    const nothing = offset.value
      ? empty("No records from this offset on.")
      : empty(
          "No records in this partition. Write some:",
          `clattering produce --topic ${shown(name)}`,
        );
    paint(
      records,
      entries.length
        ? recordTable(entries, versions)
        : found instanceof Error
          ? empty(found.message)
          : nothing,
    );
  }

  /** @param {string} label @param {() => number | string} target */
  function jump(label, target) {
    const button = el("button", { type: "button" }, label);
    button.addEventListener("click", () => {
      offset.value = String(target());
      browse();
    });
    return button;
  }

  const controls = el(
    "form",
    {},
    el("label", {}, "Partition", partition),
    el("label", {}, "From offset", offset),
    jump("Oldest", () => 0),
    jump("Earlier", () => Math.max(0, Number(offset.value || (entries[0]?.offset ?? 0)) - PAGE)),
    jump("Later", () => (entries.length ? entries[entries.length - 1].offset + 1 : offset.value)),
    jump("Follow", () => ""),
  );
  controls.addEventListener("input", browse);

  return {
    title: name,
    content: [
      el("div", { class: "title" }, el("h1", {}, shown(name)), facts),
      troubles,
      moving,
      el(
        "div",
        { class: "columns" },
        section("Records", controls, records),
        section("Partitions", partitions.element),
      ),
    ],
    async refresh() {
      const topic = /** @type {Topic} */ (await get(path));
      partition.max = String(topic.partitions.length - 1);
      paint(
        facts,
        [
          count(topic.partitions.length, "partition"),
          ...(topic.offset_count === null
            ? ["some partitions are out of reach"]
            : [count(topic.offset_count, "record"), bytes(topic.size_bytes)]),
        ].join(" · "),
      );
      paint(troubles, el("div", {}, ...topic.troubles.slice(0, 10).map((it) => empty(it))));
      partitions.show(topic.partitions, (some) => {
        const rows = some.map((it) => [
          String(it.partition),
          number(it.start_offset),
          number(it.end_offset),
          bytes(it.size_bytes),
          String(it.leader ?? (it.in_sync ? "none" : "unknown")),
          it.in_sync ? `${it.in_sync.length} of ${it.replicas.length}` : "unknown",
        ]);
        return table(["#Partition", "#Start", "#End", "#Size", "#Leader", "#In sync"], rows);
      });
      const found = /** @type {{ moves: Move[] }} */ (
        await get(`moves?topic=${encodeURIComponent(name)}`)
      );
      moving.hidden = !found.moves.length;
      moves.show(found.moves, (some) => some.length > 0 && moveTable(some));
      await browse();
      return topic.warning;
    },
  };
}

/** @param {Move[]} moves */
function moveTable(moves) {
  const rows = moves.map((it) => [
    String(it.partition),
    it.from.join(", "),
    it.to.join(", "),
    it.requested ? "A reassignment" : "The cluster",
  ]);
  return table(["#Partition", "From nodes", "To nodes", "Moved by"], rows);
}

/** @param {string | null} text */
function data(text) {
  return text === null
    ? el("span", { class: "faint" }, "null")
    : el("span", { class: "data" }, text);
}

/**
 * Shows a key or a value as JSON if it has a schema, and says which.
 * @param {Entry} entry
 * @param {"key" | "value"} part
 * @param {Versions} versions
 */
function keyOrValue(entry, part, versions) {
  const [text, decoded] = [entry[`${part}_text`], entry[`decoded_${part}`]];
  if (!decoded) return data(text);
  if ("error" in decoded)
    return el(
      "div",
      {},
      data(text),
      el("p", { class: "origin failed" }, `Not decoded with ${decoded.error}`),
    );
  const found = versions.get(`${part} ${decoded.schema_id}`);
  const schema = found ? versionLink(found.subject, found.version) : `id ${decoded.schema_id}`;
  const origin = el("p", { class: "origin" }, `${formatName(decoded.format)}: `, schema);
  return el("div", {}, data(decoded.json_text), origin);
}

/** @param {Entry[]} entries @param {Versions} versions */
function recordTable(entries, versions) {
  const rows = entries.map((it) => [
    String(it.offset),
    keyOrValue(it, "key", versions),
    el(
      "div",
      {},
      keyOrValue(it, "value", versions),
      ...it.headers.map((header) =>
        el("p", { class: "faint" }, `${header.key_text}: `, data(header.value_text)),
      ),
    ),
    it.timestamp_ms < 0 ? "–" : new Date(it.timestamp_ms).toLocaleString(),
  ]);
  return table(["#Offset", "Key", "Value and headers", "#Time"], rows);
}
