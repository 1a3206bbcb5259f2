/** The machine's figures: a row for each on the timeline's axis, and a card of facts. */

/** @import { Machine, Series } from "../../data/payload.js" */
/** @import { App, Part } from "../../ui/app.js" */
import { fill, h, svg, withVariables } from "../../widgets/dom.js";
import { integer, rangeCaption } from "../../widgets/format.js";
import { AXIS_WIDTH } from "./time_chart.js";

const HEIGHT = 100;
const LEAST_PERCENT = 2;
const SIZES = ["bytes", "KB", "MB", "GB"];
const WHOSE = new Map([
  ["workload", " (your workload)"],
  ["profiler", " (this recording)"],
]);

/** As units.format_figure. @param {number} value @param {string} unit */
export function figure(value, unit) {
  if (unit.startsWith("bytes")) {
    const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
    const size = value / 1024 ** power;
    return `${size.toFixed(power && size < 10 ? 1 : 0)} ${SIZES[power]}${unit.slice("bytes".length)}`;
  }
  const number = value >= 10 ? integer(value) : String(Number(value.toPrecision(2)));
  return unit === "ms" ? `${number} ms` : number + unit;
}

/** Only when one recording is shown, since each has its own clock. @param {App} app */
function machineOf({ profile, state }) {
  const { recordings } = profile.header;
  const shown = recordings.filter(({ host }) => !state.host.length || state.host.includes(host));
  return shown.length === 1 ? shown[0].observed.machine : undefined;
}

/** @param {Series} series */
function peakOf({ values }) {
  return Math.max(0, ...values.map((value) => value ?? 0));
}

/** @param {App} app @param {Machine} machine @param {string} key @param {Series} series */
function seriesRow(app, { spans }, key, series) {
  const { from, to } = app.profile.span ?? { from: 0, to: 1 };
  const { caption, unit, mean, values } = series;
  const top = unit === "%" ? 100 : peakOf(series);
  const bars = spans.flatMap(([start, end], index) => {
    const value = values[index];
    if (!value) return [];
    const height = Math.max(4, (HEIGHT * value) / top);
    const tip = `${rangeCaption({ from: start, to: end })}: ${figure(value, unit)}`;
    const box = { x: start, width: end - start, y: HEIGHT - height, height };
    return svg("rect", box, svg("title", {}, tip));
  });
  const frame = { viewBox: `${from} 0 ${to - from} ${HEIGHT}`, preserveAspectRatio: "none" };
  const figures = `mean ${figure(mean, unit)}, peak ${figure(peakOf(series), unit)}`;
  return h(
    "div",
    { class: "series", "data-key": key },
    svg("svg", { ...frame, role: "img", "aria-label": caption }, ...bars),
    h("p", {}, h("b", {}, caption), " ", h("span", "muted", figures)),
  );
}

/** @param {App} app @returns {Part} */
export function machineSeries(app) {
  const rows = withVariables(h("div", "series-rows"), { axis: `${AXIS_WIDTH}px` });
  const summary = h("summary", {}, h("h3", {}, "The machine"));
  const element = h("details", { class: "machine", open: true }, summary, rows);
  const render = () => {
    const machine = machineOf(app);
    element.hidden = !machine;
    if (!machine) return;
    const shown = Object.entries(machine.series).filter(
      ([, series]) => peakOf(series) > (series.unit === "%" ? LEAST_PERCENT : 0),
    );
    const first = app.analysis.metric.unit === "bytes" ? "target.memory" : "";
    shown.sort(([a], [b]) => Number(b === first) - Number(a === first));
    fill(
      rows,
      shown.map(([key, series]) => seriesRow(app, machine, key, series)),
    );
  };
  return { element, render };
}

/** Captions and texts for a recording's card. @param {Machine} [machine] @returns {string[][]} */
export function machineFacts(machine) {
  if (!machine) return [];
  const others = machine.others.map(({ name, whose, cpus, bytes_per_second: moved }) => {
    const storage = moved ? `, ${figure(moved, "bytes/s")}` : "";
    return `${name}${WHOSE.get(whose) ?? ""}: ${cpus.toFixed(2)} CPUs${storage}`;
  });
  return [...Object.entries(machine.facts), ["Busiest processes", others.join("; ")]];
}
