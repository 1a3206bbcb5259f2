/** The columns that tables have in common. */

/** @import { Contrast, Weigh } from "../analysis/contrast.js" */
/** @import { Fn } from "../data/profile.js" */
/** @import { App } from "./app.js" */
/** @import { Column } from "../widgets/table.js" */
import { h } from "../widgets/dom.js";
import { integer, percent, points, share, signed } from "../widgets/format.js";
import { menuButton, nameWithCaller } from "./subjects.js";

const NOTHING = "·";

/**
 * @template Row
 * @param {string} id
 * @param {string} caption
 * @param {(row: Row) => number} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function figureColumn(id, caption, value, format, group = "") {
  const cell = (/** @type {Row} */ row) =>
    value(row) ? format(value(row)) : h("span", "muted", NOTHING);
  return { id, caption, group, kind: "figure extra", value, cell };
}

/**
 * @template Row
 * @param {string} id
 * @param {string} caption
 * @param {(row: Row) => number} value
 * @param {number} whole
 * @returns {Column<Row>}
 */
export function shareColumn(id, caption, value, whole, group = "") {
  const column = figureColumn(id, caption, value, (part) => percent(part, whole), group);
  return { ...column, kind: "figure share", bar: (row) => share(value(row), whole) };
}

/**
 * A weight as a share of what the filters leave, and as an amount.
 * @template Row
 * @param {App} app
 * @param {string} id
 * @param {string} group
 * @param {(row: Row) => number} value
 * @returns {Column<Row>[]}
 */
export function weightColumns(app, id, group, value) {
  return [
    shareColumn(id, "Share", value, app.analysis.current.total, group),
    figureColumn(`${id}_amount`, amountCaption(app), value, app.amount, group),
  ];
}

/** @param {App} app */
export function amountCaption({ analysis: { metric } }) {
  if (metric.estimated) return "Estimate";
  if (metric.unit === "bytes") return "Size";
  return metric.unit === "ns" ? "Time" : metric.unit === "samples" ? "Samples" : "Count";
}

/**
 * A signed figure, red or blue. It sorts by size, so the largest changes of both kinds come first.
 * @template Row
 * @param {string} id
 * @param {string} caption
 * @param {(row: Row) => number} value
 * @param {(value: number) => string} format
 * @returns {Column<Row>}
 */
export function changeColumn(id, caption, value, format, group = "") {
  /** @param {Row} row */
  const cell = (row) => {
    const text = format(value(row));
    return h(
      "span",
      text.startsWith("+") ? "grew" : text.startsWith("−") ? "shrank" : "muted",
      text,
    );
  };
  return { id, caption, group, kind: "figure wide", value: (row) => Math.abs(value(row)), cell };
}

/**
 * A change that is only noise is not painted.
 * @template Row
 * @param {Column<Row>} column
 * @param {(row: Row) => boolean} isReal
 * @returns {Column<Row>}
 */
export function paleUnless(column, isReal) {
  return { ...column, cell: (row) => h("span", isReal(row) ? "" : "pale", column.cell(row)) };
}

/**
 * @template Row
 * @param {string} id
 * @param {(row: Row) => string} verdict
 * @returns {Column<Row>}
 */
export function judgedColumn(id, verdict, group = "") {
  const cell = (/** @type {Row} */ row) => verdictTag(verdict(row));
  return { id, caption: "Judged", group, kind: "word", value: verdict, cell };
}

/** @param {string} verdict */
export function verdictTag(verdict) {
  return h("span", verdict === "noise" ? "muted" : `tag ${verdict}`, verdict);
}

/**
 * A weight on both sides of a comparison, and whether its share really changed.
 * @template Row
 * @param {App} app
 * @param {Contrast} contrast
 * @param {{id: "self" | "total", group: string, weigh: Weigh, indexOf: (row: Row) => number}} weight
 * @returns {Column<Row>[]}
 */
export function comparedColumns(app, contrast, { id, group, weigh, indexOf }) {
  const [before, after] = contrast.sides.map(({ measure }) => {
    const weights = weigh(measure);
    return (/** @type {Row} */ row) => weights[indexOf(row)];
  });
  const [then, now] = contrast.sides.map(({ whole }) => whole);
  const judge = contrast.judge(weigh, id);
  const verdict = (/** @type {Row} */ row) => judge(indexOf(row)).verdict;
  const isReal = (/** @type {Row} */ row) => verdict(row) !== "noise";
  const growth = (/** @type {Row} */ row) => share(after(row), now) - share(before(row), then);
  const amount = (/** @type {number} */ value) => signed(value, app.amount);
  const difference = changeColumn(
    `${id}_amount`,
    amountCaption(app),
    (/** @type {Row} */ row) => after(row) - before(row),
    amount,
    group,
  );
  return [
    { ...shareColumn(`${id}_before`, "Before", before, then, group), kind: "figure share extra" },
    { ...shareColumn(`${id}_after`, "After", after, now, group), kind: "figure share extra" },
    paleUnless(changeColumn(id, "Change", growth, points, group), isReal),
    { ...paleUnless(difference, isReal), kind: "figure wide extra" },
    judgedColumn(`${id}_judged`, verdict, group),
  ];
}

/** @template Row @param {(row: Row) => number} value @returns {Column<Row>} */
export function callsColumn(value) {
  return figureColumn("calls", "Calls", value, integer);
}

/**
 * @template Row
 * @param {string} id
 * @param {string} caption
 * @param {(row: Row) => string} value
 * @returns {Column<Row>}
 */
export function textColumn(id, caption, value, kind = "text") {
  return {
    id,
    caption,
    kind,
    value,
    cell: (row) => h("div", { class: "name", title: value(row) }, value(row)),
  };
}

/**
 * A function's name and module, and its menu.
 * @template Row
 * @param {App} app
 * @param {(row: Row) => Fn} fn
 * @returns {Column<Row>[]}
 */
export function functionColumns(app, fn, caption = "Function") {
  /** @param {Row} row */
  const menu = (row) => Object.assign(menuButton(app, fn(row)), { tabIndex: -1 });
  return [
    {
      id: "name",
      caption,
      kind: "text",
      value: (row) => fn(row).name,
      cell: (row) => nameWithCaller(app, fn(row)),
    },
    textColumn("module", "Module", (row) => fn(row).module.name, "module extra"),
    { id: "menu", caption: "", kind: "menu", value: () => "", cell: menu },
  ];
}
