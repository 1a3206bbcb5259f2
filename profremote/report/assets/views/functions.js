/** The table of functions, or of modules, processes, threads, hosts and so on. */

/** @import { Measure } from "../analysis/measure.js" */
/** @import { Facet, Fn, Module } from "../data/profile.js" */
/** @import { Weights } from "../data/tree.js" */
/** @import { App, View } from "../ui/app.js" */
/** @import { Column, Content } from "../widgets/table.js" */
import { countedCalls } from "../analysis/code.js";
import { timeParts } from "../analysis/parts.js";
import {
  callsColumn,
  comparedColumns,
  figureColumn,
  functionColumns,
  shareColumn,
  textColumn,
  weightColumns,
} from "../ui/columns.js";
import { whyNoFunctions } from "../ui/empty.js";
import { openSubjectMenu, subjectName } from "../ui/subjects.js";
import { waitColumns } from "../ui/waits.js";
import { segmented } from "../widgets/controls.js";
import { fill, h, nextIndex } from "../widgets/dom.js";
import { integer, metricName, plural } from "../widgets/format.js";
import { Table } from "../widgets/table.js";

/** @typedef {{index: number, name: string}} Row */

/** @param {App} app @returns {View} */
export function functionsView(app) {
  const options = h("div", "options");
  /** @type {Table<any>} */
  const table = new Table("Functions", true);
  const render = () => {
    // Statements have a view of their own, since their totals are more than their samples.
    const facets = app.profile.usefulFacets.filter(({ name }) => name !== "query");
    const facet = facets.find(({ name }) => name === app.state.by);
    const by = facet?.name ?? (app.state.by === "module" ? "module" : "");
    const content = facet ? byFacet(app, facet) : by ? byModule(app) : byFunction(app);
    table.show(/** @type {Content<any>} */ (content));
    /** @type {[string, string][]} */
    const groups = [
      ["", "Function"],
      ["module", "Module"],
    ];
    for (const { name, caption } of facets) groups.push([name, caption]);
    fill(
      options,
      segmented("Group by", groups, by, (value) => app.update({ by: value })),
      h("span", "legend", plural(table.rows.length, "row")),
    );
  };
  return {
    element: h("div", "view", options, table.element),
    render,
    step: (direction) => stepThrough(table, direction),
    enter: () => table.revealCursor(),
    chosen: () => chosenIn(app, table),
  };
}

/** The function under a table's cursor. @param {App} app @param {Table<any>} table @returns {Fn | undefined} */
export function chosenIn({ profile }, { rows, cursor }) {
  return profile.functionByToken.get(rows[cursor]?.token);
}

/** For a table that lists only matches. @param {Table<any>} table @param {number} direction */
export function stepThrough(table, direction) {
  if (table.rows.length === 0) return "";
  const index = nextIndex(table.cursor, direction, table.rows.length);
  table.moveTo(index);
  return `${integer(index + 1)} of ${integer(table.rows.length)}`;
}

/** @param {App} app @param {Column<any>[]} columns */
export function sortingOf(app, columns, fallback = "self") {
  const { sort } = app.state;
  const by = columns.some(({ id }) => id === sort.replace(/^-/, "")) ? sort : fallback;
  return {
    by,
    choose: (/** @type {string} */ chosen) => app.update({ sort: chosen }, { replace: true }),
  };
}

/**
 * Columns of one weight: with its user, system and wall time, or else on both sides.
 * @param {App} app
 * @param {"self" | "total"} id
 * @param {string} group
 * @param {(measure: Measure) => Float64Array} weigh
 * @returns {Column<Row>[]}
 */
function measureColumns(app, id, group, weigh) {
  const { current, contrast } = app.analysis;
  /** @param {Measure} measure */
  const reader = (measure) => {
    const weights = weigh(measure);
    return (/** @type {Row} */ { index }) => weights[index];
  };
  const indexOf = (/** @type {Row} */ { index }) => index;
  if (contrast) return comparedColumns(app, contrast, { id, group, weigh, indexOf });
  const parts = timeParts(current).map(({ id: part, measure }) => ({
    ...figureColumn(`${part}_${id}`, metricName(part), reader(measure), app.amount, group),
    kind: "figure extra part",
  }));
  return [...weightColumns(app, id, group, reader(current)), ...parts];
}

