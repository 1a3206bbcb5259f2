/** The keys that work in every view, and the list of all keys. */

/** @import { Fn } from "../data/profile.js" */
/** @import { App } from "../ui/app.js" */
/** @import { SearchBox } from "./search.js" */
import { offeredMetrics } from "../ui/filters.js";
import { NOTHING_CHOSEN, NO_FILTERS } from "../ui/state.js";
import { addFilter } from "../ui/subjects.js";
import { iconButton } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";

const KEYS = [
  ["1 2 3 …", "Switch view"],
  ["/", "Search; Enter goes to the next match, and Esc back to the view"],
  ["n N", "Next and previous match"],
  ["← ↑ ↓ →", "Move between frames or rows; on the timeline, move the range"],
  ["Enter", "Zoom to the frame, or open the row"],
  ["Backspace", "Zoom out by one frame"],
  ["Esc", "Reset the zoom, then the search, then the chosen function"],
  ["i", "Invert"],
  ["c s", "Callers, or source, of the chosen function"],
  ["f g h", "Focus on, ignore or hide the chosen function"],
  ["t", "Next metric: wall, CPU, user, system or waiting time"],
  ["r u", "Collapse recursion; hide unnamed code"],
  ["x", "Clear all filters"],
  ["?", "This list"],
];

export function showKeys() {
  const rows = KEYS.flatMap(([keys, action]) => [
    h(
      "dt",
      {},
      keys.split(" ").map((key) => (key === "…" ? key : h("kbd", {}, key))),
    ),
    h("dd", {}, action),
  ]);
  const close = iconButton("close", "Close", () => dialog.close());
  const dialog = h(
    "dialog",
    { "aria-label": "Keyboard shortcuts", closedby: "any", onclose: () => dialog.remove() },
    h("h2", {}, "Keyboard shortcuts", close),
    h("dl", {}, rows),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {App} app
 * @param {string[]} views
 * @param {SearchBox} search
 * @param {() => Fn | undefined} chosen The function that the view shows as chosen.
 */
export function listenForKeys(app, views, search, chosen) {
  /** @param {"focus" | "ignore" | "hide"} filter */
  const filterChosen = (filter) => () => {
    const fn = chosen();
    if (fn?.token) addFilter(app, filter, fn);
  };
  /** @param {string} view */
  const showChosen = (view) => () => app.update({ view, fn: chosen()?.token ?? "" });
  const stepBack = () => {
    const { zoom, search: text, view } = app.state;
    const isZoomed = zoom && ["", "flame"].includes(view);
    if (isZoomed) app.update({ zoom: "", ...NOTHING_CHOSEN });
    else app.update(text ? { search: "" } : NOTHING_CHOSEN);
  };
  /** @type {Record<string, () => void>} */
  const actions = {
    ...Object.fromEntries(views.map((view, index) => [index + 1, () => app.update({ view })])),
    "/": () => search.focus(),
    "?": showKeys,
    n: () => search.step(1),
    N: () => search.step(-1),
    Escape: stepBack,
    i: () => app.update({ invert: !app.state.invert }),
    c: showChosen("callers"),
    s: showChosen("source"),
    f: filterChosen("focus"),
    g: filterChosen("ignore"),
    h: filterChosen("hide"),
    t: () => {
      const names = offeredMetrics(app);
      app.update({ metric: names[(names.indexOf(app.analysis.metric.name) + 1) % names.length] });
    },
    r: () => app.update({ collapse: !app.state.collapse }),
    u: () => app.update({ named: !app.state.named }),
    x: () => app.update(NO_FILTERS),
  };
  addEventListener("keydown", (event) => {
    const isTaken = event.target instanceof Element && event.target.closest("input, dialog");
    if (isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}
