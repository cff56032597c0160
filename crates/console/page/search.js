// Searches a topic's records. The broker takes one bounded step for each request, so the page goes
// on asking until the search is complete, has enough matches, or is cancelled.

import { rememberInputs, restoreInputs } from "./address.js";
import { button, bytes, el, empty, field, number, section } from "./dom.js";
import { get, sentence } from "./http.js";
import { paint } from "./paint.js";
import { recordTable, schemaOrigins } from "./record_table.js";

/** @typedef {import("./record_table.js").Entry} Entry */
/** @typedef {{ records: Entry[], cursor: string | null, progress: number, scanned_bytes: number }} Step */
/**
 * @typedef {object} Search
 * @property {string} route The request, without its limit and its cursor.
 * @property {string | null} cursor
 * @property {boolean} isComplete
 * @property {number} progress
 * @property {number} scannedBytes
 * @property {Entry[]} matches
 * @property {import("./record_table.js").Origins} origins
 */

const MAX_MATCHES = 500;

/** @type {Search | undefined} The last search is kept, so that Back from a match is immediate. */
let last;

/** @param {string} name @param {string} path @returns {import("./topic.js").Tab} */
export function searchTab(name, path) {
  const inputs = {
    text: el("input", { placeholder: "in key, value or header" }),
    key: el("input", { placeholder: "the whole key" }),
    header: el("input", { placeholder: "name, or name=value" }),
    from: el("input", { type: "datetime-local", step: "1" }),
    to: el("input", { type: "datetime-local", step: "1" }),
    partition: el("input", { type: "number", min: "0", placeholder: "all" }),
    limit: el("input", { type: "number", min: "1", max: `${MAX_MATCHES}`, value: "50" }),
  };
  inputs.limit.required = true;
  const progress = el("progress", { "aria-label": "Progress" });
  const [status, results] = [el("p", { role: "status" }), el("div")];
  /** @type {AbortController | null} This is set while a search runs. */
  let running = null;
  // One button does both, so that it keeps the keyboard's focus.
  const toggle = button("Cancel", () => (running ? running.abort() : last && run(last)));
  const bar = el("div", { class: "progress", hidden: "" }, progress, toggle, status);

  function route() {
    const { text, key, header, partition, from, to } = inputs;
    const conditions = {
      text: text.value,
      key: key.value,
      header: header.value,
      partition: partition.value && String(partition.valueAsNumber),
      from_timestamp_ms: from.value && String(new Date(from.value).getTime()),
      // The last second is included whole.
      to_timestamp_ms: to.value && String(new Date(to.value).getTime() + 999),
    };
    return `${path}/search?${new URLSearchParams(Object.entries(conditions).filter((it) => it[1]))}`;
  }

  /** @param {Search} search @param {string} state */
  function show(search, state) {
    const { matches, isComplete } = search;
    const found = `${number(matches.length)} ${matches.length === 1 ? "match" : "matches"}`;
    const share = isComplete ? "" : `, which is ${Math.floor(search.progress * 100)}%`;
    bar.hidden = false;
    toggle.hidden = isComplete;
    progress.value = search.progress;
    paint(toggle, running ? "Cancel" : "Continue");
    paint(status, `${state} ${found} in ${bytes(search.scannedBytes)}${share}.`);
    const nothing = isComplete && empty("No committed record matches. Letter case matters.");
    paint(results, matches.length ? recordTable(path, matches, search.origins) : nothing);
  }

  /** @param {Search} search */
  async function run(search) {
    if (!form.reportValidity()) return;
    running?.abort();
    const own = new AbortController();
    running = own;
    const enough = search.matches.length + inputs.limit.valueAsNumber;
    let ending = "Stopped at the limit.";
    try {
      while (!search.isComplete && search.matches.length < enough) {
        show(search, "Searching…");
        const cursor = search.cursor ? `&cursor=${search.cursor}` : "";
        const request = `${search.route}&limit=${enough - search.matches.length}${cursor}`;
        const step = /** @type {Step} */ (await get(request, own.signal));
        await search.origins.load(step.records);
        own.signal.throwIfAborted();
        search.matches.push(...step.records);
        search.scannedBytes += step.scanned_bytes;
        search.progress = step.progress;
        search.cursor = step.cursor;
        search.isComplete = step.cursor === null;
      }
    } catch (failure) {
      ending = own.signal.aborted ? "Cancelled." : sentence(failure);
    }
    if (running !== own) return;
    running = null;
    show(search, search.isComplete ? "Finished." : ending);
  }

  function start() {
    const nothingYet = { cursor: null, isComplete: false, progress: 0, scannedBytes: 0 };
    last = { ...nothingYet, route: route(), matches: [], origins: schemaOrigins(name) };
    run(last);
  }

  const form = el(
    "form",
    {},
    field("Text", inputs.text),
    field("Key", inputs.key),
    field("Header", inputs.header),
    field("From", inputs.from),
    field("To", inputs.to),
    field("Partition", inputs.partition),
    field("Most matches", inputs.limit),
    el("button", { class: "primary" }, "Search"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    rememberInputs(inputs);
    start();
  };
  if (restoreInputs(inputs)) {
    if (last?.route === route()) show(last, "The last search found");
    else start();
  }
  return {
    content: [section("Search", form, bar, results)],
    async refresh(topic) {
      inputs.partition.max = String(topic.partitions.length - 1);
    },
    close: () => running?.abort(),
  };
}
