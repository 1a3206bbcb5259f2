/** Lays out and paints a flame graph, for the screen and for a saved image. */

/** @import { Graph } from "../../analysis/graph.js" */
/** @import { App } from "../../ui/app.js" */
import { graphOf } from "../../analysis/graph.js";
import { DARK_TEXT, LIGHT_TEXT, paletteOf } from "../../ui/colours.js";
import { themeValue } from "../../widgets/dom.js";

/** @typedef {{node: number, depth: number, x: number, width: number}} Box */

export const ROW_HEIGHT = 19;
export const FONT_SIZE = 11.5;
export const TEXT_INSET = 4;
const NARROWEST = 0.5;
const NARROWEST_ROUNDED = 10;
const NARROWEST_LABELLED = 26;

export class FlameDrawing {
  /** @type {CanvasPattern | undefined} */
  #hatching;

  /** @param {App} app @param {number} width */
  constructor(app, width) {
    this.graph = graphOf(app.analysis);
    this.zoom = this.graph.find(app.state.zoom);
    this.zoomDepth = this.graph.tree.path(this.zoom).length;
    this.rows = layOut(this.graph, this.zoom, width, app.state.heaviest);
    this.palette = paletteOf(app.profile, app.isDark);
    this.matches = app.analysis.search?.flags;
    this.font = `${FONT_SIZE}px ${themeValue("sans")}`;
    this.estimated = app.profile.header.estimated;
  }

  /** How a frame looks. @param {Box} box */
  style({ node, depth }) {
    const { graph, palette, matches } = this;
    const fn = graph.fn(node);
    const inlined = graph.isInlined(node);
    const isMatch = fn && matches?.[fn.index];
    let colour = fn ? palette.fn(fn, inlined) : palette.neutral;
    if (graph.before) colour = palette.change(graph.growth(node));
    else if (isMatch) colour = palette.match;
    const isDimmed = !isMatch && (matches || depth < this.zoomDepth);
    const opacity = !isDimmed ? 1 : palette.dark ? 0.28 : matches ? 0.36 : 0.45;
    const isDeep = fn?.wait && !graph.before && opacity === 1;
    const isDarkFrame = isDeep || (palette.dark && (opacity < 1 || !fn || graph.before));
    return {
      label: fn?.name ?? (this.estimated ? "all (estimated)" : "all"),
      colour,
      inlined,
      opacity,
      ink: isDarkFrame ? LIGHT_TEXT : DARK_TEXT,
      hatched: graph.before ? graph.judge?.(node).verdict === "vanished" : Boolean(fn?.unnamed),
    };
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Box[]} row
   * @param {number} y
   */
  paintRow(context, row, y, height = ROW_HEIGHT) {
    const boxHeight = height > 4 ? height - 1 : height;
    const { font } = this;
    context.textBaseline = "middle";
    /** @type {boolean | undefined} */
    let isItalic;
    for (const box of row) {
      const { label, colour, ink, inlined, opacity, hatched } = this.style(box);
      const width = visibleWidth(box);
      context.globalAlpha = opacity;
      context.fillStyle = colour;
      if (width < NARROWEST_ROUNDED) {
        context.fillRect(box.x, y, width, boxHeight);
        continue;
      }
      context.beginPath();
      context.roundRect(box.x, y, width, boxHeight, 2.5);
      context.fill();
      if (hatched) {
        context.fillStyle = this.#hatching ??= hatching(context);
        context.fill();
      }
      if (height < ROW_HEIGHT || width < NARROWEST_LABELLED) continue;
      if (inlined !== isItalic) context.font = inlined ? `italic ${font}` : font;
      isItalic = inlined;
      context.globalAlpha = opacity < 1 ? 0.85 : 1;
      context.fillStyle = ink;
      context.fillText(fitLabel(context, label, box), box.x + TEXT_INSET, y + height / 2);
    }
    context.globalAlpha = 1;
  }
}

/** Leaves a gap before the next frame. @param {Box} box */
export function visibleWidth({ width }) {
  return width > 3 ? width - 1 : width * 0.8;
}

/** As much of a name as a frame has room for. @param {CanvasRenderingContext2D} context @param {string} label @param {Box} box */
export function fitLabel(context, label, box) {
  if (box.width < NARROWEST_LABELLED) return "";
  const room = box.width - 2 * TEXT_INSET;
  let text = label.slice(0, room / 2);
  for (let length = text.length, width; (width = context.measureText(text).width) > room;) {
    length = Math.min(length - 1, Math.floor((length * room) / width));
    if (length < 2) return "";
    text = `${label.slice(0, length)}…`;
  }
  return text;
}

/**
 * The frames wide enough to see, by depth and from left to right.
 * @param {Graph} graph
 * @param {number} zoom
 * @param {number} width
 * @param {boolean} heaviestFirst
 * @returns {Box[][]}
 */
function layOut(graph, zoom, width, heaviestFirst) {
  const rows = [0, ...graph.tree.path(zoom)].map((node, depth) => [{ node, depth, x: 0, width }]);
  const scale = width / graph.width[zoom];
  for (let depth = rows.length; ; depth++) {
    const row = [];
    for (const parent of rows[depth - 1]) {
      let { x } = parent;
      for (const node of graph[heaviestFirst ? "heaviestChildren" : "children"](parent.node)) {
        const boxWidth = graph.width[node] * scale;
        if (boxWidth >= NARROWEST) row.push({ node, depth, x, width: boxWidth });
        x += boxWidth;
      }
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

/** @param {CanvasRenderingContext2D} context  */
function hatching(context) {
  const tile = new OffscreenCanvas(8, 8);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (tile.getContext("2d"));
  pen.strokeStyle = "#fff5";
  pen.lineWidth = 2;
  pen.stroke(new Path2D("M-2 10 10-2M-2 2 2-2M6 10l4-4"));
  return /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
}
