// What only a share group has: the records that its workers hold, and those that it has given up.

import { badge, count, el, empty, link, number, paged, seconds, section, table } from "./dom.js";
import { paint } from "./paint.js";

/** @typedef {import("./group.js").Member} Member */
/** @typedef {import("./group.js").Partition} Partition */
/** @typedef {{ topic: string, partition: number, first_offset: number, last_offset: number, delivery_count: number, member_id: string | null }} Range */
/** @typedef {Range & { state: "acquired" | "available" | "archiving", held_ms: number | null, lock_left_ms: number | null, last_return: string | null }} InFlight */
/** @typedef {Range & { reason: "rejected" | "delivery-limit", timestamp_ms: number, copied: boolean, dead_letter: { topic: string, partition: number, offset: number } | null }} GivenUp */
/**
 * @typedef {object} Share
 * @property {boolean} available
 * @property {number} delivery_count_limit
 * @property {number} lock_duration_ms
 * @property {number} max_record_locks
 * @property {InFlight[]} in_flight
 * @property {number} in_flight_range_count
 * @property {GivenUp[]} given_up
 */
/** @typedef {(id: string | null) => HTMLElement} Name */

const UNAVAILABLE = "This is unknown just now, because the leader of a partition does not answer.";
/** @type {Record<string, string>} */
const RETURNS = {
  released: "Released",
  "lock-expired": "Lock timed out",
  "session-closed": "Worker closed",
};

/** @param {Name} name Shows a member in its colour. */
export function shareRecords(name) {
  /** @type {ReturnType<typeof paged<InFlight>>} */
  const inFlight = paged(10);
  /** @type {ReturnType<typeof paged<GivenUp>>} */
  const givenUp = paged(5);
  const limits = el("p", { class: "faint" });
  const element = el(
    "div",
    { class: "stack", hidden: "" },
    section("Records in flight", limits, inFlight.element),
    section("Given up", givenUp.element),
  );
  /** @param {Share | undefined} share */
  function show(share) {
    element.hidden = !share;
    if (!share) return;
    paint(limits, describeLimits(share));
    /** @param {string} text */
    const none = (text) => empty(share.available ? text : UNAVAILABLE);
    inFlight.show(share.in_flight, (some) =>
      some.length ? inFlightTable(some, share, name) : none("No record is in flight."),
    );
    givenUp.show(share.given_up.toReversed(), (some) =>
      some.length ? givenUpTable(some, name) : none("No record has been given up."),
    );
  }
  return { element, show };
}

/** @param {Share} share */
function describeLimits(share) {
  const { length } = share.in_flight;
  const cut =
    share.in_flight_range_count > length
      ? ` Of ${number(share.in_flight_range_count)} ranges, these ${length} were delivered most often or held longest.`
      : "";
  return `A lock lasts ${seconds(share.lock_duration_ms / 1000)}, and a record is delivered at most ${count(share.delivery_count_limit, "time")}.${cut}`;
}

/** @param {{ first_offset: number, last_offset: number }} range */
function offsets({ first_offset: first, last_offset: last }) {
  return first === last ? String(first) : `${first}–${last}`;
}

/** @param {{ topic: string, partition: number }} it @param {string} [rest] */
function place({ topic, partition }, rest = "") {
  return el("span", {}, link("topics", topic), `-${partition}${rest}`);
}

/** @param {InFlight[]} ranges @param {Share} share @param {Name} name */
function inFlightTable(ranges, share, name) {
  /** @param {InFlight} it */
  const holder = (it) => {
    if (it.state === "acquired") return name(it.member_id);
    return badge(it.state === "available" ? "Waits for a worker" : "Being given up");
  };
  const rows = ranges.map((it) => [
    place(it, ` at ${offsets(it)}`),
    el(
      "span",
      { class: it.delivery_count > 1 ? "repeated" : "" },
      `${it.delivery_count} of ${share.delivery_count_limit}`,
    ),
    holder(it),
    ...[it.held_ms, it.lock_left_ms].map((ms) => seconds(ms === null ? null : ms / 1000)),
    RETURNS[it.last_return ?? ""] ?? "–",
  ]);
  return table(["Records", "Delivery", "Held by", "#Held for", "#Lock left", "#Came back"], rows);
}

/** @param {GivenUp[]} ranges @param {Name} name */
function givenUpTable(ranges, name) {
  const rows = ranges.map((it) => [
    place(it, ` at ${offsets(it)}`),
    badge(it.reason === "rejected" ? "Rejected" : `Delivered ${count(it.delivery_count, "time")}`),
    it.dead_letter
      ? place(it.dead_letter, ` at ${it.dead_letter.offset}`)
      : it.copied
        ? "A topic that you may not see"
        : "No copy",
    name(it.member_id),
    new Date(it.timestamp_ms).toLocaleTimeString(),
  ]);
  return table(["Records", "Why", "Dead letter", "Last worker", "#When"], rows);
}

/** @param {Partition[]} partitions */
export function sharePartitionTable(partitions) {
  if (!partitions.length) return empty("The group subscribes to no topic that exists.");
  const rows = partitions.map((it) => [
    el(
      "span",
      {},
      place(it),
      " ",
      it.paused && badge("Paused"),
      !!it.at_lock_limit && badge("At the lock limit"),
    ),
    number(it.lag),
    seconds(it.lag_seconds),
    ...[it.in_flight_count ?? null, it.start_offset ?? null, it.end_offset].map(number),
  ]);
  return table(["Partition", "#Lag", "#Behind", "#In flight", "#Start", "#End"], rows);
}
