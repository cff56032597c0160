// The dialogs that create a topic and write a record.

import { button, el, field, shown } from "./dom.js";
import { openForm } from "./form_dialog.js";
import { post } from "./http.js";
import { paint } from "./paint.js";

export function createTopicButton() {
  return button("Create a topic…", () => {
    const name = el("input", { required: "", spellcheck: "false" });
    const partitions = el("input", { type: "number", min: "1", max: "2147483647" });
    partitions.placeholder = "default";
    const configs = el("textarea", { rows: "3", placeholder: "cleanup.policy=compact" });
    openForm({
      heading: "Create a topic",
      effect: "The topic inherits the broker's value for each setting that you leave out.",
      fields: [
        field("Name", name),
        field("Partitions", partitions),
        field("Settings, one on each line", configs),
      ],
      verb: "Create",
      async submit() {
        const settings = pairs(configs.value).map((pair) => pair.map((it) => it.trim()));
        await post("topics", {
          topic: name.value,
          partitions: partitions.value ? partitions.valueAsNumber : null,
          configs: Object.fromEntries(settings),
        });
        location.hash = `#/topics/${encodeURIComponent(name.value)}`;
      },
    });
  });
}

/** @param {string} name @param {string} path @param {HTMLElement} status Shows the outcome. */
export function writeRecordButton(name, path, status) {
  return button("Write a record…", () => {
    const key = el("input", { placeholder: "null", spellcheck: "false" });
    const value = el("textarea", { rows: "6", spellcheck: "false" });
    const isNull = el("input", { type: "checkbox" });
    const headers = el("textarea", { rows: "2", placeholder: "source=page" });
    const partition = el("input", { type: "number", min: "0", max: "2147483647" });
    partition.placeholder = "by key";
    isNull.onchange = () => {
      value.disabled = isNull.checked;
    };
    paint(status);
    openForm({
      heading: `Write a record: ${shown(name)}`,
      effect: "The key and the value are written as text, without a schema. This cannot be undone.",
      fields: [
        field("Key", key),
        field("Value", value),
        el("label", { class: "check" }, isNull, "Write a tombstone, whose value is null"),
        field("Headers, one on each line", headers),
        field("Partition", partition),
      ],
      verb: "Write",
      async submit() {
        const record = {
          key: key.value || null,
          value: isNull.checked ? null : value.value,
          headers: pairs(headers.value).map(([key, value]) => ({ key, value })),
          partition: partition.value ? partition.valueAsNumber : null,
        };
        await post(`${path}/records`, { records: [record] });
        paint(status, "Wrote the record.");
      },
    });
  });
}

/** Splits each line that is not blank at its first `=`. @param {string} text */
function pairs(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`the line "${line}" must have the form name=value`);
    return [line.slice(0, at), line.slice(at + 1)];
  });
}
