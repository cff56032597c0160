// One topic: its partitions, and a browser for their records.

import {
  bytes,
  count,
  el,
  empty,
  get,
  number,
  paged,
  paint,
  section,
  shown,
  table,
} from "./dom.js";

/** @typedef {{ partition: number, start_offset: number, end_offset: number, size_bytes: number, leader: number | null, replicas: number[], in_sync: number[] | null }} Partition */
/** @typedef {{ offset_count: number, size_bytes: number, troubles: string[], partitions: Partition[], warning?: string }} Topic */
/** @typedef {{ key_text: string, value_text: string | null }} Header */
/** @typedef {{ offset: number, timestamp_ms: number, key_text: string | null, value_text: string | null, headers: Header[] }} Entry */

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
  const partition = el("input", { type: "number", min: "0", value: "0" });
  const offset = el("input", { type: "number", min: "0", placeholder: "newest" });
  /** @type {Entry[]} */
  let entries = [];
  let asked = 0;

  async function browse() {
    const turn = ++asked;
    const query = `limit=${PAGE}${offset.value ? `&offset=${Number(offset.value)}` : ""}`;
    const found = await get(`${path}/partitions/${Number(partition.value)}/records?${query}`).catch(
      (it) => it,
    );
    if (turn !== asked) return;
    entries = found instanceof Error ? [] : /** @type {{ records: Entry[] }} */ (found).records;
    const nothing = offset.value
      ? empty("No records from this offset on.")
      : empty(
          "No records in this partition. Write some:",
          `clattering produce --topic ${shown(name)}`,
        );
    paint(
      records,
      entries.length
        ? recordTable(entries)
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
          count(topic.offset_count, "record"),
          bytes(topic.size_bytes),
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
      await browse();
      return topic.warning;
    },
  };
}

/** @param {Entry[]} entries */
function recordTable(entries) {
  /** @param {string | null} text */
  const data = (text) =>
    text === null ? el("span", { class: "faint" }, "null") : el("span", { class: "data" }, text);
  const rows = entries.map((it) => [
    String(it.offset),
    data(it.key_text),
    el(
      "div",
      {},
      data(it.value_text),
      ...it.headers.map((header) =>
        el("p", { class: "faint" }, `${header.key_text}: `, data(header.value_text)),
      ),
    ),
    it.timestamp_ms < 0 ? "–" : new Date(it.timestamp_ms).toLocaleString(),
  ]);
  return table(["#Offset", "Key", "Value and headers", "#Time"], rows);
}
