/** A table that sorts, follows the keyboard, and adds rows to the page only as they come into sight. */

/** @import { Child } from "./dom.js" */
import { button, icon } from "./controls.js";
import { clamp, fill, h, withVariables } from "./dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} id
 * @property {string} caption
 * @property {string} [group] A caption above neighbouring columns.
 * @property {string} kind Its CSS classes, which set its width and alignment.
 * @property {(row: Row) => number | string} value What it sorts by.
 * @property {(row: Row) => Child | Child[]} cell
 * @property {(row: Row) => number} [bar] From 0 to 1.
 */

/**
 * @template Row
 * @typedef {object} Content
 * @property {Column<Row>[]} columns
 * @property {Row[]} rows
 * @property {string} [empty] Shown when there are no rows.
 * @property {{by: string, choose: (by: string) => void}} [sort] A column's id; `-` reverses it.
 * @property {(row: Row) => boolean} [isChosen] Puts the cursor on a row.
 * @property {(row: Row) => void} [choose] The cursor has moved.
 * @property {(row: Row) => void} [open] A click, or Enter.
 * @property {(row: Row, event: MouseEvent) => void} [menu]
 * @property {(row: Row, key: string) => boolean} [key] Says whether it used the key.
 * @property {(row: Row) => Record<string, unknown>} [attributes]
 */

const PAGE = 150;
/** Scrolling further down to the cursor than this would cost more than it helps. */
const FAR_DOWN = 3000;
/** What a table gives up, in this order, until its names have room. tables.css has each. */
const ECONOMIES = ["snug", "no-module", "no-part", "no-extra", "no-wait"];
const NAME_WIDTH = 200;
const NAME_SHARE = 0.26;

/** @template Row */
export class Table {
  /** @type {Content<Row>} */
  #content = { columns: [], rows: [] };
  /** @type {Row[]} */
  rows = [];
  cursor = -1;
  #body = h("tbody");
  #fittedWidth = 0;

  /** @param {string} label @param {boolean} [isMain] It takes the keyboard when its view opens. */
  constructor(label, isMain = false) {
    this.element = h("div", {
      class: "table",
      tabindex: 0,
      role: "group",
      "aria-label": label,
      "data-main": isMain || undefined,
      onkeydown: (/** @type {KeyboardEvent} */ event) => this.#onKey(event),
      onscroll: () => {
        const { scrollTop, scrollHeight, clientHeight } = this.element;
        if (scrollTop + 2 * clientHeight > scrollHeight)
          this.#extend(this.#body.rows.length + PAGE);
      },
    });
    const refit = () => this.element.offsetWidth !== this.#fittedWidth && this.#fit();
    new ResizeObserver(() => requestAnimationFrame(refit)).observe(this.element);
  }

