/** The bar of filters that all views obey, and the total that is left. */

/** @import { Facet } from "../data/profile.js" */
/** @import { App, Part } from "./app.js" */
import { Measure } from "../analysis/measure.js";
import { TIMES } from "../analysis/parts.js";
import { allowedLabels, parseRange } from "../analysis/selection.js";
import { button, icon, iconButton, segmented, toggle } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import {
  estimateMark,
  integer,
  metricCaption,
  metricName,
  percent,
  plural,
  rangeCaption,
} from "../widgets/format.js";
import { openPanel } from "../widgets/popups.js";
import { NO_FILTERS, isFiltered } from "./state.js";

const LISTED_VALUES = 200;

/** @param {App} app @returns {Part} */
export function filterBar(app) {
  const element = h("div", "filters");
  const render = () => {
    const { profile, state } = app;
    const facets = profile.usefulFacets.map((facet) => facetButton(app, facet));
    fill(
      element,
      metricChoice(app),
      facets,
      profile.hasIdle && idleSwitch(app),
      toggle("Collapse recursion", state.collapse, (collapse) => app.update({ collapse })),
      (profile.hasUnnamed || state.named) && unnamedSwitch(app),
      chips(app),
      isFiltered(state) && button("Clear filters", () => app.update(NO_FILTERS), { class: "link" }),
      totals(app),
    );
  };
  return { element, render };
}

/** The metrics to switch between. Without the kernel, user time is all of CPU time. @param {App} app */
export function offeredMetrics({ profile }) {
  const names = profile.header.metrics.map(({ name }) => name);
  const isRedundant = (/** @type {string} */ name) =>
    name === "user" && names.includes("cpu") && !names.includes("system");
  const times = TIMES.filter((name) => names.includes(name) && !isRedundant(name));
  return [...times, ...names.filter((name) => !TIMES.includes(name))];
}

/** @param {App} app */
function metricChoice(app) {
  /** @type {[string, string][]} */
  const choices = offeredMetrics(app).map((name) => {
    const metric = app.profile.header.metrics.find((one) => one.name === name);
    return [name, metricName(name) + estimateMark(metric)];
  });
  const choose = (/** @type {string} */ metric) => app.update({ metric });
  return choices.length > 1 && segmented("Metric", choices, app.analysis.metric.name, choose);
}

/** The measure with one of the filters on labels lifted. @param {App} app @param {Facet | "idle"} lifted */
function without({ profile, state, analysis }, lifted) {
  const chosen = profile.facets.map((facet) => (facet === lifted ? [] : state[facet.name]));
  const allowed = allowedLabels(profile, state.idle || lifted === "idle", ...chosen);
  return new Measure(profile, analysis.current.shape, { ...analysis.current.selection, allowed });
}

/** The weight that passes the filters, but for being idle. @param {App} app */
export function idleSetAside(app) {
  return app.state.idle ? 0 : without(app, "idle").total - app.analysis.current.total;
}

/** @param {App} app */
function unnamedSwitch(app) {
  const title = "Give the time of code without a symbol to its nearest named caller";
  return toggle("Hide unnamed", app.state.named, (named) => app.update({ named }), title);
}

/** @param {App} app */
function idleSwitch(app) {
  const { idle } = app.state;
  const title = "Threads that only waited for work to arrive";
  const control = toggle("Idle threads", idle, (isOn) => app.update({ idle: isOn }), title);
  const setAside = idleSetAside(app);
  const note = h(
    "span",
    { class: "tag", "data-value": setAside },
    `${app.amount(setAside)} set aside`,
  );
  if (setAside) control.append(note);
  return control;
}

/** @param {App} app @param {Facet} facet */
function facetButton(app, facet) {
  const onclick = (/** @type {MouseEvent} */ event) => openPanel(event, facetPanel(app, facet));
  const attributes = {
    "aria-haspopup": "true",
    class: app.state[facet.name].length ? "button on" : "button",
  };
  return button(facet.caption, onclick, attributes, icon("down"));
}

