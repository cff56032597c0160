// One topic: its heading, its partitions, and the tabs for its records, a search and its settings.

import { bytes, count, el, empty, exact, number, paged, section, table } from "./dom.js";
import { get } from "./http.js";
import { paint } from "./paint.js";
import { recordBrowser } from "./record_browser.js";
import { searchTab } from "./search.js";
import { settingsTab } from "./settings.js";
import { writeRecordButton } from "./topic_forms.js";

/** @typedef {{ partition: number, start_offset: number | null, end_offset: number | null, size_bytes: number | null, leader: number | null, replicas: number[], in_sync: number[] | null }} Partition */
/** @typedef {{ internal: boolean, offset_count: number | null, size_bytes: number | null, troubles: string[], partitions: Partition[], warning?: string }} Topic */
/** @typedef {{ partition: number, from: number[], to: number[], requested: boolean }} Move */
/**
 * @typedef {object} Tab
 * @property {HTMLElement[]} content
 * @property {(topic: Topic) => Promise<void>} refresh
 * @property {() => void} [close]
 */

/** Each tab has the end of its address, its label, and the function that makes it. */
const TABS = /** @type {const} */ ([
  ["", "Records", recordsTab],
  ["search", "Search", searchTab],
  ["settings", "Settings", settingsTab],
]);

/**
 * @param {string} name
 * @param {string} [part] The end of the address, which names the tab.
 * @returns {import("./dom.js").View}
 */
export function topicView(name, part) {
  const path = `topics/${encodeURIComponent(name)}`;
  const [facts, troubles] = [el("span", { class: "faint" }), el("div", { class: "stack" })];
  const status = el("p", { role: "status", class: "status" });
  const write = writeRecordButton(name, path, status);
  const chosen = TABS.find(([end]) => end === part) ?? TABS[0];
  const tab = chosen[2](name, path);
  const links = TABS.map(([end, label]) => {
    const anchor = el("a", { href: `#/${path}${end && `/${end}`}` }, label);
    anchor.ariaCurrent = end === chosen[0] ? "page" : null;
    return anchor;
  });
  return {
    title: name,
    content: [
      el("div", { class: "title" }, el("h1", {}, exact(name)), facts),
      el("div", { class: "tabs" }, el("nav", { "aria-label": "Topic" }, ...links), write),
      status,
      troubles,
      ...tab.content,
    ],
    close: tab.close,
    async refresh() {
      const topic = /** @type {Topic} */ (await get(path));
      // Aborted records, transaction markers and compacted records all use up offsets.
      const sizes =
        topic.offset_count === null
          ? ["some partitions are out of reach"]
          : [count(topic.offset_count, "offset"), bytes(topic.size_bytes)];
      paint(facts, [count(topic.partitions.length, "partition"), ...sizes].join(" · "));
      paint(troubles, ...topic.troubles.slice(0, 10).map((it) => empty(it)));
      write.hidden = topic.internal;
      await tab.refresh(topic);
      return topic.warning;
    },
  };
}

/** @param {string} name @param {string} path @returns {Tab} */
function recordsTab(name, path) {
  const records = recordBrowser(name, path);
  /** @type {ReturnType<typeof paged<Partition>>} */
  const partitions = paged(50);
  /** @type {ReturnType<typeof paged<Move>>} */
  const moves = paged(10);
  const moving = section("Moves", moves.element);
  moving.hidden = true;
  const columns = [records.element, section("Partitions", partitions.element)];
  return {
    content: [moving, el("div", { class: "columns uneven" }, ...columns)],
    async refresh(topic) {
      partitions.show(topic.partitions, partitionTable);
      const found = /** @type {{ moves: Move[] }} */ (
        await get(`moves?topic=${encodeURIComponent(name)}`)
      );
      moving.hidden = !found.moves.length;
      moves.show(found.moves, (some) => some.length > 0 && moveTable(some));
      await records.refresh(topic.partitions);
    },
  };
}

/** @param {Partition[]} partitions */
function partitionTable(partitions) {
  const rows = partitions.map((it) => [
    String(it.partition),
    number(it.start_offset),
    number(it.end_offset),
    bytes(it.size_bytes),
    String(it.leader ?? (it.in_sync ? "none" : "unknown")),
    it.in_sync ? `${it.in_sync.length} of ${it.replicas.length}` : "unknown",
  ]);
  return table(["#Partition", "#Start", "#End", "#Size", "#Leader", "#In sync"], rows);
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