  /** @param {Content<Row>} content */
  show(content) {
    const { scrollTop } = this.element;
    const shown = scrollTop ? this.#body.rows.length : 0;
    this.#content = content;
    this.rows = sorted(content);
    this.cursor = content.isChosen ? this.rows.findIndex(content.isChosen) : -1;
    this.#body = h("tbody");
    const widths = h(
      "colgroup",
      {},
      content.columns.map(({ kind }) => h("col", kind)),
    );
    const empty = this.rows.length === 0 && h("p", "empty", content.empty);
    fill(this.element, h("table", {}, widths, head(content), this.#body), empty);
    this.#fit(); // Before there are rows to lay out.
    this.#extend(Math.max(PAGE, shown));
    this.element.scrollTop = scrollTop;
  }

  #fit() {
    const table = this.element.querySelector("table");
    const names = table?.querySelector("th.text");
    const width = (this.#fittedWidth = this.element.offsetWidth);
    if (!table || !names || !width) return;
    const share = NAME_SHARE * (names.matches(".tree, .long") ? 2 : 1);
    const least = Math.max(NAME_WIDTH, share * width);
    table.className = "";
    for (const economy of ECONOMIES) if (names.clientWidth < least) table.classList.add(economy);
  }

  revealCursor() {
    if (this.cursor < FAR_DOWN) this.reveal(this.cursor);
  }

  /** @param {number} index @param {ScrollLogicalPosition} [block] */
  reveal(index, block = "nearest") {
    this.#extend(index + PAGE / 2);
    const row = this.#body.rows[index];
    if (!row) return;
    // scrollIntoView would scroll the page around the table as well.
    const { scrollTop, clientHeight } = this.element;
    const [top, bottom] = [row.offsetTop - this.#body.offsetTop, row.offsetTop + row.offsetHeight];
    this.element.scrollTop =
      block === "center" ? bottom - clientHeight / 2 : clamp(scrollTop, bottom - clientHeight, top);
  }

  /** @param {number} index */
  moveTo(index) {
    if (this.rows.length === 0) return;
    this.#body.rows[this.cursor]?.removeAttribute("aria-current");
    this.cursor = clamp(index, 0, this.rows.length - 1);
    this.reveal(this.cursor);
    this.#body.rows[this.cursor].setAttribute("aria-current", "true");
    this.#content.choose?.(this.rows[this.cursor]);
  }

  /** @param {number} length */
  #extend(length) {
    const { columns, open, menu, attributes } = this.#content;
    for (let index = this.#body.rows.length; index < Math.min(length, this.rows.length); index++) {
      const row = this.rows[index];
      const listeners = {
        "aria-current": index === this.cursor || undefined,
        "data-opens": Boolean(open) || undefined,
        // Someone who drags across a name wants to copy it.
        onclick: (/** @type {MouseEvent} */ event) => {
          const isButton = event.target instanceof Element && event.target.closest("button");
          if (!isButton && !String(getSelection())) open?.(row);
        },
        oncontextmenu: (/** @type {MouseEvent} */ event) => menu?.(row, event),
      };
      const cells = columns.map((column) => cell(column, row));
      this.#body.append(h("tr", { ...listeners, ...attributes?.(row) }, cells));
    }
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.element || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = this.rows[this.cursor];
    /** @type {Record<string, number>} */
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -Infinity };
    if (event.key in moves) this.moveTo(this.cursor + moves[event.key]);
    else if (row !== undefined && event.key === "Enter") this.#content.open?.(row);
    else if (row === undefined || !this.#content.key?.(row, event.key)) return;
    event.preventDefault();
  }
}

/** Figures start from the largest, and text from A. @template Row @param {Content<Row>} content */
function sorted({ rows, columns, sort }) {
  const column = columns.find(({ id }) => id === sort?.by.replace(/^-/, ""));
  if (!column) return rows;
  const direction = (sort?.by.startsWith("-") ? -1 : 1) * (column.kind.includes("figure") ? -1 : 1);
  return rows
    .map((row) => ({ row, value: column.value(row) }))
    .sort((a, b) => direction * (Number(a.value > b.value) - Number(a.value < b.value)))
    .map(({ row }) => row);
}

/** @template Row @param {Content<Row>} content */
function head({ columns, sort }) {
  const captions = columns.map(({ id, caption, kind }) => {
    if (!sort || !caption) return h("th", kind, caption);
    const isSorted = sort.by === id || sort.by === `-${id}`;
    const isDescending = kind.includes("figure") === (sort.by === id);
    const choose = () => sort.choose(sort.by === id ? `-${id}` : id);
    const arrow = isSorted && icon(isDescending ? "down" : "up");
    const order = isSorted ? (isDescending ? "descending" : "ascending") : undefined;
    const control = button(caption, choose, { class: "", "data-id": `sort ${id}` }, arrow);
    return h("th", { class: kind, "aria-sort": order }, control);
  });
  const groups = columns.map(({ group, kind }, index) => {
    const isFirst = group !== columns[index - 1]?.group;
    const classes = `${kind} ${group ? "grouped" : ""} ${isFirst ? "first" : ""}`;
    // The first column that a narrow table keeps takes over the caption.
    const kept = columns.findIndex((one) => one.group === group && !one.kind.includes("extra"));
    const hasCaption = group && (isFirst || index === kept);
    return h("th", classes, hasCaption && h("span", isFirst ? "" : "stand-in", group));
  });
  const hasGroups = columns.some(({ group }) => group);
  return h("thead", {}, hasGroups && h("tr", "groups", groups), h("tr", {}, captions));
}

/** @template Row @param {Column<Row>} column @param {Row} row */
function cell({ id, kind, value, cell: content, bar }, row) {
  const attributes = { class: kind, "data-column": id, "data-value": value(row) };
  const element = h("td", attributes, content(row));
  return bar ? withVariables(element, { bar: bar(row).toFixed(4) }) : element;
}
