// The lists of groups, topics, subjects and nodes.

import { rememberInputs, restoreInputs } from "./address.js";
import {
  badge,
  bytes,
  el,
  empty,
  exact,
  formatName,
  link,
  number,
  paged,
  pauseBadge,
  table,
} from "./dom.js";
import { get, getRegistry } from "./http.js";
import { createTopicButton } from "./topic_forms.js";

/** @typedef {{ group: string, protocol: string, state: string, member_count: number, lag: number | null, paused: boolean, paused_partition_count: number }} Group */
/** @typedef {{ topic: string, internal: boolean, partition_count: number, offset_count: number | null, size_bytes: number | null }} Topic */
/** @typedef {{ subject: string, version: number, id: number, schemaType?: string }} Subject */
/** @typedef {{ id: number, address: string | null, rack: string | null, live: boolean | null, draining: boolean | null, drained: boolean | null, held_partition_count: number | null, led_partition_count: number | null, in_sync_partition_count: number | null, incoming_partition_count: number | null, outgoing_partition_count: number | null, copied_bytes: number | null }} Broker */

/**
 * The broker sends a list that is incomplete as a failure, with the items that it knows.
 * @param {string} name
 * @returns {Promise<{ items: unknown[], warning?: string }>}
 */
async function getList(name) {
  return get(name).then(
    (reply) => {
      const list = /** @type {Record<string, unknown[]> & { warning?: string }} */ (reply);
      return { items: list[name], warning: list.warning };
    },
    (failure) => {
      const items = failure.cause?.[`known_${name}`];
      if (!items) throw failure;
      return { items, warning: failure.message };
    },
  );
}

/**
 * @template T
 * @param {string} title
 * @param {(item: T) => string} nameOf
 * @param {(items: T[]) => HTMLElement} draw
 * @param {(items: T[]) => HTMLElement | false} hint What to say while there is nothing to see.
 * @param {{ load?: () => ReturnType<typeof getList>, action?: HTMLElement }} options
 * @returns {import("./dom.js").View}
 */
function listView(title, nameOf, draw, hint, options = {}) {
  const { load = () => getList(title.toLowerCase()), action = null } = options;
  const filter = el("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": `Filter ${title}`,
  });
  /** @type {ReturnType<typeof paged<T>>} */
  const list = paged(100);
  /** @type {T[]} */
  let all = [];
  let isInDoubt = false;
  function show() {
    const wanted = filter.value.toLowerCase();
    const matching = all.filter((item) => nameOf(item).toLowerCase().includes(wanted));
    const otherwise = all.length > 0 && empty("Nothing matches the filter.");
    const note = isInDoubt ? !all.length && empty("None is known just now.") : hint(all);
    list.show(matching, (some) => el("div", {}, note, some.length ? draw(some) : otherwise));
  }
  restoreInputs({ filter });
  filter.oninput = () => {
    rememberInputs({ filter });
    show();
  };
  return {
    title,
    content: [
      el("div", { class: "title" }, el("h1", {}, title), filter, action),
      el("section", {}, list.element),
    ],
    async refresh() {
      const { items, warning } = await load();
      all = /** @type {T[]} */ (items);
      isInDoubt = !!warning;
      show();
      return warning;
    },
  };
}

export function groupsView() {
  /** @param {Group} it */
  const row = (it) => [
    link("groups", it.group),
    el("span", {}, badge(it.state), " ", pauseBadge(it)),
    number(it.member_count),
    number(it.lag),
    el("span", { class: "faint" }, it.protocol),
  ];
  const command = "clattering consume --topic birds --group watchers";
  return listView(
    "Groups",
    (/** @type {Group} */ group) => group.group,
    (groups) =>
      table(["Group", "State", "#Members", "#Lag", "#Protocol"], groups.map(row), ["#Protocol"]),
    (groups) =>
      !groups.length && empty("No groups yet. One appears when a consumer joins it:", command),
  );
}

export function topicsView() {
  /** @param {Topic} it */
  const row = (it) => [
    el(
      "span",
      {},
      link("topics", it.topic),
      " ",
      it.internal && el("span", { class: "badge quiet" }, "internal"),
    ),
    number(it.partition_count),
    number(it.offset_count),
    bytes(it.size_bytes),
  ];
  const command = "clattering topics create birds --partitions 3";
  return listView(
    "Topics",
    (/** @type {Topic} */ topic) => topic.topic,
    (topics) => table(["Topic", "#Partitions", "#Offsets", "#Size"], topics.map(row)),
    (topics) =>
      topics.every((it) => it.internal) && empty("No topics of your own yet. Create one:", command),
    { action: createTopicButton() },
  );
}

export function subjectsView() {
  /** @param {Subject} it */
  const row = (it) => [
    link("schemas", it.subject),
    formatName(it.schemaType),
    String(it.version),
    String(it.id),
  ];
  const command = "clattering schemas register birds-value bird.avsc";
  const latestInAllContexts = "schemas?latestOnly=true&subjectPrefix=:*:";
  return listView(
    "Schemas",
    (/** @type {Subject} */ latest) => latest.subject,
    (subjects) => table(["Subject", "Format", "#Version", "#Id"], subjects.map(row)),
    (subjects) =>
      !subjects.length &&
      empty("No schemas yet. A serializer registers one, and so does:", command),
    {
      load: async () => ({
        items: /** @type {Subject[]} */ (await getRegistry(latestInAllContexts)),
      }),
    },
  );
}

/** @param {Broker} node */
function nodeState({ live, draining, drained }) {
  const state = live
    ? "Up"
    : el("strong", { class: "badge bad" }, live === null ? "No answer" : "Away");
  const drain =
    !!draining && el("span", { class: "badge quiet" }, drained ? "drained" : "draining");
  return el("span", {}, state, drain && " ", drain);
}

export function nodesView() {
  /** @param {Broker} it */
  const row = (it) => [
    String(it.id),
    it.address ?? "this one",
    nodeState(it),
    it.rack === null ? "–" : exact(it.rack),
    number(it.held_partition_count),
    number(it.led_partition_count),
    number(it.in_sync_partition_count),
    number(it.incoming_partition_count),
    number(it.outgoing_partition_count),
    it.copied_bytes === null ? "–" : bytes(it.copied_bytes),
  ];
  const minor = ["Rack", "#Led", "#Incoming", "#Outgoing", "#Copied"];
  const counts = ["#Partitions held", "#Led", "#In sync", "#Incoming", "#Outgoing", "#Copied"];
  return listView(
    "Nodes",
    (/** @type {Broker} */ node) => `${node.id} ${node.address ?? ""} ${node.rack ?? ""}`,
    (nodes) => table(["Node", "Address", "State", "Rack", ...counts], nodes.map(row), minor),
    () => false,
  );
}
