// The dialog that pauses a group, resumes it, moves its offsets or skips a record. Nothing happens
// until the user has seen a preview of exactly what the fields say, and has confirmed it.

import { actionForm } from "./action_forms.js";
import { button, count, el, exact, number, paged, shown, table } from "./dom.js";
import { post, sentence } from "./http.js";
import { paint } from "./paint.js";
import { data } from "./record_table.js";

/** @typedef {import("./action_forms.js").Route} Route */
/** @typedef {import("./action_forms.js").Preset} Preset */
/** @typedef {import("./group.js").Group} Group */
/** @typedef {import("./group.js").Member} Member */
/** @typedef {{ topic: string, partition: number, owner: Member | null, old_offset: number | null, new_offset: number | null }} Change */
/**
 * @typedef {object} Report
 * @property {Change[]} partitions
 * @property {Member[]} evicted
 * @property {{ topic: string, partition: number }[]} from_earliest
 * @property {{ offset: number, key_text: string | null, value_text: string | null }} [record]
 * @property {{ topic: string, partition: number | null, offset: number | null } | null} [copy]
 */

/** @type {Record<Route, { name: string, done: string, effect: string }>} */
const ACTIONS = {
  pause: {
    name: "Pause",
    done: "Paused",
    effect: "The members keep running, and read nothing from these partitions until you resume.",
  },
  resume: {
    name: "Resume",
    done: "Resumed",
    effect: "The members read these partitions again, from the group's commits.",
  },
  "reset-offsets": {
    name: "Move offsets",
    done: "Moved the offsets of",
    effect:
      "The members give up these partitions, and read on from the new offsets. A shift counts from the commits that they make then.",
  },
  skip: {
    name: "Skip a record",
    done: "Skipped",
    effect: "The group steps over this record, and reads on. The record stays in its topic.",
  },
};

/** @type {Partial<Record<Route, string>>} A share group has only these actions. */
const SHARE_EFFECTS = {
  pause: "The workers keep running, and get no new record from these partitions until you resume.",
  resume: "The workers get records from these partitions again.",
};

/** @param {string} id @param {string} path The group's route. */
export function groupActions(id, path) {
  const [status, dialogs] = [el("p", { role: "status", class: "status" }), el("div")];
  /** @type {Group | undefined} */
  let group;
  /** @type {Set<HTMLElement>} Each running action shows here whom it waits for. */
  const waits = new Set();

  /** @param {Route} route @param {Preset} preset */
  function open(route, preset = {}) {
    if (!group) return;
    const dialog = actionDialog({ id, path, route, preset, group, status, waits });
    dialog.addEventListener("close", () => {
      dialog.remove();
      // The finding whose button opened the dialog may be gone.
      if (document.activeElement === document.body) buttons[0].focus({ preventScroll: true });
    });
    dialogs.append(dialog);
    dialog.showModal();
  }

  const routes = /** @type {Route[]} */ (Object.keys(ACTIONS));
  const buttons = routes.map((route) => button(`${ACTIONS[route].name}…`, () => open(route)));
  const bar = el("div", { class: "buttons", role: "group", "aria-label": "Actions" }, ...buttons);
  return {
    element: el("div", {}, bar, status, dialogs),
    open,
    /** @param {Group} latest */
    show(latest) {
      group = latest;
      for (const [at, route] of routes.entries())
        buttons[at].hidden = !!group.share && !SHARE_EFFECTS[route];
      const awaited = labels(group.waiting_for);
      for (const wait of waits) paint(wait, `Waiting for ${awaited || "the members"}…`);
    },
  };
}

/**
 * @param {{ id: string, path: string, route: Route, preset: Preset, group: Group, status: HTMLElement, waits: Set<HTMLElement> }} context
 */
