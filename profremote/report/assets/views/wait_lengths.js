/** How long single waits were, by cause. The figures are of a whole recording. */

/** @import { Recording } from "../data/payload.js" */
import { h } from "../widgets/dom.js";
import { plural } from "../widgets/format.js";

/**
 * @typedef {{state: string, cause: string, function: string, file: string, count: number,
 *   total_ns: number, mean_ns: number, p99_ns: number, max_ns: number}} WaitRow
 */

/** @param {Recording[]} recordings */
export function waitCards(recordings) {
  return recordings.map(({ host, observed }) => {
    const rows = observed.threads?.waits ?? [];
    const where = recordings.length > 1 && host ? ` on ${host}` : "";
    const summary = h("summary", {}, `Waits by cause${where}, in the whole recording`);
    const attributes = { class: "card", open: recordings.length === 1, "data-id": "Waits" };
    return rows.length > 0 && h("details", attributes, summary, h("dl", {}, rows.flatMap(entry)));
  });
}

/** @param {WaitRow} row */
function entry(row) {
  const figures =
    `${length(row.total_ns)} in ${plural(row.count, "wait")}: mean ${length(row.mean_ns)}, ` +
    `99% within ${length(row.p99_ns)}, longest ${length(row.max_ns)}`;
  const place = [row.function && `in ${row.function}`, row.file && `on ${row.file}`];
  return [
    h("dt", {}, row.cause ? `${row.cause} (${row.state})` : row.state),
    h("dd", {}, figures, h("div", "muted", place.filter(Boolean).join(", "))),
  ];
}

/** @param {number} ns */
function length(ns) {
  const [divisor, unit] = ns < 0.9995e9 ? [1e6, "ms"] : [1e9, "s"];
  return `${Number((ns / divisor).toPrecision(3))} ${unit}`;
}
