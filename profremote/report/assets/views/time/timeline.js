/** The profile over time, with the functions of the picked range below. */

/** @import { Fn } from "../../data/profile.js" */
/** @import { App, Part, View } from "../../ui/app.js" */
/** @import { Picked } from "./time_picker.js" */
import { parseRange } from "../../analysis/selection.js";
import { memo } from "../../data/memo.js";
import { waitLegend } from "../../ui/waits.js";
import { segmented, swatch } from "../../widgets/controls.js";
import { fill, h } from "../../widgets/dom.js";
import { Table } from "../../widgets/table.js";
import { byFunction, chosenIn, stepThrough } from "../functions.js";
import { heatmap } from "./heatmap.js";
import { machineSeries } from "./machine.js";
import { rateCaption, timeChart } from "./time_chart.js";
import { TimePicker } from "./time_picker.js";

/** The small chart above the other views. @param {App} app @returns {Part} */
export function timeStrip(app) {
  const picker = new TimePicker(app, "Time range", (width, height) =>
    timeChart(app, width, height, false),
  );
  picker.element.classList.add("strip");
  // A zoom changes none of these, and has to be quick.
  const redraw = memo(/** @type {(...inputs: unknown[]) => void} */ (() => picker.render()));
  const render = () => {
    const { current, baseline, search } = app.analysis;
    redraw(current, baseline, search, app.isDark, picker.element.hidden);
  };
  return { element: picker.element, render };
}

/** @param {App} app @returns {View} */
export function timelineView(app) {
  /** @type {keyof Picked} */
  let picking = "range";
  const chart = new TimePicker(
    app,
    "Chart over time",
    (w, height) => timeChart(app, w, height, true),
    () => picking,
  );
  const map = new TimePicker(
    app,
    "Heatmap",
    (w, height) => heatmap(app, w, height),
    () => picking,
  );
  chart.element.dataset.main = "true";
  /** @type {Table<Fn>} */
  const table = new Table("Functions");
  const [options, chartCaption] = [h("div", "options"), h("div", "caption")];
  const mapCaption = h(
    "div",
    "caption",
    h("h3", {}, "Heatmap"),
    h("span", "muted", "Time runs up each column, then on to the next"),
  );
  const machine = machineSeries(app);
  const plots = h(
    "div",
    "plots",
    chartCaption,
    chart.element,
    machine.element,
    mapCaption,
    map.element,
  );
  const hasUntimed = app.profile.samples.time.includes(NaN);

  const render = () => {
    /** @param {string} value */
    const pick = (value) => {
      picking = value === "baseline" ? value : "range";
      render();
    };
    /** @type {[string, string][]} */
    const choices = [
      ["range", "Pick a range"],
      ["baseline", "Pick one to compare with"],
    ];
    fill(
      options,
      segmented("Dragging", choices, picking, pick),
      rangeInputs(app, picking),
      h(
        "span",
        "legend",
        hasUntimed
          ? "Some samples have no time, and lie in no range."
          : "Drag to filter every view; Shift-drag picks a range to compare with.",
      ),
    );
    fill(chartCaption, h("h3", {}, rateCaption(app)), legend(app));
    chart.render();
    machine.render();
    map.render();
    table.show(byFunction(app));
  };
  const element = h("div", "view timeline", options, plots, table.element);
  return {
    element,
    render,
    step: (direction) => stepThrough(table, direction),
    enter: () => table.revealCursor(),
    chosen: () => chosenIn(app, table),
  };
}

/** @param {App} app @param {keyof Picked} key */
function rangeInputs(app, key) {
  const { span } = app.profile;
  const range = parseRange(app.state[key]);
  const onchange = () => {
    const ends = [Number(from.value || span?.from), Number(to.value || span?.to)];
    const text = ends.sort((a, b) => a - b).join("..");
    // What is no range leaves the filter as it is, and the boxes go back to that.
    if (!from.value && !to.value) app.update({ [key]: "" });
    else app.update(parseRange(text) ? { [key]: text } : {});
  };
  const [from, to] = /** @type {const} */ (["from", "to"]).map((end) => {
    const attributes = { type: "number", step: "any", "aria-label": end, "data-id": end };
    // The change arrives before Tab has moved the focus, which a render would then lose.
    const later = () => setTimeout(onchange);
    return h("input", {
      ...attributes,
      value: range?.[end],
      placeholder: span?.[end].toFixed(2),
      onchange: later,
    });
  });
  return h("span", "range-inputs muted", "from", from, "to", to, "s");
}

/** @param {App} app */
function legend(app) {
  const { search, metric } = app.analysis;
  const { hasKernel } = app.profile;
  const entries = [
    !["offcpu", "system"].includes(metric.name) && ["heat", hasKernel ? "user" : "running"],
    !["offcpu", "user"].includes(metric.name) && hasKernel && ["system", "system"],
    search && ["match", "matched"],
  ];
  const items = entries.map(
    (entry) => entry && h("span", {}, swatch(`var(--${entry[0]})`), entry[1]),
  );
  return h("div", "legend", items, waitLegend(app));
}