function actionDialog({ id, path, route, preset, group, status, waits }) {
  const { name, effect } = ACTIONS[route];
  const form = actionForm(route, group, preset);
  const fields = el("fieldset", {}, ...form.fields);
  const previewButton = el("button", {}, "Preview");
  const formElement = el("form", {}, fields);
  fields.append(previewButton);
  const preview = el("div", { class: "preview", "aria-live": "polite" });
  const [progress, trouble] = [el("p", { role: "status" }), el("p", { role: "alert" })];
  const cancel = el("button", { type: "button" }, "Cancel");
  const confirm = el("button", { type: "button", class: "primary" }, "Confirm");
  const dialog = el(
    "dialog",
    { "aria-label": name },
    el("h2", {}, `${name}: ${shown(id)}`),
    el("p", { class: "faint" }, (group.share && SHARE_EFFECTS[route]) || effect),
    formElement,
    preview,
    progress,
    trouble,
    el("div", { class: "buttons" }, cancel, confirm),
  );
  /** @type {object | null} The request that the preview on the screen stands for. */
  let previewed = null;
  let edition = 0;

  function dropPreview() {
    edition++;
    previewed = null;
    confirm.disabled = true;
    preview.replaceChildren(el("p", { class: "empty" }, "Press Preview to see what would happen."));
  }

  async function loadPreview() {
    dropPreview();
    paint(trouble);
    const asked = edition;
    try {
      const body = form.read();
      const report = /** @type {Report} */ (
        await post(`${path}/${route}`, { ...body, dry_run: true })
      );
      if (asked !== edition) return;
      preview.replaceChildren(drawPreview(route, report));
      // Only the record that the user has seen may be skipped.
      previewed = report.record ? { ...body, offset: report.record.offset } : body;
      confirm.disabled = false;
    } catch (failure) {
      if (asked === edition) paint(trouble, explain(failure));
    }
  }

  async function execute() {
    const body = previewed;
    if (!body) return;
    previewed = null;
    cancel.textContent = "Close";
    cancel.focus();
    confirm.disabled = fields.disabled = true;
    paint(status);
    paint(progress, "Waiting for the members…");
    waits.add(progress);
    try {
      const report = /** @type {Report} */ (await post(`${path}/${route}`, body));
      paint(status, outcome(route, report));
      dialog.close();
    } catch (failure) {
      dropPreview();
      fields.disabled = false;
      paint(dialog.open ? trouble : status, explain(failure));
    }
    waits.delete(progress);
    paint(progress);
  }

  formElement.oninput = dropPreview;
  formElement.onsubmit = (event) => {
    event.preventDefault();
    loadPreview();
  };
  cancel.onclick = () => dialog.close();
  confirm.onclick = execute;
  if (formElement.checkValidity()) loadPreview();
  else dropPreview();
  return dialog;
}

/** @param {Route} route @param {Report} report */
function drawPreview(route, { partitions, record, copy }) {
  /** @param {Change} it */
  const place = (it) => `${it.topic}-${it.partition}`;
  if (record) {
    const texts = [record.key_text, record.value_text].map(data);
    const row = [place(partitions[0]), number(record.offset), ...texts];
    const fate = copy ? `It is first copied to ${shown(copy.topic)}.` : "No copy of it is made.";
    return el("div", {}, table(["Partition", "#Offset", "Key", "Value"], [row]), el("p", {}, fate));
  }
  if (!partitions.length) return el("p", { class: "empty" }, "No partition would change just now.");
  const moves = route === "reset-offsets";
  const headings = ["Partition", "Owner", ...(moves ? ["#Commit", "#New offset"] : [])];
  /** @param {Change} it */
  const row = (it) => [
    place(it),
    it.owner ? exact(it.owner.label) : "–",
    ...(moves ? [it.old_offset, it.new_offset].map(number) : []),
  ];
  /** @type {ReturnType<typeof paged<Change>>} */
  const list = paged(8);
  list.show(partitions, (some) => table(headings, some.map(row)));
  return list.element;
}

/** @param {Route} route @param {Report} report */
function outcome(route, { partitions, evicted, from_earliest, record, copy }) {
  const what = record
    ? `offset ${record.offset} of ${partitions[0].topic}-${partitions[0].partition}`
    : count(partitions.length, "partition");
  const sentences = [
    `${ACTIONS[route].done} ${what}.`,
    copy && `Its copy is at offset ${copy.offset} of ${copy.topic}-${copy.partition}.`,
    evicted.length > 0 && `Evicted ${labels(evicted)}.`,
    from_earliest.length > 0 &&
      `The group will read ${from_earliest.map((it) => `${it.topic}-${it.partition}`).join(", ")} from the earliest offset, because it had no commit there and its position was unknown.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @param {unknown} failure */
function explain(failure) {
  const { cause } = /** @type {{ cause?: { waiting_for?: Member[] } }} */ (failure);
  const advice = cause?.waiting_for?.length
    ? " To go on, tick the box that evicts stuck members."
    : "";
  return sentence(failure) + advice;
}

/** @param {Member[]} members */
function labels(members) {
  return members.map((it) => shown(it.label)).join(", ");
}
