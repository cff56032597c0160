// The fields of each action's dialog, and the request that they stand for.

import { el, field } from "./dom.js";

/** @typedef {"pause" | "resume" | "reset-offsets" | "skip"} Route */
/** @typedef {{ topic?: string, partition?: number, offset?: number, copyTo?: string }} Preset */
/** @typedef {{ fields: HTMLElement[], read: () => object }} Part */

/**
 * @param {Route} route
 * @param {import("./group.js").Group} group
 * @param {Preset} preset
 * @returns {Part}
 */
export function actionForm(route, group, preset) {
  const topics = [...new Set(group.partitions.map((it) => it.topic))];
  const parts = [
    route === "skip" ? record(topics, preset) : scope(topics),
    ...(route === "reset-offsets" ? [target()] : []),
    ...(route === "resume" ? [] : [waiting()]),
  ];
  return {
    fields: parts.flatMap((it) => it.fields),
    read: () => Object.assign({}, ...parts.map((it) => it.read())),
  };
}

/** @param {string[]} topics @returns {Part} */
function scope(topics) {
  const topic = select([["", "The whole group"], ...topics.map(sameLabel)]);
  const partitions = el("input", {
    placeholder: "all, or 0,2",
    size: "10",
    pattern: String.raw`\s*(\d+\s*(,\s*\d+\s*)*)?`,
    title: "Partition numbers, such as 0,2",
    disabled: "",
  });
  topic.onchange = () => {
    partitions.disabled = !topic.value;
  };
  return {
    fields: [field("Topic", topic), field("Partitions", partitions)],
    read() {
      const numbers = partitions.value.match(/\d+/g)?.map(Number);
      return topic.value ? { topics: [{ topic: topic.value, partitions: numbers }] } : {};
    },
  };
}

/** @returns {Part} */
function target() {
  const kind = select([
    ["shift_by", "By a number of offsets"],
    ["to_timestamp_ms", "To a time"],
    ["to_offset", "To an offset"],
    ["to_earliest", "To the start"],
    ["to_latest", "To the end"],
  ]);
  /** @type {Record<string, [string, HTMLInputElement]>} */
  const inputs = {
    shift_by: ["Shift", el("input", { type: "number", placeholder: "-100", required: "" })],
    to_timestamp_ms: ["Local time", el("input", { type: "datetime-local", required: "" })],
    to_offset: ["Offset", el("input", { type: "number", min: "0", required: "" })],
  };
  const slot = el("div");
  const showInput = () => {
    slot.hidden = !inputs[kind.value];
    slot.replaceChildren(slot.hidden ? "" : field(...inputs[kind.value]));
  };
  kind.onchange = showInput;
  showInput();
  return {
    fields: [field("Move", kind), slot],
    read() {
      const input = inputs[kind.value]?.[1];
      if (!input) return { [kind.value]: true };
      const isTime = kind.value === "to_timestamp_ms";
      return { [kind.value]: isTime ? new Date(input.value).getTime() : input.valueAsNumber };
    },
  };
}

/** @param {string[]} topics @param {Preset} preset @returns {Part} */
function record(topics, preset) {
  const topic = select(topics.map(sameLabel));
  const first = String(preset.partition ?? 0);
  const partition = el("input", { type: "number", min: "0", required: "", value: first });
  const copyTo = el("input", { placeholder: "no copy", value: preset.copyTo ?? "" });
  topic.required = true;
  topic.value = preset.topic ?? topic.value;
  // The doctor's evidence is about one record, and holds for no other.
  topic.disabled = partition.disabled = preset.offset !== undefined;
  return {
    fields: [field("Topic", topic), field("Partition", partition), field("Copy to topic", copyTo)],
    read: () => ({
      topic: topic.value,
      partition: partition.valueAsNumber,
      offset: preset.offset,
      copy_to: copyTo.value.trim() || null,
    }),
  };
}

/** @returns {Part} */
function waiting() {
  const seconds = el("input", { type: "number", min: "1", max: "600", required: "", value: "30" });
  const evict = el("input", { type: "checkbox" });
  const check = el("label", { class: "check" }, evict, "Evict stuck members after that time");
  return {
    fields: [el("div", { class: "row" }, field("Seconds to wait", seconds), check)],
    read: () => ({ timeout_ms: seconds.valueAsNumber * 1000, evict: evict.checked }),
  };
}

/** @param {string[][]} choices Each has a value and a label. */
function select(choices) {
  return el("select", {}, ...choices.map(([value, label]) => el("option", { value }, label)));
}

/** @param {string} value */
function sameLabel(value) {
  return [value, value];
}
