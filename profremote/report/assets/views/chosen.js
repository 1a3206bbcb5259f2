/** What the views about one function share: the list to choose it from, and its heading. */

/** @import { Fn } from "../data/profile.js" */
/** @import { App, View } from "../ui/app.js" */
import { timeParts } from "../analysis/parts.js";
import { functionColumns, shareColumn, verdictTag } from "../ui/columns.js";
import { whyNoFunctions } from "../ui/empty.js";
import { actionButtons, openSubjectMenu, subjectName } from "../ui/subjects.js";
import { waitSummary } from "../ui/waits.js";
import { emptyState } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import { metricName, percent } from "../widgets/format.js";
import { Table } from "../widgets/table.js";
import { stepThrough } from "./functions.js";

/**
 * @param {App} app
 * @param {HTMLElement} content
 * @param {(fn: Fn) => void} show Fills `content`.
 * @returns {View}
 */
export function chosenFunctionView(app, content, show) {
  /** @type {Table<Fn>} */
  const list = new Table("Choose a function", true);
  const why = h("span");
  const noFunction = emptyState("No function to show", why);
  const element = h("div", "view split", h("aside", {}, list.element), content, noFunction);
  /** @type {Fn | undefined} */
  let shown;
  const render = () => {
    const { current, fn } = app.analysis;
    const { self } = current.functions();
    list.show({
      columns: [
        shareColumn("self", "Exclusive", (/** @type {Fn} */ row) => self[row.index], current.total),
        functionColumns(app, (/** @type {Fn} */ row) => row)[0],
      ],
      rows: app.analysis.hottest(),
      isChosen: (row) => row === fn,
      choose: (row) => app.update({ fn: row.token }, { replace: true }),
      open: (row) => app.update({ fn: row.token }),
      menu: (row, event) => openSubjectMenu(app, event, row),
    });
    if (fn !== shown) list.revealCursor();
    shown = fn;
    content.hidden = !fn;
    noFunction.hidden = Boolean(fn);
    if (fn) show(fn);
    else why.textContent = whyNoFunctions(app);
  };
  return {
    element,
    render,
    step: (direction) => stepThrough(list, direction),
    enter: () => list.revealCursor(),
    chosen: () => shown,
    followsSearch: true,
  };
}

/** @param {App} app @param {HTMLElement} element @param {Fn} fn */
export function fillFunctionHeading(app, element, fn) {
  const { current, baseline, contrast } = app.analysis;
  const wholes = contrast?.sides.map(({ whole }) => whole) ?? [current.total];
  /** @param {string} caption @param {"self" | "total"} kind */
  const figure = (caption, kind) => {
    const sides = baseline ? [baseline, current] : [current];
    const weights = sides.map((side) => side.functions()[kind][fn.index]);
    const parts = (baseline ? [] : timeParts(current)).map(
      (part) =>
        `${metricName(part.id).toLowerCase()} ${app.amount(part.measure.functions()[kind][fn.index])}`,
    );
    return h(
      "div",
      { "data-figure": caption, "data-value": weights.at(-1) },
      h("span", "muted", caption),
      h("b", {}, wholes.map((whole, i) => percent(weights[i], whole)).join(" → ")),
      h("span", {}, weights.map(app.amount).join(" → ")),
      contrast &&
        verdictTag(contrast.judge((side) => side.functions()[kind], kind)(fn.index).verdict),
      parts.length > 0 && h("span", "muted", `(${parts.join(", ")})`),
    );
  };
  fill(
    element,
    h("div", "frame-heading", subjectName(app, fn), h("span", "muted module", fn.module.name)),
    actionButtons(app, fn),
    h("div", "figures", figure("Inclusive", "total"), figure("Exclusive", "self")),
    waitSummary(app, (part) => part.functions().total[fn.index]),
  );
}
