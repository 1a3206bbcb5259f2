/** A canvas over time, on which a range is picked by dragging or with the arrow keys. */

/** @import { Range } from "../../analysis/selection.js" */
/** @import { App } from "../../ui/app.js" */
/** @import { Child } from "../../widgets/dom.js" */
import { niceAbove } from "../../analysis/buckets.js";
import { parseRange, rangeText } from "../../analysis/selection.js";
import { clamp, h, onResize, prepareCanvas } from "../../widgets/dom.js";
import { hideTooltip, showTooltip } from "../../widgets/popups.js";

/**
 * @typedef {{range: ?Range, baseline: ?Range}} Picked
 * @typedef {object} Plot
 * @property {(context: CanvasRenderingContext2D, picked: Picked) => void} paint
 * @property {(x: number, y: number) => Range} at The moment or cell at a point.
 * @property {(x: number, y: number) => Child[]} describe
 */

const LEAST_DRAG = 4;

export class TimePicker {
  /** @type {?{x: number, y: number, start: Range, key: keyof Picked, range: ?Range}} */
  #drag = null;
  /** @type {Plot | undefined} */
  #plot;

  /**
   * @param {App} app
   * @param {string} label
   * @param {(width: number, height: number) => Plot} makePlot
   * @param {() => keyof Picked} [picks] Which range a drag without Shift sets.
   */
  constructor(app, label, makePlot, picks = () => "range") {
    this.app = app;
    this.makePlot = makePlot;
    this.picks = picks;
    this.canvas = h("canvas", {
      onpointerdown: (/** @type {PointerEvent} */ event) => this.#press(event),
      onpointermove: (/** @type {PointerEvent} */ event) => this.#move(event),
      onpointerup: () => this.#release(),
      onpointercancel: () => {
        this.#drag = null;
        this.#paint();
      },
      onpointerleave: hideTooltip,
    });
    const onkeydown = (/** @type {KeyboardEvent} */ event) => this.#onKey(event);
    const attributes = { class: "plot", tabindex: 0, role: "application", "aria-label": label };
    this.element = h("div", { ...attributes, onkeydown }, this.canvas);
    onResize(this.element, this.canvas, () => this.render());
  }

  render() {
    const { clientWidth, clientHeight } = this.element;
    if (clientWidth === 0) return;
    this.#plot = this.makePlot(clientWidth, clientHeight);
    this.#paint();
  }

  #paint() {
    const { state } = this.app;
    const picked = { range: parseRange(state.range), baseline: parseRange(state.baseline) };
    if (this.#drag?.range) picked[this.#drag.key] = this.#drag.range;
    const { clientWidth, clientHeight } = this.element;
    this.#plot?.paint(prepareCanvas(this.canvas, clientWidth, clientHeight), picked);
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0 || !this.#plot) return;
    const { offsetX: x, offsetY: y } = event;
    const key = event.shiftKey ? "baseline" : this.picks();
    this.#drag = { x, y, start: this.#plot.at(x, y), key, range: null };
    this.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    const { offsetX: x, offsetY: y } = event;
    const [drag, plot] = [this.#drag, this.#plot];
    if (!plot) return;
    showTooltip(event, plot.describe(x, y));
    if (!drag || (!drag.range && Math.hypot(x - drag.x, y - drag.y) < LEAST_DRAG)) return;
    const end = plot.at(x, y);
    drag.range = { from: Math.min(drag.start.from, end.from), to: Math.max(drag.start.to, end.to) };
    this.#paint();
  }

  /** A click without a drag clears the range. */
  #release() {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    const { range, key } = drag;
    this.app.update({ [key]: range && range.from < range.to ? rangeText(range) : "" });
  }

  /** The arrows move the range, and with Shift its end. @param {KeyboardEvent} event */
  #onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const { span } = this.app.profile;
    if (!direction || !span || event.altKey) return;
    event.preventDefault();
    const step = niceAbove((span.to - span.from) / 50);
    const key = this.picks();
    const old = parseRange(this.app.state[key]);
    let range = { from: span.from, to: span.from + 5 * step };
    if (old && event.shiftKey)
      range = { ...old, to: Math.max(old.from + step, old.to + direction * step) };
    else if (old) {
      const from = clamp(old.from + direction * step, span.from, span.to - step);
      range = { from, to: from + old.to - old.from };
    }
    this.app.update({ [key]: rangeText(range) }, { replace: Boolean(old) });
  }
}
