/** Draws weight over time, as the strip above every view and as the timeline's chart. */

/** @import { Buckets } from "../../analysis/buckets.js" */
/** @import { App } from "../../ui/app.js" */
/** @import { Picked, Plot } from "./time_picker.js" */
import { bucketsOf, grainOf, niceAbove } from "../../analysis/buckets.js";
import { rangeText } from "../../analysis/selection.js";
import { waitColour } from "../../ui/colours.js";
import { waitLine } from "../../ui/waits.js";
import { clamp, h, themeValue } from "../../widgets/dom.js";
import { estimateMark, compact, percent, rangeCaption, seconds } from "../../widgets/format.js";

export const AXIS_WIDTH = 46;
const AXIS_HEIGHT = 18;
const SAMPLES_PER_BAR = 8;

/** Maps time to pixels. */
export class TimeScale {
  /** @param {App} app @param {number} left @param {number} right */
  constructor(app, left, right) {
    const { from, to } = app.profile.span ?? { from: 0, to: 1 };
    this.from = from;
    this.to = to;
    this.left = left;
    this.right = right;
    this.perPixel = (to - from) / Math.max(1, right - left);
  }

  /** @param {number} time */
  x(time) {
    return clamp(this.left + (time - this.from) / this.perPixel, this.left, this.right);
  }

  /** @param {number} x */
  time(x) {
    return this.from + (clamp(x, this.left, this.right) - this.left) * this.perPixel;
  }
}

/** What the height of a bar means. @param {App} app */
export function rateCaption({ analysis: { metric } }) {
  if (metric.unit === "bytes") return `MB per second, ${metric.name}`;
  if (metric.unit !== "ns") return `${metric.name} per second${estimateMark(metric)}`;
  return metric.name === "offcpu"
    ? "Threads waiting"
    : metric.name === "wall"
      ? "Threads running or waiting"
      : "CPUs busy";
}

/** @param {App} app @param {Buckets} buckets @param {number} index */
export function describeBucket(app, { from, step, total, waits, matched }, index) {
  const { functions } = app.profile;
  const weight = total[index] ?? 0;
  const range = { from: from + index * step, to: from + (index + 1) * step };
  return [
    h("b", { "data-range": rangeText(range) }, rangeCaption(range)),
    h(
      "div",
      { "data-value": weight },
      `${rateCaption(app)}: ${compact(rate(app, weight, step))} (${app.amount(weight)})`,
    ),
    waitLine(
      app,
      [...waits].map(([fn, weights]) => ({ kind: functions[fn].wait, weight: weights[index] })),
    ),
    app.analysis.search && h("div", "match", `${percent(matched[index] ?? 0, weight)} matched`),
  ];
}

/** @param {App} app @param {number} weight @param {number} step */
function rate(app, weight, step) {
  const { unit } = app.analysis.metric;
  return weight / step / (unit === "ns" ? 1e9 : unit === "bytes" ? 2 ** 20 : 1);
}

/** @param {App} app @param {number} width @param {number} height @param {boolean} hasAxes @returns {Plot} */
export function timeChart(app, width, height, hasAxes) {
  const { current, search } = app.analysis;
  const scale = new TimeScale(app, hasAxes ? AXIS_WIDTH : 0, width);
  const grain = SAMPLES_PER_BAR * grainOf(app.profile, current.selection.metric);
  const step = niceAbove(clamp(grain, 4 * scale.perPixel, (scale.to - scale.from) / 40));
  const buckets = bucketsOf(current, Math.floor(scale.from / step) * step, step, search?.flags);
  const [top, bottom] = [hasAxes ? 8 : 3, height - (hasAxes ? AXIS_HEIGHT : 0)];
  const peak = rate(app, Math.max(...buckets.total), step) || 1;
  const y = (/** @type {number} */ value) => bottom - ((bottom - top) * value) / peak;

  /** Layers of bars, from the bottom up. @param {CanvasRenderingContext2D} context @param {[colour: string, weights: Float64Array][]} layers */
  const bars = (context, layers) => {
    const base = new Float64Array(buckets.total.length);
    for (const [colour, weights] of layers) {
      context.fillStyle = colour;
      weights.forEach((weight, index) => {
        const [left, right] = [index, index + 1].map((edge) =>
          Math.round(scale.x(buckets.from + edge * step)),
        );
        const [low, high] = [base[index], (base[index] += weight)].map((sum) =>
          y(rate(app, sum, step)),
        );
        context.fillRect(left, high, Math.max(1, right - left - 1), low - high);
      });
    }
  };

  /** @param {CanvasRenderingContext2D} context */
  const axes = (context) => {
    context.font = `11px ${themeValue("sans")}`;
    context.textBaseline = "middle";
    context.textAlign = "right";
    for (let value = 0; value <= peak; value += niceAbove(peak / 4)) {
      context.fillStyle = themeValue("line");
      context.fillRect(scale.left, Math.round(y(value)), width, 1);
      context.fillStyle = themeValue("muted");
      context.fillText(compact(value), scale.left - 7, y(value));
    }
    context.textAlign = "center";
    const tick = niceAbove(80 * scale.perPixel);
    for (let n = Math.ceil(scale.from / tick); scale.x(n * tick) < width - 20; n++) {
      context.fillText(seconds(n * tick), scale.x(n * tick), height - AXIS_HEIGHT / 2 + 2);
    }
  };

  return {
    paint(context, picked) {
      if (hasAxes) axes(context);
      const { total, system, matched } = buckets;
      /** @type {[string, Float64Array][]} */
      const waits = [...buckets.waits].map(([index, weights]) => [
        waitColour(app.profile.functions[index].wait),
        weights,
      ]);
      const user = total.map((all, i) =>
        waits.reduce((rest, [, weights]) => rest - weights[i], all - system[i]),
      );
      context.globalAlpha = search ? 0.3 : hasAxes ? 1 : 0.75;
      bars(context, [[themeValue("heat"), user], [themeValue("system"), system], ...waits]);
      context.globalAlpha = 1;
      bars(context, [[themeValue("match"), matched]]);
      paintPicked(context, scale, bottom, picked);
    },
    at(x) {
      const precision = niceAbove(scale.perPixel);
      const round = x >= width - 1 ? Math.ceil : x <= scale.left ? Math.floor : Math.round;
      const time = round(scale.time(x) / precision) * precision;
      return { from: time, to: time };
    },
    describe: (x) =>
      describeBucket(app, buckets, Math.floor((scale.time(x) - buckets.from) / step)),
  };
}

/** Veils what is not picked, and outlines what is. @param {CanvasRenderingContext2D} context @param {TimeScale} scale @param {number} height @param {Picked} picked */
function paintPicked(context, scale, height, { range, baseline }) {
  const veil = new Path2D();
  let edge = scale.left;
  for (const { from, to } of [range, baseline]
    .flatMap((one) => one ?? [])
    .sort((a, b) => a.from - b.from)) {
    veil.rect(edge, 0, Math.max(0, scale.x(from) - edge), height);
    edge = Math.max(edge, scale.x(to));
  }
  veil.rect(edge, 0, scale.right - edge, height);
  context.globalAlpha = range ? 0.7 : 0;
  context.fillStyle = themeValue("surface");
  context.fill(veil);
  context.globalAlpha = 1;
  context.lineWidth = 1.5;
  for (const one of [baseline, range]) {
    if (!one) continue;
    context.strokeStyle = themeValue(one === baseline ? "shrank" : baseline ? "grew" : "text");
    context.strokeRect(scale.x(one.from), 1, scale.x(one.to) - scale.x(one.from), height - 2);
  }
}
