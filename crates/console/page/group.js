// One group, live: its members, its lag, its rebalances and the doctor's findings.

import { groupActions } from "./actions.js";
import { lagChart } from "./chart.js";
import {
  badge,
  button,
  count,
  el,
  empty,
  exact,
  link,
  number,
  paged,
  pauseBadge,
  seconds,
  section,
  shown,
  table,
} from "./dom.js";
import { get } from "./http.js";
import { memberPicture } from "./members.js";
import { isInUse, paint } from "./paint.js";
import { sharePartitionTable, shareRecords } from "./share.js";

/** @typedef {{ member_id: string, label: string, host: string }} Member */
/** @typedef {Member & { partitions: { topic: string, partition: number }[], acquired_count?: number | null }} GroupMember */
/**
 * @typedef {object} Partition
 * @property {string} topic
 * @property {number} partition
 * @property {string | null} member_id
 * @property {boolean} paused
 * @property {number | null} committed_offset
 * @property {number | null} end_offset
 * @property {number | null} lag
 * @property {number | null} lag_seconds
 * @property {number | null} [start_offset]
 * @property {number | null} [in_flight_count]
 * @property {boolean} [at_lock_limit]
 */
/** @typedef {{ id: number, start_timestamp_ms: number, outcome: string, summary: string, details: string[] }} Rebalance */
/**
 * @typedef {object} Group
 * @property {string} state
 * @property {string} protocol
 * @property {string | null} assignor
 * @property {number} generation
 * @property {number | null} lag
 * @property {number | null} lag_seconds
 * @property {boolean} paused
 * @property {number} paused_partition_count
 * @property {{ scope: string, actor: string, timestamp_ms: number } | null} pause
 * @property {GroupMember[]} members
 * @property {Member[]} waiting_for
 * @property {{ id: number, timestamp_ms: number, summary: string, details: string[] }[]} [actions]
 * @property {Partition[]} partitions
 * @property {Rebalance | null} rebalancing
 * @property {import("./share.js").Share} [share]
 */
/** @typedef {{ kind: "skip", topic: string, partition: number, offset: number } | { kind: "resume" }} Action */
/** @typedef {{ kind: string, summary: string, evidence: string, remedy: string, action: Action | null }} Finding */
/** @typedef {{ findings: Finding[], notes: Finding[] }} Diagnosis */

const PARTITIONS_AT_ONCE = 25;

/**
 * @param {string} id
 * @returns {import("./dom.js").View}
 */
export function groupView(id) {
  const path = `groups/${encodeURIComponent(id)}`;
  const [title, doctor] = [el("div", { class: "title" }, el("h1", {}, exact(id))), el("div")];
  const [picture, chart] = [memberPicture(), lagChart()];
  const records = shareRecords(picture.name);
  const actions = groupActions(id, path);
  const patience = new URLSearchParams(location.search).get("patience_seconds");
  const doctorPart = patience
    ? `/doctor?patience_seconds=${encodeURIComponent(patience)}`
    : "/doctor";
  /** @type {ReturnType<typeof paged<Rebalance>>} */
  const timeline = paged(5);
  /** @type {ReturnType<typeof paged<Partition>>} */
  const partitions = paged(PARTITIONS_AT_ONCE);
  const order = partitionOrder();
  const left = [
    section("Lag", chart.element),
    section("Doctor", doctor),
    section("Partitions", partitions.element),
  ];
  return {
    title: id,
    content: [
      title,
      actions.element,
      section("Members", picture.element),
      records.element,
      el(
        "div",
        { class: "columns" },
        el("div", { class: "stack" }, ...left),
        section("Rebalances", timeline.element),
      ),
    ],
    async refresh() {
      const asked = ["", "/rebalances?max_moved=0", doctorPart].map((part) => get(path + part));
      const [group, past, diagnosis] = /** @type {[Group, Rebalance[], Diagnosis]} */ (
        await Promise.all(asked)
      );
      const { rebalancing } = group;
      const rebalances =
        rebalancing && rebalancing.id !== past.at(-1)?.id ? [...past, rebalancing] : past;
      paint(
        title,
        el("h1", {}, exact(id)),
        badge(group.state),
        pauseBadge(group),
        el("span", { class: "faint" }, facts(group)),
        group.pause && el("p", { class: "pause" }, describePause(group.pause)),
      );
      actions.show(group);
      picture.show(group);
      records.show(group.share);
      chart.add(group, rebalances);
      paint(doctor, ...findings(diagnosis, actions.open));
      timeline.show(history(rebalances, group), drawTimeline);
      partitions.show(order(group.partitions, isInUse(partitions.element)), (some) =>
        group.share ? sharePartitionTable(some) : partitionTable(some, picture.name),
      );
    },
  };
}

