/** A function's hot lines, in its source text where the profile has it, beside its disassembly. */

/** @import { Line, WeighedInstruction } from "../analysis/code.js" */
/** @import { Fn } from "../data/profile.js" */
/** @import { App, View } from "../ui/app.js" */
/** @import { Column } from "../widgets/table.js" */
import { hotLines, inSourceOrder, listingsOf, weighInstructions } from "../analysis/code.js";
import { amountCaption, figureColumn, shareColumn, textColumn } from "../ui/columns.js";
import { whyNoLines } from "../ui/empty.js";
import { toggle } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import { Table } from "../widgets/table.js";
import { chosenFunctionView, fillFunctionHeading } from "./chosen.js";

const NO_TEXT = "Record with --source to see the text and the disassembly.";

/** @param {App} app @returns {View} */
export function sourceView(app) {
  const panes = new CodePanes(app);
  return chosenFunctionView(app, panes.element, (fn) => panes.show(fn));
}

class CodePanes {
  #shown = "";

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    /** @type {Table<Line>} */
    this.lines = new Table("Source lines");
    /** @type {Table<WeighedInstruction>} */
    this.instructions = new Table("Disassembly");
    this.heading = h("div", "function-heading");
    this.lineOptions = h("div", "options");
    this.listingOptions = h("div", "options");
    this.listingPane = h("div", "view", this.listingOptions, this.instructions.element);
    const linePane = h("div", "view", this.lineOptions, this.lines.element);
    this.element = h(
      "div",
      "view",
      this.heading,
      h("div", "code-panes", linePane, this.listingPane),
    );
  }

  /** @param {Fn} fn */
  show(fn) {
    const subject = `${this.app.state.heaviest} ${fn.token}`;
    const isNew = subject !== this.#shown || this.lines.element.scrollTop === 0;
    this.#shown = subject;
    fillFunctionHeading(this.app, this.heading, fn);
    this.#showListing(fn);
    this.#showLines(fn);
    if (!isNew) return;
    for (const table of [this.lines, this.instructions]) {
      const marked = table.rows.some((row) => this.#isMarked(fn, row));
      revealHottest(table, (row) => !marked || this.#isMarked(fn, row));
    }
  }

  /** @param {Fn} fn */
  #showLines(fn) {
    const { app } = this;
    const { current, baseline, state } = app.analysis;
    const { files, sources, disassembly } = app.profile.header;
    const hasSource = Object.keys(sources).length + disassembly.length > 0;
    const hot = hotLines(current, fn.index).sort((a, b) => b.self - a.self || b.total - a.total);
    const hasText = hot.some(({ text }) => text);
    const rows = hasText && !state.heaviest ? inSourceOrder(current, hot) : hot;
    const paths = [...new Set(hot.map(({ file }) => files[file]))].join(", ");
    const isOneFile = hot.every(({ file }) => file === hot[0].file);
    const gaps = new Set(
      rows.filter((row, i) => rows !== hot && i > 0 && row.line !== rows[i - 1].line + 1),
    );
    const place = (/** @type {Line} */ row) =>
      hasText && isOneFile ? String(row.line) : placeOf(app, row);
    const placeKind = hasText ? (isOneFile ? "code number" : "code place") : "text code";
    fill(
      this.lineOptions,
      h("h3", {}, hasText ? "Source" : "Hot lines"),
      baseline && h("span", "tag", "after"),
      h("span", { class: "muted name", title: paths }, paths),
      hasText && toggle("Heaviest first", state.heaviest, (heaviest) => app.update({ heaviest })),
      hot.length > 0 && !hasSource && h("span", "legend", NO_TEXT),
    );
    this.lines.show({
      columns: [
        ...this.#weightColumns(fn, !hasText),
        {
          ...textColumn("line", "Line", place, placeKind),
          value: (row) => `${files[row.file]}:${row.line}`,
        },
        ...(hasText ? [codeColumn("", rows)] : []),
      ],
      rows,
      empty: rows.length ? "" : whyNoLines(app, fn),
      ...this.#marking(fn, this.instructions),
      attributes: (row) => ({ class: `${this.#rowClass(fn, row)} ${gaps.has(row) ? "gap" : ""}` }),
    });
  }

  /** @param {Fn} fn */
  #showListing(fn) {
    const { app } = this;
    const [listing] = listingsOf(app.analysis.current, fn.index);
    this.listingPane.hidden = !listing;
    if (!listing) return;
    const host = app.profile.functions[listing.fn];
    const note = host === fn ? "" : `of ${host.name}, where it is inlined`;
    fill(
      this.listingOptions,
      h("h3", {}, "Disassembly"),
      h("span", { class: "muted name", title: note }, note),
    );
    const rows = weighInstructions(app.analysis.current, listing);
    const offset = (/** @type {WeighedInstruction} */ row) => row.offset.toString(16);
    this.instructions.show({
      columns: [
        ...this.#weightColumns(host, false),
        textColumn("offset", "Offset", offset, "code offset"),
        codeColumn("Instruction", rows),
      ],
      rows,
      ...this.#marking(fn, this.lines),
      attributes: (row) => ({
        class: this.#rowClass(fn, row),
        title: row.line ? placeOf(app, row) : "",
      }),
    });
  }

  /** Shares are of all samples, as elsewhere; the bars are to the scale of the function. @param {Fn} fn @param {boolean} withAmounts */
  #weightColumns(fn, withAmounts) {
    const { app } = this;
    const { current } = app.analysis;
    const inFunction = current.functions().total[fn.index] || 1;
    return /** @type {const} */ (["self", "total"]).flatMap((kind) => {
      const value = (/** @type {Line} */ row) => row[kind];
      const column = shareColumn(
        kind,
        kind === "self" ? "Exclusive" : "Inclusive",
        value,
        current.total,
      );
      const bar = (/** @type {Line} */ row) => row[kind] / inFunction;
      const cell = (/** @type {Line} */ row) =>
        row[kind] > 0 && h("span", { title: app.amount(row[kind]) }, column.cell(row));
      const amount = figureColumn(`${kind}_amount`, amountCaption(app), value, app.amount);
      return [
        { ...column, kind: "figure share tight", bar, cell },
        ...(withAmounts ? [amount] : []),
      ];
    });
  }

  /** Choosing a row marks its line in both panes. @param {Fn} fn @param {Table<any>} other */
  #marking(fn, other) {
    /** @param {Line} row */
    const mark = (row) => {
      this.app.remember({ line: markOf(fn, row) });
      this.#showListing(fn);
      this.#showLines(fn);
      revealHottest(other, (candidate) => this.#isMarked(fn, candidate));
    };
    const isChosen = (/** @type {Line} */ row) => markOf(fn, row) === this.app.state.line;
    return { open: mark, choose: mark, isChosen };
  }

  /** @param {Fn} fn @param {Line} row */
  #isMarked(fn, { file, line }) {
    return line > 0 && this.app.state.line.startsWith(markOf(fn, { file, line }));
  }

  /** @param {Fn} fn @param {Line} row */
  #rowClass(fn, row) {
    return this.#isMarked(fn, row) ? "marked" : row.total ? "hot" : "cold";
  }
}

/** Names a line or an instruction in the state. @param {Fn} fn @param {{file: number, line: number, offset?: number}} row */
function markOf(fn, { file, line, offset }) {
  return [fn.index, file, line, offset].join("_");
}

/** @param {App} app @param {Line} row */
function placeOf(app, { file, line }) {
  return `${app.profile.header.files[file].split("/").at(-1)}:${line}`;
}

/** The heavier a row, the stronger its highlight. @param {string} caption @param {Line[]} rows @returns {Column<Line>} */
function codeColumn(caption, rows) {
  const peak = rows.reduce((most, { total }) => Math.max(most, total), 1);
  const column = textColumn("text", caption, (/** @type {Line} */ row) => row.text, "text code");
  return { ...column, bar: ({ total }) => total / peak };
}

/** @param {Table<any>} table @param {(row: Line) => boolean} isCandidate */
function revealHottest(table, isCandidate) {
  const [hottest] = table.rows.filter(isCandidate).sort((a, b) => b.total - a.total);
  table.reveal(table.rows.indexOf(hottest), "center");
}
