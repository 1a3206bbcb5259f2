/** Weight over time. The time range is ignored, since this is where it is picked. */

/** @import { Measure } from "./measure.js" */
/** @import { Profile } from "../data/profile.js" */
/** @import { FrameShape, Shape } from "./shape.js" */
import { memo } from "../data/memo.js";
import { NONE } from "../data/tree.js";
import { forEachSample } from "./selection.js";
import { matchingStacks } from "./shape.js";

/**
 * @typedef {object} Buckets
 * @property {number} from The start of the first, in seconds.
 * @property {number} step
 * @property {Float64Array} total
 * @property {Float64Array} system
 * @property {Map<number, Float64Array>} waits By the index of each of the profile's waits.
 * @property {Float64Array} matched
 */

/** The least of 1, 2, 5, 10, 20… times a power of ten that reaches `value`. @param {number} value */
export function niceAbove(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 5].find((factor) => factor * power >= value * 0.999999) ?? 10);
}

/**
 * In seconds, the time that a sample stands for. Narrower buckets would show the sampling rather
 * than the program. Heavy samples count for more, since recording starts fast and goes on slowly.
 */
export const grainOf = memo((/** @type {Profile} */ profile, /** @type {number} */ metric) => {
  const { samples, header, span } = profile;
  let [sum, squares] = [0, 0];
  const weights = samples.weights[metric];
  for (let row = 0; row < samples.length; row++) {
    if (profile.waitLengths?.[row]) continue;
    sum += weights[row];
    squares += weights[row] ** 2 / (samples.count[row] || 1);
  }
  if (!span || !sum) return 0;
  const spacing = ((span.to - span.from) * squares) / sum ** 2;
  return header.metrics[metric].unit === "ns" ? Math.min(spacing, squares / sum / 1e9) : spacing;
});

const bucketsFor = memo(fillBuckets, 4);

/**
 * @param {Measure} measure
 * @param {number} from
 * @param {number} step
 * @param {Uint8Array | undefined} flags The functions that match the search.
 */
export function bucketsOf({ profile, shape, selection }, from, step, flags) {
  return bucketsFor(profile, shape, selection.metric, selection.allowed, from, step, flags);
}

/**
 * @param {Profile} profile
 * @param {Shape & FrameShape} shape
 * @param {number} metric
 * @param {Uint8Array} allowed
 * @param {number} from
 * @param {number} step
 * @param {Uint8Array | undefined} flags
 * @returns {Buckets}
 */
function fillBuckets(profile, shape, metric, allowed, from, step, flags) {
  const { samples, span, waitOf, waitLengths } = profile;
  const count = Math.ceil(((span?.to ?? from) - from) / step);
  const [total, system, matched] = [0, 1, 2].map(() => new Float64Array(count));
  const waits = new Map(profile.waits.map(({ index }) => [index, new Float64Array(count)]));
  const matching = flags && matchingStacks(profile, shape, flags);

  /** @param {number} row @param {number} bucket @param {number} weight */
  const add = (row, bucket, weight) => {
    total[bucket] += weight;
    const waiting = waits.size > 0 && waits.get(waitOf[samples.stack[row]]);
    if (waiting) waiting[bucket] += weight;
    else if (profile.endsInKernel[samples.stack[row]]) system[bucket] += weight;
    if (matching?.[samples.stack[row]]) matched[bucket] += weight;
  };
  const selection = { metric, allowed, range: null, firstRow: 0, endRow: samples.length };
  forEachSample(profile, selection, (row, weight) => {
    const start = (samples.time[row] - from) / step + 1e-9;
    if (shape.leafOf[samples.stack[row]] === NONE || Number.isNaN(start)) return;
    if (!waitLengths?.[row]) return add(row, Math.floor(start), weight);
    const length = waitLengths[row] / 1e9 / step;
    const end = Math.min(count, start + length);
    for (let bucket = Math.floor(start); bucket < end; bucket++) {
      add(row, bucket, (weight * (Math.min(end, bucket + 1) - Math.max(start, bucket))) / length);
    }
  });
  return { from, step, total, system, waits, matched };
}
