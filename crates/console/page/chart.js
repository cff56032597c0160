// A group's lag since the view was opened. The broker keeps no such series.

import { count, el, empty, number, seconds } from "./dom.js";
import { paint } from "./paint.js";

const MIN_SPAN_MS = 30_000;
const MAX_SPAN_MS = 300_000;
/** Of the drawing, which is stretched to fit. */
const SIZE = 1000;

/** @param {string} tag @param {Record<string, string>} attributes @param {Element[]} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function lagChart() {
  const element = el("div");
  /** @type {{ at: number, lag: number }[]} */
  let samples = [];
  /** @param {import("./group.js").Group} group @param {import("./group.js").Rebalance[]} rebalances */
  function add({ lag, lag_seconds, share, partitions }, rebalances) {
    if (lag === null) {
      const text = share
        ? "No start offset is known, so the group has no lag to show."
        : partitions.some((it) => it.committed_offset !== null)
          ? "The lag is unknown, because no replica of one of the partitions answers."
          : "The group has no commits yet, so it has no lag.";
      return paint(element, empty(text));
    }
    const now = Date.now();
    samples = [
      ...samples.filter((it) => now - it.at < MAX_SPAN_MS),
      { at: now, lag: Math.max(0, lag) },
    ];
    const span = Math.max(MIN_SPAN_MS, now - samples[0].at);
    const peak = Math.max(...samples.map((it) => it.lag));
    const x = (/** @type {number} */ at) => Math.round(SIZE * (1 - (now - at) / span));
    const points = samples
      .map((it) => `${x(it.at)},${Math.round(SIZE * (0.99 - (0.97 * it.lag) / (peak || 1)))}`)
      .join(" ");
    const marks = rebalances
      .filter((it) => now - it.start_timestamp_ms < span)
      .map((it) => `M${x(it.start_timestamp_ms)} 0V${SIZE}`);
    const label = `Lag over the last ${seconds(span / 1000)}, at most ${number(peak)}`;
    paint(
      element,
      el(
        "p",
        {},
        el("strong", {}, count(lag, "record")),
        !!lag_seconds && `, the oldest ${seconds(lag_seconds)} old`,
      ),
      el(
        "div",
        { class: "axis" },
        el("span", {}, `peak ${number(peak)}`),
        el("span", {}, "dashed: a rebalance"),
      ),
      shape(
        "svg",
        {
          viewBox: `0 0 ${SIZE} ${SIZE}`,
          preserveAspectRatio: "none",
          role: "img",
          "aria-label": label,
        },
        shape("polygon", {
          class: "area",
          points: `${x(samples[0].at)},${SIZE} ${points} ${SIZE},${SIZE}`,
        }),
        shape("path", { class: "mark", d: marks.join("") }),
        shape("polyline", { class: "curve", points }),
      ),
      el(
        "div",
        { class: "axis" },
        el("span", {}, `${seconds(span / 1000)} ago`),
        el("span", {}, "now"),
      ),
    );
  }
  return { element, add };
}
