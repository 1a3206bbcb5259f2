/** Shows what kind of waiting a weight is made of. */

/** @import { Measure } from "../analysis/measure.js" */
/** @import { App } from "./app.js" */
/** @import { Column } from "../widgets/table.js" */
import { waitParts } from "../analysis/parts.js";
import { button, swatch } from "../widgets/controls.js";
import { h, withVariables } from "../widgets/dom.js";
import { percent } from "../widgets/format.js";
import { waitColour } from "./colours.js";

/** @typedef {{kind: string, weight: number}} Portion */

/** Heaviest first. @param {Portion[]} portions */
function ranked(portions) {
  return portions.filter(({ weight }) => weight).sort((a, b) => b.weight - a.weight);
}

/** @param {App} app @param {(measure: Measure) => number} weigh */
function portionsOf(app, weigh) {
  const parts = waitParts(app.analysis.current);
  return ranked(parts.map(({ wait, measure }) => ({ kind: wait.wait, weight: weigh(measure) })));
}

/** @param {App} app @param {string} kind */
export function keepOnlyWait(app, kind) {
  app.update({ state: [kind] });
}

/** @param {App} app @param {(measure: Measure) => number} weigh */
export function waitSummary(app, weigh) {
  return !app.analysis.baseline && waitLine(app, portionsOf(app, weigh));
}

/** A line such as "lock 1.000 s, disk 0.200 s". @param {App} app @param {Portion[]} portions */
export function waitLine(app, portions) {
  const entries = ranked(portions).map(({ kind, weight }) =>
    h(
      "span",
      { "data-wait": kind, "data-value": weight },
      swatch(waitColour(kind)),
      `${kind} ${app.amount(weight)}`,
    ),
  );
  return entries.length > 0 && h("div", "legend waits", entries);
}

/** @param {App} app */
export function waitLegend(app) {
  return portionsOf(app, ({ total }) => total).map(({ kind, weight }) => {
    const title = `${percent(weight, app.analysis.current.total)}. Click to keep only these waits.`;
    const item = button(kind, () => keepOnlyWait(app, kind), { class: "", title });
    item.prepend(swatch(waitColour(kind)));
    return item;
  });
}

/**
 * A bar of a row's waits by kind, and the name of the heaviest. No column if nothing waited.
 * @param {App} app
 * @param {(measure: Measure) => Float64Array} weigh
 * @returns {Column<{index: number}>[]}
 */
export function waitColumns(app, weigh) {
  const { current, baseline } = app.analysis;
  const parts = baseline ? [] : waitParts(current);
  if (parts.length === 0) return [];
  const whole = weigh(current);
  const kinds = parts.map(({ wait, measure }) => ({ kind: wait.wait, weights: weigh(measure) }));
  const portions = (/** @type {{index: number}} */ { index }) =>
    ranked(kinds.map(({ kind, weights }) => ({ kind, weight: weights[index] })));

  /** @param {{index: number}} row */
  const cell = (row) => {
    const all = portions(row);
    const title = all.map(({ kind, weight }) => `${kind} ${app.amount(weight)}`).join(", ");
    const pieces = all.map(({ kind, weight }) =>
      withVariables(h("i"), { colour: waitColour(kind), bar: weight / whole[row.index] }),
    );
    const content = [h("span", "mix", pieces), h("span", "name", all[0]?.kind)];
    return all.length > 0 && h("div", { class: "subject", title }, content);
  };
  const value = (/** @type {{index: number}} */ row) => portions(row)[0]?.kind ?? "";
  return [{ id: "wait", caption: "Kind of wait", kind: "wait", value, cell }];
}
