/** A database's statements, each of which opens its flame graph, and the locks that they met. */

/** @import { Lock, StatementPart } from "../data/payload.js" */
/** @import { App, View } from "../ui/app.js" */
/** @import { Column } from "../widgets/table.js" */
import { UNATTRIBUTED } from "../data/profile.js";
import { figureColumn, textColumn, weightColumns } from "../ui/columns.js";
import { fill, h } from "../widgets/dom.js";
import { formatter, integer, plural } from "../widgets/format.js";
import { Table } from "../widgets/table.js";
import { sortingOf } from "./functions.js";

/** @param {App} app @returns {View} */
export function queriesView(app) {
  const note = h("div", "options");
  /** @type {Table<StatementPart>} */
  const table = new Table("Queries", true);
  /** @type {Table<Lock>} */
  const locks = new Table("Lock waits");
  const servers = app.profile.header.recordings.flatMap(
    ({ observed }) => observed.queries?.servers ?? [],
  );
  const polls = servers.reduce((sum, server) => sum + server.polls, 0);
  const time = formatter("ns", Math.max(0, ...servers.map((server) => server.active_ns)));

  const render = () => {
    const estimates = estimatedParts(app);
    const columns = columnsFor(app, estimates && time);
    table.show({
      columns,
      rows: estimates ?? knownParts(app),
      empty: "No sample here is known to belong to a statement.",
      sort: sortingOf(app, columns),
      open: ({ name }) => app.update({ query: [name], view: "flame", zoom: "" }),
    });
    const words = estimates
      ? `Estimated from ${plural(polls, "poll")} of the sessions. Choose a statement for the flame graph of its known samples.`
      : "Only the samples that surely belong, which are few for a short statement. The estimates are for a whole recording, without filters.";
    fill(note, h("span", "muted", words));
    const waits = estimates ? servers.flatMap((server) => server.locks) : [];
    locks.element.hidden = waits.length === 0;
    locks.show({ columns: lockColumns(time), rows: waits });
  };
  return { element: h("div", "view", note, table.element, locks.element), render };
}

/** Those that `report --by query` gives, if no filter has left samples out. @param {App} app */
function estimatedParts({ profile, analysis }) {
  const parts = profile.header.statements[analysis.metric.name];
  const total = parts?.reduce((sum, part) => sum + part.total, 0);
  return total === analysis.current.total ? parts : undefined;
}

/** @param {App} app @returns {StatementPart[]} */
function knownParts({ profile, analysis }) {
  const facet = profile.facets.find(({ name }) => name === "query");
  if (!facet) return [];
  const weights = analysis.current.facet(facet);
  return facet.values
    .map((name, index) => {
      const total = weights[index];
      return { name, total, known: name === UNATTRIBUTED ? 0 : total, margin: 0, active_ns: 0 };
    })
    .filter(({ total }) => total);
}

/**
 * @param {App} app
 * @param {((ns: number) => string) | undefined} time Given where there are estimates.
 * @returns {Column<StatementPart>[]}
 */
function columnsFor(app, time) {
  const points = (/** @type {number} */ margin) =>
    `± ${((100 * margin) / app.analysis.current.total).toFixed(1)}`;
  /** @type {Column<StatementPart>[]} */
  const estimates = time
    ? [
        kept(figureColumn("margin", "Margin", (part) => part.margin, points)),
        figureColumn("known", "Known", (part) => part.known, app.amount),
        figureColumn("active", "Active", (part) => part.active_ns, time),
      ]
    : [];
  return [
    ...weightColumns(app, "self", "", (/** @type {StatementPart} */ part) => part.total),
    ...estimates,
    textColumn("name", "Statement", (/** @type {StatementPart} */ part) => part.name, "text long"),
  ];
}

/** However narrow the window is. @template Row @param {Column<Row>} column */
function kept(column) {
  return { ...column, kind: "figure" };
}

/** @param {(ns: number) => string} time @returns {Column<Lock>[]} */
function lockColumns(time) {
  /** @param {Lock} lock */
  const holder = ({ blockers: [first] }) =>
    first
      ? `session ${first.session} (${first.idle ? "idle" : "active"}) ${first.statement}`
      : "not known";
  return [
    kept(figureColumn("waited", "Waited", (lock) => lock.waited_ns, time)),
    figureColumn("sessions", "Sessions", (lock) => lock.most_sessions, integer),
    textColumn("lock", "Lock", (lock) => `${lock.cause} on ${lock.table || "an unknown table"}`),
    textColumn("statement", "Waiting in", (lock) => lock.statement),
    textColumn("blocker", "Behind, and its last statement", holder),
  ];
}
