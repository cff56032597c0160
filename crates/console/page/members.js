// The picture of a group's members and the partitions that each has.

import { count, el, empty, number, paged, shown } from "./dom.js";

/** @typedef {import("./group.js").Partition} Partition */
/** @typedef {import("./group.js").Member} Member */

const HUES = 8;
/** A larger group shows ranges in place of each partition. */
const MAX_CHIPS = 300;
const MAX_RANGES = 8;
const MAX_TOPICS = 6;
/** How long a partition stands out after it has moved. */
const MOVED_MS = 4000;

export function memberPicture() {
  /** @type {ReturnType<typeof paged<Member | null>>} */
  const cards = paged(48);
  /** @type {Map<string | null, { hue: number, label: string }>} */
  let looks = new Map();
  /** @type {Map<string, { owner: string | null, since: number }>} */
  let places = new Map();

  /** A member keeps its colour, and a new one gets the least used. @param {Member[]} members */
  function dress(members) {
    const uses = Array(HUES).fill(0);
    for (const { member_id } of members) uses[looks.get(member_id)?.hue ?? -1]++;
    const pick = () => {
      const hue = uses.indexOf(Math.min(...uses));
      uses[hue]++;
      return hue;
    };
    looks = new Map(
      members.map((it) => [
        it.member_id,
        { hue: looks.get(it.member_id)?.hue ?? pick(), label: shown(it.label) },
      ]),
    );
  }

  /** @param {Partition[]} partitions */
  function track(partitions) {
    const place = (/** @type {Partition} */ it) => {
      const before = places.get(key(it));
      return before?.owner === it.member_id
        ? before
        : { owner: it.member_id, since: before ? Date.now() : 0 };
    };
    places = new Map(partitions.map((it) => [key(it), place(it)]));
  }

  /** @param {Partition} it */
  function chip(it) {
    const hasMoved = Date.now() - (places.get(key(it))?.since ?? 0) < MOVED_MS;
    const lag = el("small", {}, it.lag === null ? "lag –" : `lag ${number(it.lag)}`);
    return el("li", { class: hasMoved ? "moved" : "" }, String(it.partition), lag);
  }

  /** @param {Member | null} member @param {Partition[]} owned @param {boolean} hasChips */
  function card(member, owned, hasChips) {
    const topics = [...Map.groupBy(owned, (it) => it.topic)];
    const lists = topics
      .slice(0, MAX_TOPICS)
      .flatMap(([topic, partitions]) => [
        el("p", {}, topic, !hasChips && ` ${ranges(partitions.map((it) => it.partition))}`),
        hasChips && el("ul", { class: "chips" }, ...partitions.map(chip)),
      ]);
    const look = looks.get(member?.member_id ?? null);
    const vacancy = owned.every((it) => it.paused) ? "Paused" : "Without an owner";
    const share = owned.length ? count(owned.length, "partition") : "idle";
    return el(
      "li",
      member
        ? { class: `member hue-${look?.hue}`, title: shown(member.member_id) }
        : { class: "unowned" },
      el("h3", {}, look?.label ?? vacancy),
      el("p", { class: "faint" }, member ? `${share} · ${member.host}` : share),
      ...lists,
      topics.length > MAX_TOPICS &&
        el("p", {}, `and ${count(topics.length - MAX_TOPICS, "more topic")}`),
    );
  }

  return {
    element: cards.element,
    /** @param {string | null} id */
    name: (id) =>
      el("span", { class: `owner hue-${looks.get(id)?.hue}` }, looks.get(id)?.label ?? "–"),
    /** @param {import("./group.js").Group} group */
    show({ members, partitions }) {
      const hasChips = partitions.length <= MAX_CHIPS;
      const owned = Map.groupBy(partitions, (it) => it.member_id);
      dress(members);
      track(hasChips ? partitions : []);
      const sorted = members.toSorted((a, b) =>
        a.label.localeCompare(b.label, "en", { numeric: true }),
      );
      cards.show(owned.has(null) && members.length ? [...sorted, null] : sorted, (some) => {
        if (!some.length)
          return empty(
            "No members. The group keeps its commits, and the next member goes on from them.",
          );
        return el(
          "ul",
          { class: "members" },
          ...some.map((it) => card(it, owned.get(it?.member_id ?? null) ?? [], hasChips)),
        );
      });
    },
  };
}

/** @param {Partition} it */
function key(it) {
  return `${it.topic}-${it.partition}`;
}

/** @param {number[]} indexes In order. */
function ranges(indexes) {
  const starts = indexes.filter((index, at) => indexes[at - 1] !== index - 1);
  const ends = indexes.filter((index, at) => indexes[at + 1] !== index + 1);
  const runs = starts
    .slice(0, MAX_RANGES)
    .map((start, at) => (start === ends[at] ? start : `${start}–${ends[at]}`));
  return runs.join(", ") + (starts.length > MAX_RANGES ? ", …" : "");
}
