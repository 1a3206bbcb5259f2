/** A function or a module wherever it appears: its name, and what can be done with it. */

/** @import { Fn, Module } from "../data/profile.js" */
/** @import { App } from "./app.js" */
/** @import { MenuItem } from "../widgets/popups.js" */
import { graphOf } from "../analysis/graph.js";
import { escaped } from "../analysis/search.js";
import { goesByOffset, namedCallers, unnamedToken } from "../analysis/unnamed.js";
import { button, iconButton, swatch } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { openMenu } from "../widgets/popups.js";
import { paletteOf } from "./colours.js";
import { keepOnlyWait } from "./waits.js";

const ONLY_WAITS = "Keep only these waits";
const SURE_CALLER = 95;

/** @param {App} app @param {"focus" | "ignore" | "hide"} filter @param {{token: string}} subject */
export function addFilter(app, filter, subject) {
  app.update({ [filter]: [...new Set([...app.state[filter], subject.token])] });
}

/** Goes to a function in a view; the flame graph zooms to it. @param {App} app @param {string} view @param {Fn} fn */
export function showFunction(app, view, { token }) {
  if (view !== "flame") return app.update({ view, fn: token });
  const graph = graphOf(app.analysis);
  const zoom = graph.address(graph.chosen({ ...app.state, fn: token }));
  app.update({ view, fn: token, zoom, frame: "" });
}

/** @param {App} app @param {Fn | Module} subject @returns {MenuItem[]} */
function filterItems(app, subject) {
  const noun = "module" in subject ? "function" : "module";
  return [
    [`Focus on ${noun}`, () => addFilter(app, "focus", subject), "keep only its stacks"],
    [`Ignore ${noun}`, () => addFilter(app, "ignore", subject), "drop its stacks"],
    [`Hide ${noun}`, () => addFilter(app, "hide", subject), "give its time to callers"],
  ];
}

/** @param {App} app @param {MouseEvent} event @param {Fn | Module} subject */
export function openSubjectMenu(app, event, subject) {
  if (!("module" in subject)) return openMenu(event, [subject.name, ...filterItems(app, subject)]);
  if (subject.wait) {
    return openMenu(event, [subject.name, [ONLY_WAITS, () => keepOnlyWait(app, subject.wait)]]);
  }
  const fn = subject.token;
  const onlyThis = `^${escaped(subject.name)}$`;
  openMenu(event, [
    subject.name,
    ["Callers and callees", () => showFunction(app, "callers", subject)],
    ["Source", () => showFunction(app, "source", subject)],
    ["Show in flame graph", () => showFunction(app, "flame", subject)],
    ["Show in call tree", () => showFunction(app, "tree", subject)],
    [
      "Find in flame graph",
      () => app.update({ view: "flame", search: onlyThis, zoom: "" }),
      "mark all its frames",
    ],
    ["Start at function", () => app.update({ root: fn }), "join all its calls"],
    ...filterItems(app, subject),
    subject.module.name,
    ...filterItems(app, subject.module),
    ...unnamedItems(app, subject),
  ]);
}

/** @param {App} app @param {Fn} fn @returns {MenuItem[]} */
function unnamedItems(app, fn) {
  const hide = () => addFilter(app, "hide", { token: unnamedToken(fn.module) });
  return goesByOffset(fn)
    ? [["Hide its unnamed code", hide, "give its time to named callers"]]
    : [];
}

/** An offset says little, so a table adds what the function runs under. @param {App} app @param {Fn} fn */
export function nameWithCaller(app, fn) {
  const element = subjectName(app, fn);
  if (!goesByOffset(fn)) return element;
  const { current, baseline } = app.analysis;
  const caller =
    namedCallers(current).get(fn.index) ?? (baseline && namedCallers(baseline).get(fn.index));
  if (!caller) return element;
  const part = caller.percent < SURE_CALLER ? `${Math.round(caller.percent)}% ` : "";
  const words = `${part}under ${caller.fn.name}`;
  element.append(h("span", { class: "muted named-caller", title: words }, words));
  return element;
}

/** @param {App} app @param {Fn | Module} subject */
export function menuButton(app, subject) {
  return iconButton("more", "More actions", (event) => openSubjectMenu(app, event, subject));
}

/** The commonest actions, for a function that a view is about. @param {App} app @param {Fn} fn */
export function actionButtons(app, fn) {
  if (fn.wait) return button(ONLY_WAITS, () => keepOnlyWait(app, fn.wait));
  /** @param {string} view @param {string} label */
  const link = (view, label) =>
    (app.state.view || "flame") !== view && button(label, () => showFunction(app, view, fn));
  return h(
    "div",
    "actions",
    link("flame", "Graph"),
    link("tree", "Tree"),
    link("callers", "Callers"),
    link("source", "Source"),
    button("Focus", () => addFilter(app, "focus", fn), { title: "Keep only its stacks" }),
    button("Hide", () => addFilter(app, "hide", fn), { title: "Give its time to callers" }),
    menuButton(app, fn),
  );
}

/** @param {App} app @param {Fn | Module} subject */
export function subjectName(app, subject, inlined = false) {
  const palette = paletteOf(app.profile, app.isDark);
  const isFunction = "module" in subject;
  const isMatch = isFunction && app.analysis.search?.flags[subject.index];
  const title = [subject.name, isFunction && subject.module.name].filter(Boolean).join("\n");
  return h(
    "span",
    "subject",
    swatch(isFunction ? palette.flat(subject) : palette.module(subject)),
    h("span", { class: isMatch ? "name match" : "name", title }, subject.name),
    inlined && h("span", "tag", "inlined"),
    subject.kind === "jit" && h("span", "tag", "JIT"),
  );
}
