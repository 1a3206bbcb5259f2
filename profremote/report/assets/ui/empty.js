/** Says why there is nothing to show, and offers the way out. */

/** @import { Fn } from "../data/profile.js" */
/** @import { App } from "./app.js" */
import { Analysis } from "../analysis/analysis.js";
import { countedCalls } from "../analysis/code.js";
import { button, emptyState } from "../widgets/controls.js";
import { metricCaption, rangeCaption } from "../widgets/format.js";
import { idleSetAside } from "./filters.js";
import { NO_FILTERS, isFiltered } from "./state.js";

/** Whether the page would have samples after a change. @param {App} app @param {Partial<App["state"]>} change */
function helps({ profile, state }, change) {
  return !new Analysis(profile, { ...state, ...change }).isEmpty;
}

/** @param {App} app */
export function nothingToShow(app) {
  const { profile, state, analysis } = app;
  /** @param {string} label @param {Partial<App["state"]>} change */
  const offer = (label, change) => button(label, () => app.update(change));
  const clear = offer("Show everything", NO_FILTERS);
  if (idleSetAside(app)) {
    return emptyState("These threads were only idle", offer("Show idle threads", { idle: true }));
  }
  if (state.metric && helps(app, { metric: "" })) {
    const back = offer(`Show ${metricCaption(profile.header.metrics[0].name)}`, { metric: "" });
    const where = isFiltered(state) ? "within these filters" : "in this profile";
    return emptyState(`No ${metricCaption(analysis.metric.name)} ${where}`, back);
  }
  if (state.query.length > 0 && !helps(app, { ...NO_FILTERS, query: state.query })) {
    const back = offer("Show all statements", { query: [], view: "queries" });
    const why = "A short statement is seldom met by a poll and a sample at once.";
    return emptyState("No sample here is known to belong to this statement", why, back);
  }
  for (const { name, values } of profile.facets) {
    if (state[name].length > 0 && !state[name].some((value) => values.includes(value))) {
      return emptyState(`This profile has no ${name} ${state[name].join(", ")}`, clear);
    }
  }
  if (state.range && helps(app, { range: "" })) {
    const { span } = profile;
    const why = span
      ? `The recording spans ${rangeCaption(span)}.`
      : "These samples have no times.";
    return emptyState("No samples in this time", why, offer("Show all times", { range: "" }));
  }
  if (isFiltered(state) && helps(app, NO_FILTERS)) {
    return emptyState("No samples pass these filters", clear);
  }
  if (countedCalls(analysis).length > 0) {
    return emptyState("No samples", offer("Show the counted calls", { view: "functions" }));
  }
  return emptyState("No samples", "The Recording view has the verdict.");
}

/** Why a list of functions is empty. @param {App} app */
export function whyNoFunctions({ analysis: { search } }) {
  if (!search) return "These samples have no stacks.";
  return search.flags.includes(1)
    ? "What matches the search has no samples under this metric and these filters."
    : "No function matches the search.";
}

/** Why a function has no weight; empty if it has. @param {App} app @param {Fn} fn */
export function whyAbsent({ profile, state, analysis: { current, baseline, metric } }, fn) {
  if (current.functions().total[fn.index]) return "";
  if (baseline?.functions().total[fn.index]) return "This function is only in BEFORE.";
  const withIdle = profile.hasIdle && new Analysis(profile, { ...state, idle: true });
  if (withIdle && withIdle.current.functions().total[fn.index]) {
    return "This function was only seen in idle threads, which are set aside.";
  }
  return isFiltered(state)
    ? "The filters leave no sample in this function."
    : `This function has no ${metricCaption(metric.name)}.`;
}

/** @param {App} app @param {Fn} fn */
export function whyNoLines(app, fn) {
  const { header, frames, functions } = app.profile;
  if (header.abridged) return "The merged graph has no lines. Each host's own page has its own.";
  const absent = whyAbsent(app, fn);
  if (absent) return absent;
  if (fn.kind === "kernel") return "Lines are not looked up for the kernel.";
  if (fn.kind === "jit") return "Code from a JIT compiler has no line numbers here.";
  if (!header.recordings.some(({ rounds }) => rounds.length)) {
    return "The file that this page was made from has no line numbers for this function.";
  }
  return frames.fn.some(
    (other, frame) => frames.line[frame] && functions[other].module === fn.module,
  )
    ? "No line numbers for this function, though others of its module have them."
    : "No line numbers for this function: they need its module's debuginfo.";
}
