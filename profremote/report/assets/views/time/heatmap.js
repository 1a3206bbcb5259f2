/** The sub-second heatmap: a column for each second, with the time within it running upwards. */

/** @import { Range } from "../../analysis/selection.js" */
/** @import { App } from "../../ui/app.js" */
/** @import { Plot } from "./time_picker.js" */
import { bucketsOf, grainOf, niceAbove } from "../../analysis/buckets.js";
import { paletteOf } from "../../ui/colours.js";
import { clamp, themeValue } from "../../widgets/dom.js";
import { seconds } from "../../widgets/format.js";
import { AXIS_WIDTH, TimeScale, describeBucket } from "./time_chart.js";

const MARGIN = 6;

/** A second, unless the recording is too short or too long for that. @param {TimeScale} scale */
function columnTime({ from, to, perPixel }) {
  return to - from < 3 ? niceAbove((to - from) / 20) : Math.max(1, niceAbove(3 * perPixel));
}

/** @param {App} app @param {number} width @param {number} height @returns {Plot} */
export function heatmap(app, width, height) {
  const { current, search } = app.analysis;
  const scale = new TimeScale(app, AXIS_WIDTH, width);
  const period = columnTime(scale);
  const grain = grainOf(app.profile, current.selection.metric);
  const rows = [50, 20].find((count) => period / count >= grain) ?? 10;
  const step = period / rows;
  const from = Math.floor(scale.from / period) * period;
  const buckets = bucketsOf(current, from, step, search?.flags);
  const weights = search ? buckets.matched : buckets.total;
  // One outlier must not wash out the rest.
  const ranked = weights.filter(Boolean).sort();
  const peak = ranked[Math.floor(ranked.length * 0.99)];
  const y = (/** @type {number} */ row) =>
    Math.round(height - MARGIN - (row * (height - 2 * MARGIN)) / rows);

  /** @param {number} x @param {number} pointerY */
  const cellAt = (x, pointerY) => {
    const row = Math.floor(((height - MARGIN - pointerY) * rows) / (height - 2 * MARGIN));
    return Math.floor((scale.time(x) - from) / period) * rows + clamp(row, 0, rows - 1);
  };

  return {
    paint(context, { range, baseline }) {
      const [match, before, empty] = ["match", "system", "hover"].map(themeValue);
      const palette = paletteOf(app.profile, app.isDark);
      /** @param {?Range} picked @param {number} time */
      const holds = (picked, time) => picked !== null && time >= picked.from && time < picked.to;
      weights.forEach((weight, index) => {
        const [column, row] = [Math.floor(index / rows), index % rows];
        const [left, right] = [column, column + 1].map((edge) =>
          Math.round(scale.x(from + edge * period)),
        );
        const middle = from + (index + 0.5) * step;
        const isBaseline = holds(baseline, middle);
        const isVeiled = range && !isBaseline && !holds(range, middle);
        const level = Math.min(1, weight / peak);
        const tint = isBaseline ? before : search && match;
        context.fillStyle = weight === 0 ? empty : tint || palette.heat(level);
        context.globalAlpha = (weight && tint ? 0.12 + 0.88 * level : 1) * (isVeiled ? 0.3 : 1);
        context.fillRect(
          left,
          y(row + 1),
          right - left - Number(right - left > 5),
          y(row) - y(row + 1),
        );
      });
      context.globalAlpha = 1;
      context.fillStyle = themeValue("muted");
      context.font = `11px ${themeValue("sans")}`;
      context.textAlign = "right";
      context.textBaseline = "middle";
      for (const part of [0, 0.5, 1])
        context.fillText(seconds(part * period), AXIS_WIDTH - 7, y(part * rows));
    },
    at(x, pointerY) {
      const start = from + cellAt(x, pointerY) * step;
      return { from: start, to: start + step };
    },
    describe: (x, pointerY) => describeBucket(app, buckets, cellAt(x, pointerY)),
  };
}
