// The picture of a group's members and the partitions that each has.

import { count, el, empty, exact, number, paged, shown } from "./dom.js";

/** @typedef {import("./group.js").Partition} Partition */
/** @typedef {import("./group.js").GroupMember} Member */

const HUES = 8;
/** A larger group shows ranges in place of each partition. */
const MAX_CHIPS = 300;
const MAX_RANGES = 8;
const MAX_TOPICS = 6;
/** How long a partition stands out after it has moved. */
const MOVED_MS = 4000;
/** A table shows this many characters from the start of a long label, and this many from its end. */
const [LABEL_START, LABEL_END] = [8, 17];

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
    return el(
      "li",
      { class: hasMoved ? "moved" : "", "data-key": key(it) },
      String(it.partition),
      lag,
    );
  }

  /** @param {Member | null} member @param {Partition[]} owned @param {boolean} hasChips */
  function card(member, owned, hasChips) {
    const topics = [...Map.groupBy(owned, (it) => it.topic)];
    const lists = topics
      .slice(0, MAX_TOPICS)
      .flatMap(([topic, partitions]) => [
        el(
          "p",
          { "data-key": topic },
          topic,
          !hasChips && ` ${ranges(partitions.map((it) => it.partition))}`,
        ),
        hasChips && el("ul", { class: "chips", "data-key": topic }, ...partitions.map(chip)),
      ]);
    const look = looks.get(member?.member_id ?? null);
    const vacancy = owned.every((it) => it.paused) ? "Paused" : "Without an owner";
    const share = owned.length ? count(owned.length, "partition") : "idle";
    return el(
      "li",
      member
        ? {
            class: `member hue-${look?.hue}`,
            title: shown(member.member_id),
            "data-key": member.member_id,
          }
        : { class: "unowned" },
      el("h3", {}, look ? exact(look.label) : vacancy),
      el("p", { class: "faint" }, member ? `${share} · ${member.host}` : share),
      typeof member?.acquired_count === "number" &&
        el("p", {}, el("strong", {}, `holds ${count(member.acquired_count, "record")}`)),
      ...lists,
      topics.length > MAX_TOPICS &&
        el("p", {}, `and ${count(topics.length - MAX_TOPICS, "more topic")}`),
    );
  }

  return {
    element: cards.element,
    /** @param {string | null} id */
    name(id) {
      const label = looks.get(id)?.label ?? (id ? "a former member" : "–");
      const attributes = { class: `owner hue-${looks.get(id)?.hue}`, title: label };
      return el("span", attributes, exact(shortened(label)));
    },
    /** @param {import("./group.js").Group} group */
    show({ members, partitions, share }) {
      const hasChips = partitions.length <= MAX_CHIPS;
      const owned = partitionsByMember(members, partitions);
      dress(members);
      track(hasChips ? partitions : []);
      const sorted = members.toSorted((a, b) =>
        a.label.localeCompare(b.label, "en", { numeric: true }),
      );
      cards.show(owned.has(null) && members.length ? [...sorted, null] : sorted, (some) => {
        if (!some.length)
          return empty(
            `No members. The group keeps its ${share ? "start offsets" : "commits"}, and the next member goes on from them.`,
          );
        const all = some.map((it) => card(it, owned.get(it?.member_id ?? null) ?? [], hasChips));
        const legend = `Each box is a partition. A filled box has changed its owner in the last ${MOVED_MS / 1000} s.`;
        return el(
          "div",
          {},
          el("ul", { class: "members" }, ...all),
          hasChips && partitions.length > 0 && el("p", { class: "legend" }, legend),
        );
      });
    },
  };
}

/**
 * In a share group, several members may have one partition. Those that none has are under `null`.
 * @param {Member[]} members
 * @param {Partition[]} partitions
 */
function partitionsByMember(members, partitions) {
  const byKey = new Map(partitions.map((it) => [key(it), it]));
  /** @type {Map<string | null, Partition[]>} */
  const owned = new Map(
    members.map((it) => [it.member_id, it.partitions.flatMap((one) => byKey.get(key(one)) ?? [])]),
  );
  const taken = new Set([...owned.values()].flat());
  const vacant = partitions.filter((it) => !taken.has(it));
  return vacant.length ? owned.set(null, vacant) : owned;
}

/** Keeps the end of a label, which tells the members of one application apart. @param {string} label */
function shortened(label) {
  if (label.length <= LABEL_START + LABEL_END) return label;
  const all = [...new Intl.Segmenter().segment(label)].map((it) => it.segment);
  if (all.length <= LABEL_START + LABEL_END) return label;
  return [...all.slice(0, LABEL_START), "…", ...all.slice(-LABEL_END)].join("");
}

/** @param {{ topic: string, partition: number }} it */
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
