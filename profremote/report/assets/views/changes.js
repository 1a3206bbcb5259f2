/** The table of `profremote diff`, with its tests of significance. */

/** @import { Comparison, FunctionChange } from "../data/payload.js" */
/** @import { App, View } from "../ui/app.js" */
/** @import { Column } from "../widgets/table.js" */
import {
  amountCaption,
  changeColumn,
  figureColumn,
  functionColumns,
  judgedColumn,
  paleUnless,
  shareColumn,
} from "../ui/columns.js";
import { isFiltered } from "../ui/state.js";
import { openSubjectMenu } from "../ui/subjects.js";
import { toggle } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import { formatter, plural, points, signed } from "../widgets/format.js";
import { Table } from "../widgets/table.js";
import { changeSummary } from "./change_summary.js";
import { sortingOf, stepThrough } from "./functions.js";

/** @param {App} app @param {Comparison} comparison @returns {View} */
export function changesView(app, comparison) {
  /** @type {Table<FunctionChange>} */
  const table = new Table("Changes", true);
  const options = h("div", "options");
  const summary = changeSummary(app, comparison);
  /** @param {FunctionChange} row */
  const fnOf = ({ name, module }) =>
    app.profile.functionByToken.get(`${name}@${module}`) ?? app.profile.functions[0];

  const render = () => {
    const { search, state } = app.analysis;
    const columns = [...changeColumns(app, comparison), ...functionColumns(app, fnOf)];
    table.show({
      columns,
      rows: comparison.functions.filter(
        (row) => (hasChanged(row) || !state.significant) && search?.flags[fnOf(row).index] !== 0,
      ),
      empty: search ? "No function matches the search." : "No function changed significantly.",
      sort: sortingOf(app, columns),
      isChosen: (row) => fnOf(row).token === state.fn,
      choose: (row) => {
        app.remember({ fn: fnOf(row).token });
        // In a small window, the summary can push the table below its edge.
        table.element.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
      },
      open: (row) => app.update({ view: "callers", fn: fnOf(row).token }),
      menu: (row, event) => openSubjectMenu(app, event, fnOf(row)),
      attributes: (row) => ({ class: hasChanged(row) ? "" : "noise" }),
    });
    const note =
      "These tests are of the whole profiles. The Functions view follows the filters and the metric.";
    const isNarrowed = isFiltered(state) || app.analysis.metric !== app.profile.header.metrics[0];
    fill(
      options,
      toggle("Significant only", state.significant, (significant) => app.update({ significant })),
      h("span", "legend", isNarrowed ? note : plural(table.rows.length, "function")),
    );
  };
  const element = h("div", "view", summary, options, table.element);
  return { element, render, step: (direction) => stepThrough(table, direction) };
}

/** @param {App} app @param {Comparison} comparison @returns {Column<FunctionChange>[]} */
function changeColumns(app, { before, after, unit }) {
  const amount = formatter(unit, after.total);
  const perRound = before.rounds > 1 || after.rounds > 1 ? "Per round" : amountCaption(app);
  /** @param {"self" | "total"} kind @param {string} group @returns {Column<FunctionChange>[]} */
  const columnsOf = (kind, group) => {
    const isOwn = kind === "self";
    const prefix = isOwn ? "" : "total_";
    /** @type {((row: FunctionChange) => number)[]} */
    const [then, now, growth, difference, p] = [
      (row) => row.before[kind],
      (row) => row.after[kind],
      (row) => row[`delta_${prefix}share`] / 100,
      (row) => row[`delta_${kind}`],
      (row) => row[`${kind}_p_value`],
    ];
    /** @param {FunctionChange} row */
    const isReal = (row) => row[`${kind}_significant`];
    /** @param {FunctionChange} row */
    const verdict = (row) => (isReal(row) ? row[`${kind}_change`] : "noise");
    /** @param {string} need When a narrow table does without it. @param {Column<FunctionChange>} column */
    const spare = (need, column) => ({ ...column, kind: `${column.kind} ${need}` });
    const perRoundText = (/** @type {number} */ value) => signed(value, amount);
    return [
      spare("extra", shareColumn(`${kind}_before`, "Before", then, before.total, group)),
      spare("extra", shareColumn(`${kind}_after`, "After", now, after.total, group)),
      paleUnless(changeColumn(kind, "Change", growth, points, group), isReal),
      spare(
        "extra",
        paleUnless(
          changeColumn(`${kind}_amount`, perRound, difference, perRoundText, group),
          isReal,
        ),
      ),
      {
        ...figureColumn(`${prefix}p_value`, "p", p, String, group),
        kind: "figure tight extra part",
        cell: (row) => (p(row) < 0.001 ? "<0.001" : p(row).toFixed(3)),
      },
      judgedColumn(`${kind}_judged`, verdict, group),
    ];
  };
  return [...columnsOf("self", "Exclusive"), ...columnsOf("total", "Inclusive")];
}

/** @param {FunctionChange} row */
function hasChanged(row) {
  return row.self_significant || row.total_significant;
}
