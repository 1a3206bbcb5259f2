/** The flame graph. Its canvas is as tall as the window, and shows the rows scrolled to. */

/** @import { App, View } from "../../ui/app.js" */
/** @import { Box } from "./flame_drawing.js" */
import { ROOT } from "../../data/tree.js";
import { actionButtons, openSubjectMenu } from "../../ui/subjects.js";
import { waitSummary } from "../../ui/waits.js";
import { button } from "../../widgets/controls.js";
import { clamp, fill, h, nextIndex, onResize, prepareCanvas } from "../../widgets/dom.js";
import { integer } from "../../widgets/format.js";
import { hideTooltip, showTooltip } from "../../widgets/popups.js";
import { flameLegend, flameOptions, frameFigures, frameHeading } from "./flame_details.js";
import { FlameDrawing, ROW_HEIGHT, visibleWidth } from "./flame_drawing.js";

/** Callers that stay in sight when a deep frame is zoomed to. */
const CONTEXT_ROWS = 4;

/** @implements {View} */
export class FlameView {
  /** The frame that the keyboard is on, and that the bar below describes. */
  #cursor = ROOT;
  /** @type {Box | undefined} */
  #hovered;
  /** Pixels scrolled away from the root. */
  #scrolled = 0;

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.options = h("div", "options");
    this.details = h("div", { class: "details", "aria-live": "polite" });
    this.canvas = h("canvas", {
      onmousemove: (/** @type {MouseEvent} */ event) => this.#hover(event),
      onmouseleave: () => this.#hover(null),
      onclick: (/** @type {MouseEvent} */ event) => this.#zoomTo(this.#boxAt(event)?.node),
      oncontextmenu: (/** @type {MouseEvent} */ event) => {
        const fn = this.drawing.graph.fn(this.#boxAt(event)?.node ?? ROOT);
        if (fn) openSubjectMenu(app, event, fn);
      },
    });
    this.outlines = [h("div", "outline"), h("div", "outline")];
    this.spacer = h("div", {}, h("div", "window", this.canvas, this.outlines));
    this.scroller = h(
      "div",
      {
        class: "flame",
        tabindex: 0,
        role: "application",
        "data-main": true,
        "aria-label": "Flame graph. Arrow keys move between frames, and Enter zooms.",
        onscroll: () => this.#onScroll(),
        onkeydown: (/** @type {KeyboardEvent} */ event) => this.#onKey(event),
      },
      this.spacer,
    );
    this.element = h("div", "view", this.options, this.scroller, this.details);
    this.drawing = new FlameDrawing(app, 0);
    this.#scrolled = this.#zoomScroll();
    onResize(this.scroller, this.canvas, () => this.render());
  }

  render() {
    const { app } = this;
    const previous = this.drawing;
    const drawing = (this.drawing = new FlameDrawing(app, this.scroller.clientWidth));
    if (drawing.zoom !== previous.zoom || drawing.graph.tree !== previous.graph.tree) {
      this.#scrolled = this.#zoomScroll();
    }
    this.#placeCursor();
    this.#hovered = undefined;
    const reset = drawing.zoom !== ROOT && button("Reset zoom", () => this.#zoomTo(ROOT));
    fill(this.options, flameOptions(app), reset, flameLegend(app, drawing.graph));
    this.#describeCursor();
    this.spacer.style.height = `${drawing.rows.length * ROW_HEIGHT}px`;
    this.#scrollTo(this.#scrolled);
  }

  chosen() {
    return this.drawing.graph.fn(this.#cursor);
  }

  /** On the chosen function, and in sight if it has moved; on the zoom if that is not drawn. */
  #placeCursor() {
    const { graph, zoom } = this.drawing;
    const { state } = this.app;
    const old = this.#cursor;
    this.#cursor = graph.chosen(state);
    if (!this.#cursorBox() || (state.fn && this.#cursor === ROOT)) this.#cursor = zoom;
    if (this.#cursor === old) return;
    const edge = (this.#cursorBox()?.depth ?? 0) * ROW_HEIGHT;
    this.#scrolled = clamp(this.#scrolled, edge + ROW_HEIGHT - this.scroller.clientHeight, edge);
  }

  /** @param {number} direction */
  step(direction) {
    const { graph, zoom, matches: flags } = this.drawing;
    const matches = flags ? graph.matches(flags) : [];
    if (matches.length === 0) return "";
    const index = nextIndex(matches.indexOf(zoom), direction, matches.length);
    this.#zoomTo(matches[index]);
    return `${integer(index + 1)} of ${integer(matches.length)}`;
  }

  #zoomScroll() {
    return Math.max(0, this.drawing.zoomDepth - CONTEXT_ROWS) * ROW_HEIGHT;
  }

  get #maxScroll() {
    return this.scroller.scrollHeight - this.scroller.clientHeight;
  }

  /** Flames rise from the bottom; inverted, they hang from the top. @param {number} distance */
  #scrollTo(distance) {
    // A canvas left over from a taller window would count towards the height to scroll.
    this.canvas.style.height = "0";
    this.#scrolled = clamp(distance, 0, this.#maxScroll);
    const { invert } = this.app.state;
    this.scroller.scrollTop = invert ? this.#scrolled : this.#maxScroll - this.#scrolled;
    this.#paint();
  }

  #onScroll() {
    const { scrollTop, clientHeight } = this.scroller;
    // A resize moves the scroll position too; the render that follows puts it back.
    if (this.canvas.clientHeight !== clientHeight) return;
    const scrolled = this.app.state.invert ? scrollTop : this.#maxScroll - scrollTop;
    if (scrolled === this.#scrolled) return;
    this.#scrolled = scrolled;
    this.#hovered = undefined;
    hideTooltip();
    this.#paint();
  }

  /** @param {number} depth */
  #rowTop(depth) {
    const fromRoot = depth * ROW_HEIGHT - this.#scrolled;
    return this.app.state.invert ? fromRoot : this.scroller.clientHeight - fromRoot - ROW_HEIGHT;
  }