/** Returns a function that puts the worst partitions first, unless all of them fit the table. */
function partitionOrder() {
  /** @type {Map<string, number>} */
  let places = new Map();
  /** @param {Partition} it */
  const key = (it) => `${it.topic}-${it.partition}`;
  /** @param {Partition[]} all @param {boolean} staysPut Keeps the order of the last call. */
  return (all, staysPut) => {
    if (all.length <= PARTITIONS_AT_ONCE) return all;
    /** @param {Partition} it */
    const rank = (it) => (staysPut ? (places.get(key(it)) ?? places.size) : -(it.lag ?? -1));
    const sorted = all.toSorted((a, b) => rank(a) - rank(b));
    places = new Map(sorted.map((it, at) => [key(it), at]));
    return sorted;
  };
}

/** @param {Group} group */
function facts({ protocol, generation, assignor, members, partitions }) {
  const round = `${protocol === "classic" ? "generation" : "epoch"} ${generation}`;
  const parts = [
    count(members.length, "member"),
    count(partitions.length, "partition"),
    round,
    protocol === "share" ? "share group" : `${protocol} protocol`,
  ];
  return [...parts, ...(assignor ? [`${shown(assignor)} assignor`] : [])].join(" · ");
}

/** @param {NonNullable<Group["pause"]>} pause */
function describePause({ scope, actor, timestamp_ms }) {
  const time = new Date(timestamp_ms).toLocaleString();
  return `Paused: ${shown(scope)}. Last changed by ${shown(actor)} on ${time}.`;
}

/** @typedef {ReturnType<typeof groupActions>["open"]} OpenDialog */

/** @param {Action} action @param {OpenDialog} open */
function actionButton(action, open) {
  const name = action.kind === "skip" ? "Park the record…" : "Resume the group…";
  const element = button(name, () =>
    action.kind === "skip"
      ? open("skip", { ...action, copyTo: `${action.topic}.parked` })
      : open("resume"),
  );
  element.dataset.key = JSON.stringify(action);
  return element;
}

/** @param {Diagnosis} diagnosis @param {OpenDialog} open */
function findings({ findings, notes }, open) {
  /** @param {string} kind @param {Finding} it */
  const item = (kind, it) =>
    el(
      "li",
      { class: kind, "data-key": it.kind },
      el("h3", {}, it.summary),
      el("p", { class: "faint" }, it.evidence),
      el("p", {}, ...withCode(it.remedy)),
      !!it.action && actionButton(it.action, open),
    );
  const items = [
    ...findings.map((it) => item("finding", it)),
    ...notes.map((it) => item("note", it)),
  ];
  return [
    !findings.length && el("p", { class: "healthy" }, "Nothing is wrong."),
    el("ul", { class: "findings" }, ...items),
  ];
}

/** @param {string} text */
function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? el("code", {}, part) : part));
}

/**
 * Merges the rebalances with what users have done to the group, the newest first.
 * @param {Rebalance[]} rebalances
 * @param {Group} group
 * @returns {Rebalance[]}
 */
function history(rebalances, { actions = [] }) {
  const entries = actions.map((it) => ({
    ...it,
    start_timestamp_ms: it.timestamp_ms,
    outcome: "action",
  }));
  return [...entries, ...rebalances]
    .sort((a, b) => a.start_timestamp_ms - b.start_timestamp_ms)
    .reverse();
}

/** @param {Rebalance[]} entries */
function drawTimeline(entries) {
  if (!entries.length) return empty("None is on record. Start or stop a member to see one.");
  const items = entries.map((it) =>
    el(
      "li",
      { class: it.outcome, "data-key": `${it.id} ${it.start_timestamp_ms}` },
      el("time", { class: "faint" }, new Date(it.start_timestamp_ms).toLocaleTimeString()),
      el("h3", {}, it.summary),
      ...it.details.map((line) => el("p", {}, line)),
    ),
  );
  return el("ol", { class: "timeline" }, ...items);
}

/** @param {Partition[]} partitions @param {(id: string | null) => HTMLElement} name */
function partitionTable(partitions, name) {
  if (!partitions.length)
    return empty("The group has no commits, and subscribes to no topic that exists.");
  const rows = partitions.map((it) => [
    el("span", {}, link("topics", it.topic), `-${it.partition}`),
    it.paused && !it.member_id ? badge("Paused") : name(it.member_id),
    ...[number(it.lag), seconds(it.lag_seconds)],
    ...[it.committed_offset, it.end_offset].map(number),
  ]);
  return table(["Partition", "Owner", "#Lag", "#Behind", "#Commit", "#End"], rows, [
    "#Commit",
    "#End",
  ]);
}
