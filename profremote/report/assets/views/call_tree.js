/** The call tree, which opens along its hot paths. */

/** @import { App, View } from "../ui/app.js" */
/** @import { Column } from "../widgets/table.js" */
import { graphOf } from "../analysis/graph.js";
import { ROOT } from "../data/tree.js";
import { comparedColumns, functionColumns, weightColumns } from "../ui/columns.js";
import { NOTHING_CHOSEN } from "../ui/state.js";
import { openSubjectMenu, subjectName } from "../ui/subjects.js";
import { button, icon } from "../widgets/controls.js";
import { fill, h, nextIndex, withVariables } from "../widgets/dom.js";
import { integer } from "../widgets/format.js";
import { Table } from "../widgets/table.js";
import { invertSwitch } from "./flame/flame_details.js";

/** @typedef {{node: number, depth: number}} Row */

/** Nodes with this share of the whole are open at first. */
const HOT_SHARE = 0.15;
/** Indentation starts again after this many levels, so that any depth stays on the screen. */
const INDENTS = 40;

/** In `shut`: no row is open for being hot. */
const ALL = "*";

/** Its open rows are in the state: `open` has the ends of open paths, and `shut` the exceptions. @implements {View} */
export class CallTreeView {
  /** Nodes that were opened or closed by hand. @type {Map<number, boolean>} */
  #opened = new Map();
  #cursor = ROOT;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.graph = graphOf(app.analysis);
    this.options = h("div", "options");
    /** @type {Table<Row>} */
    this.table = new Table("Call tree", true);
    this.element = h("div", "view", this.options, this.table.element);
  }

  render() {
    const { app } = this;
    const old = this.#cursor;
    this.#restore();
    /** @param {string[]} shut */
    const reset = (shut) => () => app.update({ open: [], shut, ...NOTHING_CHOSEN });
    fill(
      this.options,
      invertSwitch(app),
      button("Open hot paths", reset([])),
      button("Close all", reset([ALL])),
    );
    this.table.show({
      columns: this.#columns(),
      rows: this.#visibleRows(),
      empty: "These samples have no stacks.",
      isChosen: ({ node }) => node === this.#cursor,
      choose: ({ node }) => this.#choose(node),
      open: ({ node }) => this.#setOpen(node, !this.#isOpen(node)),
      menu: ({ node }, event) => openSubjectMenu(app, event, this.#fn(node)),
      key: ({ node }, key) => this.#onKey(node, key),
      attributes: ({ depth }) => ({ "data-depth": depth }),
    });
    if (this.#cursor !== old) this.enter();
  }

  enter() {
    this.table.reveal(this.table.cursor, "center");
  }

  chosen() {
    return this.graph.fn(this.#cursor);
  }

  /** @param {number} direction */
  step(direction) {
    const flags = this.app.analysis.search?.flags;
    const matches = flags ? this.graph.matches(flags) : [];
    if (matches.length === 0) return "";
    const index = nextIndex(matches.indexOf(this.#cursor), direction, matches.length);
    this.#choose(matches[index]);
    this.render();
    this.enter();
    return `${integer(index + 1)} of ${integer(matches.length)}`;
  }

  /** The way to the chosen row is always open. */
  #restore() {
    const { state, analysis } = this.app;
    const graph = (this.graph = graphOf(analysis));
    const opened = (this.#opened = new Map());
    for (const address of state.open) {
      for (const node of graph.tree.path(graph.find(address))) opened.set(node, true);
    }
    for (const address of state.shut.filter((one) => one !== ALL)) {
      const node = graph.find(address);
      // A row that is gone must not close its caller.
      if (graph.address(node).split(".").at(-1) === address.split(".").at(-1))
        opened.set(node, false);
    }
    this.#cursor = graph.chosen(state);
    for (const node of graph.tree.path(this.#cursor).slice(0, -1)) opened.set(node, true);
  }

  /** @param {number} node */
  #fn(node) {
    return this.graph.functions[this.graph.tree.key[node]];
  }

  /** @param {number} node */
  #choose(node) {
    const { app, graph } = this;
    const nodes = [...this.#opened.keys()];
    const open = nodes.filter((one) => this.#opened.get(one));
    const passed = new Set(open.map((one) => graph.tree.parent[one]));
    const addresses = (/** @type {number[]} */ some) => some.map((one) => graph.address(one));
    this.#cursor = node;
    app.remember({
      ...graph.choice(node),
      open: addresses(open.filter((one) => !passed.has(one))),
      shut: [
        ...app.state.shut.filter((one) => one === ALL),
        ...addresses(nodes.filter((one) => !this.#opened.get(one))),
      ],
    });
  }

  /** @param {number} node */
  #isOpen(node) {
    const { width } = this.graph;
    const isHot = width[node] >= HOT_SHARE * width[ROOT];
    return this.#opened.get(node) ?? (isHot && !this.app.state.shut.includes(ALL));
  }

  /** Opening goes on down for as long as there is only one way. @param {number} node @param {boolean} isOpen */
  #setOpen(node, isOpen) {
    this.#opened.set(node, isOpen);
    for (let below = this.graph.children(node); isOpen && below.length === 1;) {
      this.#opened.set(below[0], true);
      below = this.graph.children(below[0]);
    }
    this.#choose(node);
    this.render();
  }

  /** @param {number} node @param {string} key */
  #onKey(node, key) {
    if (key !== "ArrowRight" && key !== "ArrowLeft") return false;
    const { table, graph } = this;
    const hasChildren = graph.children(node).length > 0;
    const wantsOpen = key === "ArrowRight";
    if (hasChildren && this.#isOpen(node) !== wantsOpen) this.#setOpen(node, wantsOpen);
    else if (wantsOpen) table.moveTo(table.cursor + Number(hasChildren));
    else if (graph.tree.parent[node] !== ROOT) {
      table.moveTo(table.rows.findIndex((row) => row.node === graph.tree.parent[node]));
    }
    return true;
  }

  #visibleRows() {
    const rows = [];
    const waiting = [{ node: ROOT, depth: -1 }];
    for (let row; (row = waiting.pop());) {
      if (row.node !== ROOT) rows.push(row);
      if (row.node !== ROOT && !this.#isOpen(row.node)) continue;
      for (const node of this.graph.heaviestChildren(row.node).reverse()) {
        waiting.push({ node, depth: row.depth + 1 });
      }
    }
    return rows;
  }

  /** @returns {Column<Row>[]} */
  #columns() {
    const { app, graph } = this;
    const { before, after } = graph;
    const { contrast } = app.analysis;
    const { invert } = app.state;
    const reader = (/** @type {Float64Array} */ weights) => (/** @type {Row} */ row) =>
      weights[row.node];
    const caption = invert ? "On this path" : "Inclusive";
    const weights = contrast
      ? comparedColumns(app, contrast, {
          id: "total",
          group: caption,
          weigh: (measure) => measure.nodes(graph.shape).total,
          indexOf: (/** @type {Row} */ row) => row.node,
        })
      : weightColumns(app, "total", caption, reader(after.total));
    if (!before && !invert)
      weights.push(
        ...weightColumns(app, "self", "Exclusive", (/** @type {Row} */ row) =>
          graph.exclusive(row.node),
        ),
      );
    const [name, ...rest] = functionColumns(app, (/** @type {Row} */ row) => this.#fn(row.node));
    return [...weights, { ...name, kind: "text tree", cell: (row) => this.#branch(row) }, ...rest];
  }

  /** @param {Row} row */
  #branch({ node, depth }) {
    const { graph } = this;
    const state =
      graph.children(node).length === 0 ? "leaf" : this.#isOpen(node) ? "open" : "closed";
    const branch = h(
      "div",
      `branch ${state}`,
      icon("down"),
      subjectName(this.app, this.#fn(node), graph.isInlined(node)),
      depth >= INDENTS && h("span", "tag", `depth ${integer(depth + 1)}`),
    );
    return withVariables(branch, { depth: depth % INDENTS });
  }
}
