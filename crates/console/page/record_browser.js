// Follows a topic's newest records, or pages through one of its partitions.

import { rememberInputs, restoreInputs } from "./address.js";
import { button, el, empty, field, number, section, shown } from "./dom.js";
import { get, sentence } from "./http.js";
import { isInUse, paint } from "./paint.js";
import { recordTable, schemaOrigins } from "./record_table.js";

/** @typedef {import("./record_table.js").Entry} Entry */
/** @typedef {import("./topic.js").Partition} Partition */

const PAGE = 25;
/** The newest records come from at most this many partitions, because each costs a request. */
const MAX_FOLLOWED = 32;
/** The newest records of a partition that has not changed are read again after this time. */
const MAX_AGE_MS = 10_000;

/** @param {string} name @param {string} path The topic's route. */
export function recordBrowser(name, path) {
  const partition = el("input", { type: "number", min: "0", placeholder: "all" });
  const offset = el("input", { type: "number", min: "0", placeholder: "newest" });
  offset.max = String(Number.MAX_SAFE_INTEGER);
  restoreInputs({ partition, offset });
  const [caption, records] = [el("p", { class: "faint" }), el("div")];
  const origins = schemaOrigins(name);
  /** @type {Partition[]} */
  let partitions = [];
  /** @type {Entry[]} */
  let entries = [];
  /** @type {Map<number, { state: string, at: number, entries: Entry[] }>} */
  const newest = new Map();
  let asked = 0;
  let shownChoice = "";

  /** @param {number} index @param {string} [query] @returns {Promise<Entry[]>} */
  async function read(index, query = "") {
    const reply = await get(`${path}/partitions/${index}/decoded-records?limit=${PAGE}${query}`);
    const found = /** @type {{ records: Entry[] }} */ (reply).records;
    return found.map((it) => ({ ...it, partition: index }));
  }

  /** Returns a partition's last records, the newest first. @param {Partition} it */
  async function readNewest(it) {
    const [state, known] = [JSON.stringify(it), newest.get(it.partition)];
    if (known?.state === state && Date.now() - known.at < MAX_AGE_MS) return known.entries;
    const found = (await read(it.partition)).reverse();
    newest.set(it.partition, { state, at: Date.now(), entries: found });
    return found;
  }

  /** @returns {Promise<{ found: Entry[], about: string, nothing: HTMLElement }>} */
  async function load() {
    if (!partition.validity.valid)
      throw new Error(`the partition must be a whole number from 0 to ${partition.max}`);
    if (!offset.validity.valid) throw new Error("the offset must be a whole number from 0 up");
    if (offset.value) {
      if (!partition.value) throw new Error("choose the partition that this offset belongs to");
      const found = await read(partition.valueAsNumber, `&offset=${offset.valueAsNumber}`);
      const nothing = empty("No committed records from this offset on.");
      return { found, about: "The oldest comes first.", nothing };
    }
    const all = partition.value ? [partitions[partition.valueAsNumber]] : followable();
    const some = all.slice(0, MAX_FOLLOWED);
    const found = (await Promise.all(some.map(readNewest))).flat();
    if (some.length > 1) found.sort((a, b) => b.timestamp_ms - a.timestamp_ms);
    const cut =
      all.length > some.length
        ? ` They come from the first ${some.length} of the ${number(all.length)} partitions in use. A search covers all.`
        : "";
    const place = partition.value ? "this partition" : cut ? "those partitions" : "this topic";
    const nothing = all.some((it) => it.end_offset !== it.start_offset)
      ? empty(
          `No committed records in ${place}. The offsets belong to transactions that are open or aborted, or to records that compaction has removed.`,
        )
      : empty(`No records in ${place}. Write some:`, `clattering produce --topic ${shown(name)}`);
    return { found: found.slice(0, PAGE), about: `The newest records come first.${cut}`, nothing };
  }

  /** A partition whose offsets are unknown counts too, so that its failure is shown. */
  function followable() {
    return partitions.filter((it) => it.end_offset === null || it.end_offset !== it.start_offset);
  }

  /** Leaves the rows alone while the user works with them, unless the inputs have changed. */
  async function browse() {
    const [turn, choice] = [++asked, `${partition.value} ${offset.value}`];
    try {
      const { found, about, nothing } = await load();
      await origins.load(found);
      if (turn !== asked) return;
      if (choice === shownChoice && entries.length && isInUse(records))
        return paint(caption, "The list waits while you use it.");
      entries = found;
      shownChoice = choice;
      paint(caption, about);
      paint(records, found.length ? recordTable(path, found, origins) : nothing);
    } catch (failure) {
      if (turn !== asked) return;
      entries = [];
      paint(caption);
      paint(records, el("p", { class: "empty failed" }, sentence(failure)));
    }
  }

  function choose() {
    rememberInputs({ partition, offset });
    if (partitions.length) browse();
  }

  /**
   * Offsets belong to one partition. If none is chosen, that of the first row is taken.
   * @param {string} label
   * @param {(offsets: number[]) => Promise<number | string> | number | string} target
   */
  function jump(label, target) {
    return button(label, async () => {
      partition.value ||= String(entries[0]?.partition ?? followable()[0]?.partition ?? 0);
      const own = entries.filter((it) => it.partition === partition.valueAsNumber);
      offset.value = String(await target(own.map((it) => it.offset)));
      choose();
    });
  }

  /** Asks the broker, because the offsets may have gaps. @param {number[]} offsets */
  async function earlier(offsets) {
    const before = offsets.length ? Math.min(...offsets) : offset.valueAsNumber;
    const query = Number.isNaN(before) ? "" : `&before=${before}`;
    const found = await read(partition.valueAsNumber, query).catch(() => null);
    return found ? (found[0]?.offset ?? 0) : offset.value;
  }

  const controls = el(
    "form",
    {},
    field("Partition", partition),
    field("From offset", offset),
    jump("Oldest", () => 0),
    jump("Earlier", earlier),
    jump("Later", (offsets) => (offsets.length ? Math.max(...offsets) + 1 : offset.value)),
    button("Follow", () => {
      offset.value = "";
      choose();
    }),
  );
  controls.oninput = choose;
  return {
    element: section("Records", controls, caption, records),
    /** @param {Partition[]} latest */
    refresh(latest) {
      partitions = latest;
      partition.max = String(latest.length - 1);
      return browse();
    },
  };
}
