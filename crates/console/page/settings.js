// A topic's settings: the value that is in effect, where it comes from, and a dialog to change it.

import { button, bytes, el, empty, field, seconds, section, shown, table } from "./dom.js";
import { openForm } from "./form_dialog.js";
import { get, post, Refusal, sentence } from "./http.js";
import { paint } from "./paint.js";
import { data } from "./record_table.js";

/** @typedef {{ name: string, value: string | null, source: string, description: string | null }} Setting */

/** @type {Record<string, string>} */
const SOURCES = {
  topic: "This topic",
  broker: "This broker",
  cluster: "The cluster",
  static: "The broker's start-up settings",
  default: "Default",
};

/** @param {string} name @param {string} path @returns {import("./topic.js").Tab} */
export function settingsTab(name, path) {
  const [status, list] = [el("p", { role: "status", class: "status" }), el("div")];

  /** @param {Setting} it */
  function row(it) {
    const change = button("Change…", () => openChange(it));
    change.ariaLabel = `Change ${it.name}`;
    const source = SOURCES[it.source];
    return [
      el("code", {}, it.name),
      el(
        "div",
        {},
        value(it),
        el("p", { class: it.source === "topic" ? "own" : "origin" }, source),
      ),
      change,
    ];
  }

  /** @param {Setting} setting */
  function openChange(setting) {
    const input = el("input", { value: setting.value ?? "", spellcheck: "false" });
    const inherit = el("input", { type: "checkbox" });
    inherit.onchange = () => {
      input.disabled = inherit.checked;
    };
    const reset = el("label", { class: "check" }, inherit, "Go back to the inherited value");
    reset.hidden = setting.source !== "topic";
    /** @param {boolean} dry_run */
    const send = (dry_run) => {
      const configs = { [setting.name]: inherit.checked ? null : input.value };
      return post(`${path}/configs`, { configs, dry_run });
    };
    const change = () => {
      const target = inherit.checked ? "the inherited value" : `"${shown(input.value)}"`;
      return `${setting.name} from "${shown(setting.value ?? "")}" to ${target}`;
    };
    paint(status);
    openForm({
      heading: `Change a setting: ${shown(name)}`,
      effect: setting.description ?? "The change takes effect at once.",
      fields: [field(setting.name, input), reset],
      verb: "Confirm",
      preview: () => send(true).then(() => `This will change ${change()}.`),
      submit: () => send(false).then(() => paint(status, `Changed ${change()}.`)),
    });
  }

  return {
    content: [status, section("Settings", list)],
    async refresh() {
      try {
        const { configs } = /** @type {{ configs: Setting[] }} */ (await get(`${path}/configs`));
        const own = configs.filter((it) => it.source === "topic").map((it) => it.name);
        const summary = own.length ? `This topic sets ${own.join(", ")}.` : "All are inherited.";
        paint(
          list,
          el("p", { class: "faint" }, summary),
          table(["Setting", "Value and source", "#Action"], configs.map(row)),
        );
      } catch (failure) {
        // A user may have the right to see a topic, but not its settings.
        if (!(failure instanceof Refusal && failure.status === 403)) throw failure;
        paint(list, empty(sentence(failure)));
      }
    },
  };
}

/** Adds a large number of milliseconds or bytes in a unit that is easier to read. @param {Setting} it */
function value({ name, value: text }) {
  const amount = Number(text);
  const format = name.endsWith(".ms") ? () => seconds(amount / 1000) : () => bytes(amount);
  const hasUnit = /\.(ms|bytes)$/.test(name) && amount >= 1000 && amount < 1e15;
  return el("span", {}, data(text), hasUnit && el("span", { class: "faint" }, ` (${format()})`));
}