/** @param {App} app @param {(measure: Measure) => Weights} weigh */
function exclusiveAndInclusive(app, weigh) {
  return [
    ...measureColumns(app, "self", "Exclusive", (measure) => weigh(measure).self),
    ...measureColumns(app, "total", "Inclusive", (measure) => weigh(measure).total),
    ...waitColumns(app, (measure) => weigh(measure).total),
  ];
}

/** @param {App} app @returns {Content<Fn>} */
export function byFunction(app) {
  const { analysis, profile } = app;
  const calls = new Float64Array(profile.functions.length);
  for (const { callee, count } of countedCalls(analysis)) calls[callee] += count;
  const rows = new Set(analysis.hottest());
  // A function can be called, yet never sampled.
  for (const fn of profile.functions) {
    if (calls[fn.index] && analysis.search?.flags[fn.index] !== 0) rows.add(fn);
  }
  /** @type {Column<Fn>[]} */
  const columns = [
    ...exclusiveAndInclusive(app, (measure) => measure.functions()),
    ...(calls.some(Boolean) ? [callsColumn((/** @type {Fn} */ fn) => calls[fn.index])] : []),
    ...functionColumns(app, (/** @type {Fn} */ fn) => fn),
  ];
  return {
    columns,
    rows: [...rows],
    empty: whyNoFunctions(app),
    sort: sortingOf(app, columns),
    isChosen: (fn) => fn.token === app.state.fn,
    choose: (fn) => app.remember({ fn: fn.token }),
    open: (fn) => app.update({ view: "callers", fn: fn.token }),
    menu: (fn, event) => openSubjectMenu(app, event, fn),
  };
}

/** @param {App} app @returns {Content<Module>} */
function byModule(app) {
  const { current, search } = app.analysis;
  const present = new Set(app.analysis.hottest().map((fn) => fn.module));
  const matched = search && current.matchedByModule(search.flags);
  /** @type {Column<Module>[]} */
  const columns = [
    ...exclusiveAndInclusive(app, (measure) => measure.modules()),
    ...(matched ? [matchedColumn(app, matched)] : []),
    {
      id: "name",
      caption: "Module",
      kind: "text",
      value: ({ name }) => name,
      cell: (module) => subjectName(app, module),
    },
  ];
  return {
    columns,
    rows: [...present],
    empty: whyNoFunctions(app),
    sort: sortingOf(app, columns),
    open: (module) =>
      app.update({ focus: [...new Set([...app.state.focus, module.token])], by: "" }),
    menu: (module, event) => openSubjectMenu(app, event, module),
  };
}

/** @param {App} app @param {Facet} facet @returns {Content<Row>} */
function byFacet(app, facet) {
  const { current, baseline, search } = app.analysis;
  const sides = [current.facet(facet), baseline?.facet(facet)];
  const matched = search && current.matching(search.flags).facet(facet);
  const columns = [
    ...measureColumns(app, "self", "", (measure) => measure.facet(facet)),
    ...(facet.name === "state" ? [] : waitColumns(app, (measure) => measure.facet(facet))),
    ...(matched ? [matchedColumn(app, matched)] : []),
    textColumn("name", facet.caption, (/** @type {Row} */ row) => row.name),
  ];
  return {
    columns,
    rows: facet.values
      .map((name, index) => ({ name, index }))
      .filter(({ index }) => sides.some((side) => side?.[index])),
    sort: sortingOf(app, columns),
    open: ({ name }) => app.update({ [facet.name]: [name], by: "" }),
  };
}

/** @param {App} app @param {Float64Array} matched @returns {Column<Row>} */
function matchedColumn(app, matched) {
  const value = (/** @type {Row} */ { index }) => matched[index];
  return {
    ...shareColumn("matched", "Matched", value, app.analysis.current.total),
    kind: "figure share matched",
  };
}
