/** Numbers and dates as people read them. */

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 4,
});

const TIME_NAMES = new Map([
  ["wall", "Wall"],
  ["cpu", "CPU"],
  ["user", "User"],
  ["system", "System"],
  ["offcpu", "Waiting"],
]);

const MEMORY_NAMES = new Map([
  ["held", "Held"],
  ["touched", "Touched"],
]);
const [KB, MB] = [2 ** 10, 2 ** 20];

/** For a button or a column. @param {string} name */
export function metricName(name) {
  return TIME_NAMES.get(name) ?? MEMORY_NAMES.get(name) ?? name;
}

/** For after an amount: "wall time". @param {string} name */
export function metricCaption(name) {
  if (!TIME_NAMES.has(name)) return name;
  return `${name === "cpu" ? "CPU" : metricName(name).toLowerCase()} time`;
}

/**
 * Times, and sizes, share one scale throughout a profile, so that a column of them can be read by eye.
 * @param {string} unit
 * @param {number} whole
 * @returns {(value: number) => string}
 */
export function formatter(unit, whole) {
  if (unit === "bytes" && whole < 10 * MB) return (value) => `${fixed(value / KB, 1)} KB`;
  if (unit === "bytes") return (value) => `${fixed(value / MB, 2)} MB`;
  if (unit !== "ns") return (value) => (Math.abs(value) < 1e6 ? WHOLE : COMPACT).format(value);
  if (whole < 1e9) return (value) => `${fixed(value / 1e6, 2)} ms`;
  return (value) => `${fixed(value / 1e9, whole < 1e11 ? 3 : 2)} s`;
}

/** Never shows something as nothing. @param {number} value @param {number} digits */
function fixed(value, digits) {
  const least = 10 ** -digits;
  return value > 0 && value < least / 2 ? `<${least.toFixed(digits)}` : value.toFixed(digits);
}

/** @param {number} part @param {number} whole */
export function share(part, whole) {
  return whole ? part / whole : 0;
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return `${fixed(100 * share(part, whole), 2)}%`;
}

/** @param {number} value @param {(magnitude: number) => string} format */
export function signed(value, format) {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

/** A change of share, in percentage points. @param {number} change */
export function points(change) {
  return signed(Number((100 * change).toFixed(2)), (value) => `${value.toFixed(2)} pt`);
}

/** @param {number} value */
export function seconds(value) {
  const isShort = value !== 0 && Math.abs(value) < 0.1;
  return isShort ? `${Number((value * 1000).toFixed(3))} ms` : `${Number(value.toFixed(3))} s`;
}

/** @param {number} value */
export function integer(value) {
  return WHOLE.format(value);
}

/** @param {number} count @param {string} noun */
export function plural(count, noun, nouns = `${noun}s`) {
  return `${integer(count)} ${count === 1 ? noun : nouns}`;
}

/** @param {{from: number, to: number}} range */
export function rangeCaption({ from, to }) {
  return `${seconds(from)} – ${seconds(to)}`;
}

const SHORT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export function compact(value) {
  return SHORT.format(value);
}

/** Follows a metric's name. @param {{estimated?: boolean}} [metric] */
export function estimateMark(metric) {
  return metric?.estimated ? " (estimated)" : "";
}

/** @param {string} started */
export function startText(started) {
  return started.replace(/T(\d\d:\d\d(:\d\d)?)(\.\d+)?(Z|\+00:00)$/, " $1 UTC");
}
