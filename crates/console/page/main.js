// Picks the view that the address names, and keeps it fresh.

import { viewPath } from "./address.js";
import { count, el, shown } from "./dom.js";
import { groupView } from "./group.js";
import { get, Refusal, sentence } from "./http.js";
import { groupsView, nodesView, subjectsView, topicsView } from "./lists.js";
import { paint } from "./paint.js";
import { recordView } from "./record.js";
import { subjectView } from "./subject.js";
import { topicView } from "./topic.js";

const REFRESH_MS = 500;
/** A view that keeps being slow to refresh rests this many times as long, to spare the broker. */
const REST_FACTOR = 4;
const MAX_REST_MS = 5000;
/** A refresh that takes longer than this gets a warning while it waits. */
const LATE_MS = 3000;
const NODES_REFRESH_MS = 3000;
/** After a refusal with one of these statuses, what the view has shown is no longer true. */
const GONE = [401, 403, 404];

const [main, trouble, theme, away] = ["main", "#trouble", "#theme", "#away"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
/** @type {import("./dom.js").View | undefined} */
let current;

function chooseView() {
  const [kind, name, part, ...place] = viewPath();
  const area = kind === "topics" || kind === "schemas" || kind === "nodes" ? kind : "groups";
  for (const tab of document.querySelectorAll("header nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${area}` ? "page" : null;
  }
  if (area === "nodes") return nodesView();
  if (name === undefined)
    return { groups: groupsView, topics: topicsView, schemas: subjectsView }[area]();
  if (area === "schemas") return subjectView(name, Number(part));
  if (area === "groups") return groupView(name);
  return place.length === 2 ? recordView(name, place[0], place[1]) : topicView(name, part);
}

/** @param {string} text An empty text takes the warning away. */
function warn(text) {
  trouble.hidden = !text;
  paint(trouble, text);
}

/** @param {number} ms */
function sleep(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

async function show() {
  current?.close?.();
  const view = chooseView();
  current = view;
  document.title = `${shown(view.title)} · Clattering`;
  main.hidden = false;
  main.replaceChildren(...view.content);
  main.focus({ preventScroll: true });
  warn("");
  let [hasShown, tookBefore] = [false, 0];
  /** @param {string} cause */
  const warnOfFailure = (cause) =>
    warn(`${hasShown ? "Not up to date" : "Nothing to show yet"}: ${cause}.`);
  while (view === current) {
    if (document.hidden) {
      await sleep(REFRESH_MS);
      continue;
    }
    const [began, time] = [performance.now(), new Date().toLocaleTimeString()];
    const late = setTimeout(() => {
      if (view === current) warnOfFailure(`the broker has not answered since ${time}`);
    }, LATE_MS);
    const outcome = await view.refresh().catch((error) => error);
    clearTimeout(late);
    if (view !== current) return;
    if (outcome instanceof Refusal && GONE.includes(outcome.status)) {
      hasShown = false;
      main.querySelector("dialog")?.close();
      warn(sentence(outcome));
    } else if (outcome instanceof Error) {
      warnOfFailure(outcome.message);
    } else {
      hasShown = true;
      warn(outcome ? `Warning: ${outcome}.` : "");
    }
    main.hidden = !hasShown;
    // One slow refresh is a stall that has ended, so only the second in a row earns a rest.
    const took = performance.now() - began;
    const rest = Math.min(MAX_REST_MS, Math.min(took, tookBefore) * REST_FACTOR);
    tookBefore = took;
    await sleep(Math.max(REFRESH_MS, rest));
  }
}

/** Shows above every view how many nodes are away, if the user may know that. */
async function watchNodes() {
  while (true) {
    /** @type {import("./lists.js").Broker[]} */
    let nodes = [];
    try {
      if (!document.hidden)
        ({ nodes } = /** @type {{ nodes: import("./lists.js").Broker[] }} */ (await get("nodes")));
    } catch (failure) {
      // Any other failure also hits the view, which reports it.
      if (failure instanceof Refusal && failure.status === 403) return;
    }
    const missing = nodes.filter((it) => !it.live).length;
    const attributes = { href: "#/nodes", class: "badge bad" };
    paint(away, missing > 0 && el("a", attributes, `${count(missing, "node")} away`));
    await sleep(NODES_REFRESH_MS);
  }
}

/** @param {string | null} chosen Without a choice, the system's theme holds. */
function applyTheme(chosen) {
  if (chosen) document.documentElement.dataset.theme = chosen;
  const isDark = chosen ? chosen === "dark" : darkSystem.matches;
  theme.textContent = isDark ? "Light" : "Dark";
  theme.onclick = () => {
    localStorage.setItem("theme", isDark ? "light" : "dark");
    applyTheme(isDark ? "light" : "dark");
  };
}

applyTheme(localStorage.getItem("theme"));
darkSystem.addEventListener("change", () => applyTheme(localStorage.getItem("theme")));
addEventListener("hashchange", show);
show();
watchNodes();