  #paint() {
    const { clientWidth, clientHeight } = this.scroller;
    const context = prepareCanvas(this.canvas, clientWidth, clientHeight);
    const first = Math.floor(this.#scrolled / ROW_HEIGHT);
    const rows = this.drawing.rows.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 1);
    for (const row of rows) this.drawing.paintRow(context, row, this.#rowTop(row[0].depth));
    // Scroll bars can be hidden, so the edge fades where the stacks go on.
    const edge = this.app.state.invert ? "bottom" : "top";
    this.canvas.dataset.fades = this.#scrolled < this.#maxScroll - 1 ? edge : "";
    this.#outline();
  }

  /** Outlines lie above the canvas, so that the pointer's movements need no painting. */
  #outline() {
    const boxes = [this.#cursor === ROOT ? undefined : this.#cursorBox(), this.#hovered];
    boxes.forEach((box, index) => {
      const outline = this.outlines[index];
      outline.hidden = !box;
      if (!box) return;
      outline.style.translate = `${box.x}px ${this.#rowTop(box.depth)}px`;
      outline.style.width = `${visibleWidth(box)}px`;
    });
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const { left, top, bottom } = this.canvas.getBoundingClientRect();
    const x = event.clientX - left;
    const fromRoot = this.app.state.invert ? event.clientY - top : bottom - event.clientY;
    const row = this.drawing.rows[Math.floor((fromRoot + this.#scrolled) / ROW_HEIGHT)];
    return row?.find((box) => x >= box.x && x < box.x + box.width);
  }

  #cursorBox() {
    const { rows, graph } = this.drawing;
    return rows[graph.tree.path(this.#cursor).length]?.find((box) => box.node === this.#cursor);
  }

  /** @param {?MouseEvent} event */
  #hover(event) {
    const box = event ? this.#boxAt(event) : undefined;
    const { app, drawing } = this;
    if (event && box) {
      const { graph } = drawing;
      const { node } = box;
      const waits =
        !graph.fn(node)?.wait && waitSummary(app, (part) => part.nodes(graph.shape).total[node]);
      showTooltip(event, frameHeading(app, graph, node), frameFigures(app, graph, node), waits);
    } else hideTooltip();
    if (box === this.#hovered) return;
    this.#hovered = box;
    this.canvas.style.cursor = box ? "pointer" : "";
    this.#outline();
  }

  /** @param {number | undefined} node */
  #zoomTo(node) {
    if (node === undefined) return;
    const { graph } = this.drawing;
    this.app.update({ ...graph.choice(node), zoom: graph.address(node), frame: "" });
  }

  #describeCursor() {
    const { app } = this;
    const { graph } = this.drawing;
    const fn = graph.fn(this.#cursor);
    fill(
      this.details,
      frameHeading(app, graph, this.#cursor),
      frameFigures(app, graph, this.#cursor),
      fn
        ? actionButtons(app, fn)
        : h("span", "muted hint", "Click a frame to zoom, right-click for more"),
    );
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { rows, graph, zoom } = this.drawing;
    const box = this.#cursorBox();
    if (!box || event.altKey || event.ctrlKey || event.metaKey) return;
    const row = rows[box.depth];
    const [outwards, inwards] = this.app.state.invert ? ["Down", "Up"] : ["Up", "Down"];
    /** @param {number} depth @param {(box: Box) => boolean} test */
    const widest = (depth, test) => rows[depth]?.filter(test).sort((a, b) => b.width - a.width)[0];
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.#moveTo(row[row.indexOf(box) - 1]),
      ArrowRight: () => this.#moveTo(row[row.indexOf(box) + 1]),
      [`Arrow${outwards}`]: () =>
        this.#moveTo(widest(box.depth + 1, ({ node }) => graph.tree.parent[node] === box.node)),
      [`Arrow${inwards}`]: () =>
        this.#moveTo(widest(box.depth - 1, ({ node }) => node === graph.tree.parent[box.node])),
      Enter: () => this.#zoomTo(box.node),
      Backspace: () => this.#zoomTo(Math.max(ROOT, graph.tree.parent[zoom])),
    };
    if (!(event.key in actions)) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {Box | undefined} box */
  #moveTo(box) {
    if (box) this.app.update(this.drawing.graph.choice(box.node), { replace: true });
  }
}
