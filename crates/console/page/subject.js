// One subject of the schema registry: a version, and what has changed since another.

import { diff } from "./diff.js";
import {
  count,
  el,
  empty,
  exact,
  formatName,
  paged,
  section,
  shown,
  table,
  versionLink,
} from "./dom.js";
import { get, getRegistry } from "./http.js";
import { paint } from "./paint.js";

/** @typedef {{ path: string, kind: string, message: string }} Change */
/** @typedef {{ id: number, format: string, text: string, old_text: string | null, changes: Change[] | null }} Version */
/** @typedef {{ name: string, subject: string, version: number }} Reference */

/**
 * @param {string} name
 * @param {number} wanted The version to show first, or NaN to follow the latest.
 * @returns {import("./dom.js").View}
 */
export function subjectView(name, wanted) {
  const path = `subjects/${encodeURIComponent(name)}`;
  const [facts, references] = [el("span", { class: "faint" }), el("div")];
  const [version, since] = [el("select"), el("select")];
  /** @type {ReturnType<typeof paged<import("./diff.js").Line>>} */
  const lines = paged(1000);
  /** @type {ReturnType<typeof paged<Change>>} */
  const changes = paged(100);
  /** @type {number[]} */
  let numbers = [];
  /** @type {number | null} The user's choice of the version to compare with. 0 stands for none. */
  let wantedOld = null;
  let drawn = "";

  async function draw() {
    const current = wanted || numbers[numbers.length - 1];
    const old = wantedOld ?? numbers.findLast((it) => it < current) ?? 0;
    const choice = JSON.stringify([numbers, current, old]);
    if (choice === drawn) return;
    drawn = choice;
    const others = numbers.filter((it) => it !== current);
    version.replaceChildren(...numbers.map((it) => new Option(String(it))));
    since.replaceChildren(new Option("nothing", "0"), ...others.map((it) => new Option(`${it}`)));
    [version.value, since.value] = [String(current), String(old)];
    try {
      const [found, registered] = await Promise.all([
        get(`${path}/versions/${current}${old ? `?since=${old}` : ""}`),
        getRegistry(`${path}/versions/${current}`),
      ]);
      if (choice !== drawn) return;
      showVersion(/** @type {Version} */ (found), old);
      showReferences(/** @type {{ references?: Reference[] }} */ (registered).references ?? []);
    } catch (failure) {
      drawn = "";
      throw failure;
    }
  }

  /** @param {Version} found @param {number} old */
  function showVersion(found, old) {
    /** @param {string} text */
    const split = (text) => text.trimEnd().split("\n");
    const about = `${formatName(found.format)}, id ${found.id}`;
    lines.show(diff(split(found.old_text ?? found.text), split(found.text)), (some) =>
      el("div", {}, el("p", { class: "faint" }, about), listing(some)),
    );
    const nothing = old ? "No field has changed." : "There is no version to compare with.";
    changes.show(found.changes ?? [], (some) =>
      some.length ? el("ul", { class: "changes" }, ...some.map(change)) : empty(nothing),
    );
  }

  /** @param {Reference[]} all */
  function showReferences(all) {
    // A reference that names no context means the context of this subject.
    const context = /^:\.[^:]*:/.exec(name)?.[0] ?? "";
    const rows = all.map((it) => [
      el("span", { class: "data" }, exact(it.name)),
      versionLink(it.subject.startsWith(":.") ? it.subject : context + it.subject, it.version),
    ]);
    paint(references, rows.length > 0 && section("References", table(["Name", "Subject"], rows)));
  }

  // If a choice cannot be shown, the next refresh tries again and reports the failure.
  version.addEventListener("change", () => {
    [wanted, wantedOld] = [Number(version.value), null];
    history.replaceState(null, "", versionLink(name, wanted).href);
    draw().catch(() => {});
  });
  since.addEventListener("change", () => {
    [wanted, wantedOld] = [Number(version.value), Number(since.value)];
    draw().catch(() => {});
  });

  const controls = el(
    "form",
    {},
    el("label", {}, "Version", version),
    el("label", {}, "Compared with", since),
  );
  return {
    title: name,
    content: [
      el("div", { class: "title" }, el("h1", {}, exact(name)), facts),
      el(
        "div",
        { class: "columns" },
        section("Schema", controls, lines.element),
        el("div", { class: "stack" }, section("Changes", changes.element), references),
      ),
    ],
    async refresh() {
      numbers = /** @type {number[]} */ (await getRegistry(`${path}/versions`));
      // A user may have the right to read a subject, but not its settings.
      const config = /** @type {{ compatibilityLevel: string } | null} */ (
        await getRegistry(`config/${encodeURIComponent(name)}?defaultToGlobal=true`).catch(
          () => null,
        )
      );
      const level = config ? ` · compatibility ${config.compatibilityLevel}` : "";
      paint(facts, count(numbers.length, "version") + level);
      await draw();
    },
  };
}

/** @param {import("./diff.js").Line[]} lines */
function listing(lines) {
  const tags = /** @type {const} */ ({ same: "span", added: "ins", removed: "del" });
  const elements = lines.map((it) => el(tags[it.kind], {}, shown(it.text)));
  return el("pre", { class: "listing data" }, ...elements);
}

/** @param {Change} it */
function change(it) {
  const path = el("code", {}, shown(it.path));
  return el("li", { class: it.kind }, path, el("p", {}, shown(it.message)));
}
