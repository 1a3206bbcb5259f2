/** A function between its callers and its callees; a click on either moves there. */

/** @import { Fn } from "../data/profile.js" */
/** @import { App, View } from "../ui/app.js" */
/** @import { Content } from "../widgets/table.js" */
import { countedCalls } from "../analysis/code.js";
import {
  amountCaption,
  callsColumn,
  comparedColumns,
  figureColumn,
  functionColumns,
  shareColumn,
} from "../ui/columns.js";
import { whyAbsent } from "../ui/empty.js";
import { openSubjectMenu } from "../ui/subjects.js";
import { h } from "../widgets/dom.js";
import { percent } from "../widgets/format.js";
import { Table } from "../widgets/table.js";
import { chosenFunctionView, fillFunctionHeading } from "./chosen.js";

/** @param {App} app @returns {View} */
export function callersView(app) {
  /** @type {Table<Fn>} */
  const callers = new Table("Callers");
  /** @type {Table<Fn>} */
  const callees = new Table("Callees");
  const heading = h("div", "function-heading");
  const content = h("div", "view butterfly", callers.element, heading, callees.element);
  return chosenFunctionView(app, content, (fn) => {
    callers.show(neighbours(app, fn, "callers"));
    fillFunctionHeading(app, heading, fn);
    callees.show(neighbours(app, fn, "callees"));
  });
}

/** @param {App} app @param {Fn} fn @param {"callers" | "callees"} side @returns {Content<Fn>} */
function neighbours(app, fn, side) {
  const { current, baseline, contrast } = app.analysis;
  const [after, before] = [current[side](fn.index), baseline?.[side](fn.index)];
  const counted = countedCalls(app.analysis);
  const calls = new Float64Array(after.length);
  for (const { caller, callee, count } of counted) {
    const [here, there] = side === "callers" ? [callee, caller] : [caller, callee];
    if (here === fn.index && there >= 0) calls[there] += count;
  }
  const weight = (/** @type {Fn} */ other) => after[other.index];
  const weights = contrast
    ? comparedColumns(app, contrast, {
        id: "total",
        group: "",
        weigh: (measure) => measure[side](fn.index),
        indexOf: (/** @type {Fn} */ other) => other.index,
      })
    : [
        shareColumn("total", "Of function", weight, current.functions().total[fn.index]),
        figureColumn("share", "Of all", weight, (value) => percent(value, current.total)),
        figureColumn("amount", amountCaption(app), weight, app.amount),
      ];
  return {
    columns: [
      ...weights,
      ...(counted.length ? [callsColumn((/** @type {Fn} */ other) => calls[other.index])] : []),
      ...functionColumns(
        app,
        (/** @type {Fn} */ other) => other,
        side === "callers" ? "Called by" : "Calls to",
      ),
    ],
    rows: app.profile.functions
      .filter(({ index }) => after[index] || before?.[index] || calls[index])
      .sort((a, b) => weight(b) - weight(a)),
    empty: whyAbsent(app, fn) || (side === "callers" ? "No caller was seen." : "No call was seen."),
    open: (other) => app.update({ fn: other.token }),
    menu: (other, event) => openSubjectMenu(app, event, other),
  };
}
