/** The words and figures around the flame graph: its options, its legend and a frame's details. */

/** @import { Graph } from "../../analysis/graph.js" */
/** @import { Module } from "../../data/profile.js" */
/** @import { App } from "../../ui/app.js" */
import { memo } from "../../data/memo.js";
import { ROOT } from "../../data/tree.js";
import { paletteOf } from "../../ui/colours.js";
import { openSubjectMenu, subjectName } from "../../ui/subjects.js";
import { waitLegend } from "../../ui/waits.js";
import { button, segmented, swatch, toggle } from "../../widgets/controls.js";
import { h } from "../../widgets/dom.js";
import { percent, points, share, signed } from "../../widgets/format.js";

const LEGEND_MODULES = 5;
/** @type {[string, number][]} */
const CHANGE_LEGEND = [
  ["vanished", -1],
  ["shrank", -0.5],
  ["noise", 0],
  ["grew", 0.5],
  ["new", 1],
];

/** @param {App} app */
export function invertSwitch(app) {
  const title = "Start from the functions that were running, and go on to their callers";
  return toggle("Invert", app.state.invert, (invert) => app.update({ invert }), title);
}

/** @param {App} app */
export function flameOptions(app) {
  const { state } = app;
  /** @type {[string, string][]} */
  const widths = [
    ["", "Both"],
    ["before", "Before"],
    ["after", "After"],
  ];
  return [
    invertSwitch(app),
    toggle("Heaviest first", state.heaviest, (heaviest) => app.update({ heaviest })),
    ...(app.analysis.baseline
      ? [
          toggle(
            "Absolute",
            state.absolute,
            (absolute) => app.update({ absolute }),
            "Compare amounts, not shares",
          ),
          h("span", "muted", "Widths"),
          segmented("Widths", widths, state.widths, (value) => app.update({ widths: value })),
        ]
      : []),
  ];
}

/** The modules that cover most of a graph, and what other kinds of code it holds. */
const shownCode = memo((/** @type {Graph} */ graph) => {
  const areas = graph.areas();
  const shown = graph.functions.filter(({ index }) => areas[index]);
  /** @type {Map<Module, number>} */
  const byModule = new Map();
  for (const { index, module, kind, unnamed, wait } of shown) {
    if (unnamed || wait || kind === "jit" || module.name === "[unknown]") continue;
    byModule.set(module, (byModule.get(module) ?? 0) + areas[index]);
  }
  return {
    modules: [...byModule]
      .sort((a, b) => b[1] - a[1])
      .map(([module]) => module)
      .filter(({ kind }, rank) => rank < LEGEND_MODULES || kind === "kernel")
      .slice(0, LEGEND_MODULES + 1),
    hasJit: shown.some(({ kind, unnamed }) => kind === "jit" && !unnamed),
    hasUnnamed: shown.some(({ unnamed }) => unnamed),
  };
});

/** @param {App} app @param {Graph} graph */
export function flameLegend(app, graph) {
  const { profile } = app;
  const palette = paletteOf(profile, app.isDark);
  /** @param {string} colour @param {string} caption */
  const entry = (colour, caption, kind = "") => h("span", kind, swatch(colour), caption);
  if (graph.before) {
    return h(
      "div",
      "legend",
      CHANGE_LEGEND.map(([verdict, growth]) =>
        entry(palette.change(growth), verdict, verdict === "vanished" ? "hatched" : ""),
      ),
      app.analysis.contrast?.ofWhole && h("span", {}, "shares are of the whole"),
    );
  }
  const { modules, hasJit, hasUnnamed } = shownCode(graph);
  const hasInlined = modules.length > 0 && profile.frames.inlined.includes(1);
  return h(
    "div",
    "legend",
    modules.map((module) => {
      const shared = palette.sharedAs(module);
      const sharing = modules.filter((other) => shared && palette.sharedAs(other) === shared);
      if (sharing.length > 1) return sharing[0] === module && entry(palette.module(module), shared);
      const onclick = (/** @type {MouseEvent} */ event) => openSubjectMenu(app, event, module);
      const item = button(module.name, onclick, { class: "", title: "Focus on, ignore or hide" });
      item.prepend(swatch(palette.module(module)));
      return item;
    }),
    hasJit && entry(palette.jit(), "JIT"),
    hasInlined && entry(palette.module(modules[0], true), "inlined", "inlined"),
    hasUnnamed && entry(palette.unknown, "unnamed", "hatched"),
    waitLegend(app),
  );
}

/** @param {App} app @param {Graph} graph @param {number} node */
export function frameHeading(app, graph, node) {
  const fn = graph.fn(node);
  return h(
    "div",
    "frame-heading",
    fn ? subjectName(app, fn, graph.isInlined(node)) : h("span", "name", "all"),
    fn && h("span", "muted module", fn.module.name),
    fn?.kind === "kernel" && h("span", "tag", "kernel"),
    fn?.unnamed && h("span", "tag", "unnamed"),
    (app.profile.header.estimated || app.analysis.metric.estimated) &&
      h("span", "tag", "estimated"),
  );
}

/** @param {App} app @param {Graph} graph @param {number} node */
export function frameFigures({ amount, state, analysis }, graph, node) {
  const { after, before } = graph;
  /** @param {string} caption @param {number} value @param {string} text @param {string} aside */
  const figure = (caption, value, text, aside) =>
    h(
      "div",
      { "data-figure": caption, "data-value": value },
      h("span", "muted", caption),
      h("b", {}, text),
      h("span", {}, aside),
    );
  /** @param {string} caption @param {number} value @param {number} whole */
  const weight = (caption, value, whole) =>
    figure(caption, value, percent(value, whole), amount(value));
  const [now, whole] = [after.total[node], after.total[ROOT]];
  const judged = graph.judge?.(node);
  if (!before || !judged || !analysis.contrast) {
    const hasOwn = !state.invert && !graph.fn(node)?.wait;
    const own = hasOwn && weight("Exclusive", graph.exclusive(node), whole);
    return h(
      "div",
      "figures",
      weight(state.invert ? "On this path" : "Inclusive", now, whole),
      own,
    );
  }
  const then = before.total[node];
  const [wholeThen, wholeNow] = analysis.contrast.sides.map((side) => side.whole);
  const change = points(share(now, wholeNow) - share(then, wholeThen));
  const caption = judged.verdict[0].toUpperCase() + judged.verdict.slice(1);
  return h(
    "div",
    "figures",
    weight("Before", then, wholeThen),
    weight("After", now, wholeNow),
    figure(caption, now - then, change, signed(now - then, amount)),
  );
}
