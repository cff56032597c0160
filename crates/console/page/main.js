// Picks the view that the address names, and keeps it fresh.

import { paint, shown } from "./dom.js";
import { groupView } from "./group.js";
import { groupsView, nodesView, subjectsView, topicsView } from "./lists.js";
import { subjectView } from "./subject.js";
import { topicView } from "./topic.js";

const REFRESH_MS = 500;
/** A view that is slow to refresh rests this many times as long, to spare the broker. */
const REST_FACTOR = 4;

const [main, trouble, theme] = ["main", "#trouble", "#theme"].map(
  (selector) => /** @type {HTMLElement} */ (document.querySelector(selector)),
);
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
/** @type {import("./dom.js").View} */
let current;

function chooseView() {
  const [, kind, name, version] = location.hash.split("/");
  const area = kind === "topics" || kind === "schemas" || kind === "nodes" ? kind : "groups";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.getAttribute("href") === `#/${area}` ? "page" : null;
  }
  if (area === "nodes") return nodesView();
  if (name === undefined)
    return { groups: groupsView, topics: topicsView, schemas: subjectsView }[area]();
  // Unlike decodeURIComponent, this takes a mistyped address too.
  const decoded =
    new URLSearchParams(`name=${name.replace(/[+&]/g, encodeURIComponent)}`).get("name") ?? "";
  if (area === "schemas") return subjectView(decoded, Number(version));
  return area === "topics" ? topicView(decoded) : groupView(decoded);
}

async function show() {
  const view = chooseView();
  current = view;
  document.title = `${shown(view.title)} · Clattering`;
  main.hidden = false;
  main.replaceChildren();
  paint(main, ...view.content);
  main.focus({ preventScroll: true });
  let hasShown = false;
  while (view === current) {
    const began = performance.now();
    const outcome = document.hidden ? null : await view.refresh().catch((error) => error);
    if (view !== current) return;
    const failure = outcome instanceof Error && outcome;
    hasShown ||= !failure;
    main.hidden = !hasShown;
    trouble.hidden = !outcome;
    if (failure)
      paint(trouble, `${hasShown ? "Not up to date" : "Nothing to show yet"}: ${failure.message}.`);
    else if (outcome) paint(trouble, `Warning: ${outcome}.`);
    const rest = Math.max(REFRESH_MS, (performance.now() - began) * REST_FACTOR);
    await new Promise((resolve) => setTimeout(resolve, rest));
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
