/** Which samples count: by their labels, their time and, on a diff page, their side. */

/** @import { Profile } from "../data/profile.js" */

/**
 * @typedef {{from: number, to: number}} Range In seconds; `to` is not included.
 * @typedef {{metric: number, allowed: Uint8Array, range: ?Range, firstRow: number,
 *   endRow: number}} Selection
 */

/**
 * Flags the label sets that pass.
 * @param {Profile} profile
 * @param {boolean} withIdle
 * @param {...string[]} chosen For each facet, the values to keep; none keeps all.
 */
export function allowedLabels(profile, withIdle, ...chosen) {
  const wanted = chosen.map((values) => new Set(values));
  return Uint8Array.from(profile.header.labels, (labels, index) => {
    const passes = profile.facets.every(
      (facet, i) => wanted[i].size === 0 || wanted[i].has(facet.values[facet.valueOf[index]]),
    );
    return Number(passes && (withIdle || !labels.idle));
  });
}

/**
 * A wait that reaches beyond the range counts with the part of it that lies within.
 * @param {Profile} profile
 * @param {Selection} selection
 * @param {(row: number, weight: number) => void} visit
 */
export function forEachSample({ samples, waitLengths }, selection, visit) {
  const { metric, allowed, range, firstRow, endRow } = selection;
  const weights = samples.weights[metric];
  const { labels, time } = samples;
  for (let row = firstRow; row < endRow; row++) {
    if (weights[row] === 0 || !allowed[labels[row]]) continue;
    if (range && waitLengths?.[row]) {
      const end = Math.min(range.to, time[row] + waitLengths[row] / 1e9);
      const overlap = Math.round((end - Math.max(range.from, time[row])) * 1e9);
      if (overlap > 0) visit(row, Math.round(overlap * (weights[row] / waitLengths[row])));
    } else if (!range || (time[row] >= range.from && time[row] < range.to)) {
      visit(row, weights[row]);
    }
  }
}

/** @param {Profile} profile @param {Selection} selection */
export function sumByStack(profile, selection) {
  const { stack, count } = profile.samples;
  const weights = new Float64Array(profile.leafOf.length);
  const counts = new Float64Array(profile.leafOf.length);
  forEachSample(profile, selection, (row, weight) => {
    weights[stack[row]] += weight;
    counts[stack[row]] += count[row];
  });
  return { weights, counts };
}

/** Reads `1.5..2` or `2..1.5`; anything else is no range. @param {string} text @returns {?Range} */
export function parseRange(text) {
  const [from, to] = text.split("..").map((end, index) => (index && !end ? NaN : Number(end)));
  return from < to ? { from, to } : to < from ? { from: to, to: from } : null;
}

/** @param {Range} range */
export function rangeText({ from, to }) {
  return `${Number(from.toFixed(6))}..${Number(to.toFixed(6))}`;
}
