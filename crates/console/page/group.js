// One group, live: its members, its lag, its rebalances and the doctor's findings.

import { lagChart } from "./chart.js";
import {
  badge,
  count,
  el,
  empty,
  get,
  link,
  number,
  paged,
  paint,
  seconds,
  section,
  shown,
  table,
} from "./dom.js";
import { memberPicture } from "./members.js";

/** @typedef {{ member_id: string, label: string, host: string }} Member */
/**
 * @typedef {object} Partition
 * @property {string} topic
 * @property {number} partition
 * @property {string | null} member_id
 * @property {number | null} committed_offset
 * @property {number} end_offset
 * @property {number | null} lag
 * @property {number | null} lag_seconds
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
 * @property {Member[]} members
 * @property {Partition[]} partitions
 * @property {Rebalance | null} rebalancing
 */
/** @typedef {{ summary: string, evidence: string, remedy: string }} Finding */
/** @typedef {{ findings: Finding[], notes: Finding[] }} Diagnosis */

/**
 * @param {string} id
 * @returns {import("./dom.js").View}
 */
export function groupView(id) {
  const path = `groups/${encodeURIComponent(id)}`;
  const [title, doctor] = [el("div", { class: "title" }, el("h1", {}, shown(id))), el("div")];
  const [picture, chart] = [memberPicture(), lagChart()];
  /** @type {ReturnType<typeof paged<Rebalance>>} */
  const timeline = paged(5);
  /** @type {ReturnType<typeof paged<Partition>>} */
  const partitions = paged(25);
  const left = [
    section("Lag", chart.element),
    section("Doctor", doctor),
    section("Partitions", partitions.element),
  ];
  return {
    title: id,
    content: [
      title,
      section("Members", picture.element),
      el(
        "div",
        { class: "columns" },
        el("div", { class: "stack" }, ...left),
        section("Rebalances", timeline.element),
      ),
    ],
    async refresh() {
      const asked = ["", "/rebalances?max_moved=0", "/doctor"].map((part) => get(path + part));
      const [group, past, diagnosis] = /** @type {[Group, Rebalance[], Diagnosis]} */ (
        await Promise.all(asked)
      );
      const { rebalancing } = group;
      const rebalances =
        rebalancing && rebalancing.id !== past.at(-1)?.id ? [...past, rebalancing] : past;
      paint(
        title,
        el("h1", {}, shown(id)),
        badge(group.state),
        el("span", { class: "faint" }, facts(group)),
      );
      picture.show(group);
      chart.add(group, rebalances);
      paint(doctor, ...findings(diagnosis));
      timeline.show(rebalances.toReversed(), drawTimeline);
      const worstFirst = group.partitions.toSorted((a, b) => (b.lag ?? -1) - (a.lag ?? -1));
      const isShort = group.partitions.length <= 25;
      partitions.show(isShort ? group.partitions : worstFirst, (some) =>
        partitionTable(some, picture.name),
      );
    },
  };
}

/** @param {Group} group */
function facts({ protocol, generation, assignor, members, partitions }) {
  const round = `${protocol === "classic" ? "generation" : "epoch"} ${generation}`;
  const parts = [
    count(members.length, "member"),
    count(partitions.length, "partition"),
    round,
    `${protocol} protocol`,
  ];
  return [...parts, ...(assignor ? [`${shown(assignor)} assignor`] : [])].join(" · ");
}

/** @param {Diagnosis} diagnosis */
function findings({ findings, notes }) {
  /** @param {string} kind @param {Finding} it */
  const item = (kind, it) =>
    el(
      "li",
      { class: kind },
      el("h3", {}, it.summary),
      el("p", { class: "faint" }, it.evidence),
      el("p", {}, ...withCode(it.remedy)),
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

/** @param {Rebalance[]} rebalances */
function drawTimeline(rebalances) {
  if (!rebalances.length)
    return empty("None since the broker started. Start or stop a member to see one.");
  const items = rebalances.map((it) =>
    el(
      "li",
      { class: it.outcome },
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
    name(it.member_id),
    ...[number(it.lag), seconds(it.lag_seconds)],
    ...[it.committed_offset, it.end_offset].map(number),
  ]);
  return table(["Partition", "Owner", "#Lag", "#Behind", "#Commit", "#End"], rows);
}