/** Lists a facet's values, heaviest first, to tick. @param {App} app @param {Facet} facet */
function facetPanel(app, facet) {
  const measure = without(app, facet);
  const weights = measure.facet(facet);
  const all = facet.values
    .map((value, index) => ({ value, weight: weights[index] }))
    .sort((a, b) => b.weight - a.weight);
  const list = h("div", "choices");

  /** @param {{value: string, weight: number}} entry */
  const choice = ({ value, weight }) => {
    const onchange = () => {
      const others = app.state[facet.name].filter((chosen) => chosen !== value);
      app.update({ [facet.name]: box.checked ? [...others, value] : others });
    };
    const box = h("input", { type: "checkbox", "aria-label": value, onchange });
    box.checked = app.state[facet.name].includes(value);
    return h(
      "label",
      "item",
      box,
      h("span", "name", value),
      h("small", {}, percent(weight, measure.total)),
    );
  };
  const showMatching = () => {
    const text = finder.value.toLowerCase();
    const matching = all.filter(({ value }) => value.toLowerCase().includes(text));
    const more = matching.length - LISTED_VALUES;
    const note = more > 0 && h("div", "heading", `${integer(more)} more: type to find them`);
    fill(list, matching.slice(0, LISTED_VALUES).map(choice), note);
  };
  const finder = h("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": "Find",
    oninput: showMatching,
  });
  showMatching();
  return h("div", { role: "group", "aria-label": facet.caption }, all.length > 8 && finder, list);
}

/** @typedef {{kind: string, text: string, removal: Partial<App["state"]>}} Filter */

/** One for each filter in force. @param {App} app */
function chips(app) {
  return filtersInForce(app).map(({ kind, text, removal }) =>
    h(
      "span",
      { class: "chip", title: text },
      h("span", "muted", kind),
      h("span", "name", text),
      iconButton("close", `Remove ${kind} ${text}`, () => app.update(removal)),
    ),
  );
}

/** All but the switches. @param {App} app @returns {Filter[]} */
export function filtersInForce({ state, profile }) {
  /** @type {(kind: string, text: string, removal: Filter["removal"]) => Filter} */
  const filter = (kind, text, removal) => ({ kind, text, removal });
  /** @param {string} token */
  const nameOf = (token) =>
    profile.functionByToken.get(token)?.name ?? token.replace(/^@|(?<=\])@.*/, "");
  const [range, baseline] = [parseRange(state.range), parseRange(state.baseline)];
  return [
    ...profile.facets
      .filter(({ name }) => state[name].length)
      .map(({ name }) => filter(name, state[name].join(", "), { [name]: [] })),
    .../** @type {const} */ (["focus", "ignore", "hide"]).flatMap((kind) =>
      state[kind].map((token) =>
        filter(kind, nameOf(token), { [kind]: state[kind].filter((other) => other !== token) }),
      ),
    ),
    state.root && filter("start at", nameOf(state.root), { root: "" }),
    baseline && filter("before", rangeCaption(baseline), { baseline: "" }),
    range && filter(baseline ? "after" : "time", rangeCaption(range), { range: "" }),
  ].flatMap((one) => one || []);
}

/** @param {App} app */
function totals({ analysis, amount }) {
  const { current, baseline, whole, metric } = analysis;
  const sides = baseline ? [baseline, current] : [current];
  const comparison = analysis.profile.header.diff?.comparison;
  const rounds =
    comparison && !analysis.state.round.length
      ? [comparison.before.rounds, comparison.after.rounds]
      : [];
  const counts = baseline ? `${integer(baseline.sampleCount)} → ` : "";
  return h(
    "div",
    { class: "totals", "data-value": current.total, "data-samples": current.sampleCount },
    h("b", {}, sides.map(({ total }) => amount(total)).join(" → ")),
    ` ${metricCaption(metric.name)}${estimateMark(metric)}`,
    comparison && metric.name === "cpu" && " as sampled",
    metric.unit === "samples" && metric.name !== "samples" && " samples",
    rounds.some((count) => count > 1) && ` in ${rounds.join(" → ")} rounds`,
    !baseline && current.total !== whole && ` (${percent(current.total, whole)} of all)`,
    metric.unit !== "samples" && ` · ${counts}${plural(current.sampleCount, "sample")}`,
  );
}
