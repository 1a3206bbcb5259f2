/** Saves what the filters leave as folded stacks, and the flame graph as an image. */

/** @import { Measure } from "../analysis/measure.js" */
/** @import { App } from "../ui/app.js" */
import { filtersInForce } from "../ui/filters.js";
import { gradeOf } from "../ui/verdict.js";
import {
  FONT_SIZE,
  FlameDrawing,
  ROW_HEIGHT,
  TEXT_INSET,
  fitLabel,
  visibleWidth,
} from "../views/flame/flame_drawing.js";
import { h, prepareCanvas, svg, themeValue } from "../widgets/dom.js";
import { estimateMark, metricCaption, percent } from "../widgets/format.js";
import { openMenu } from "../widgets/popups.js";

const IMAGE_WIDTH = 1600;
const MARGIN = 16;
const LINE_HEIGHT = 22;
const CAPTION_FONT_SIZE = 15;
/** Browsers refuse a canvas of more than 32,767 pixels a side. */
const TALLEST_PNG = 16000;

/** @param {App} app @param {MouseEvent} event */
export function openDownloads(app, event) {
  const { current, baseline } = app.analysis;
  /** @param {string} label @param {Measure} measure @param {string} ending @returns {[string, () => void]} */
  const foldedItem = (label, measure, ending) => [label, () => save(folded(measure), ending)];
  openMenu(event, [
    "As filtered",
    ...(baseline
      ? [
          foldedItem("Folded stacks, before", baseline, "before.folded"),
          foldedItem("Folded stacks, after", current, "after.folded"),
        ]
      : [foldedItem("Folded stacks", current, "folded")]),
    ["Flame graph as PNG", () => pngCanvas(app).toBlob((blob) => blob && save(blob, "png"))],
    ["Flame graph as SVG", () => save(svgImage(app), "svg")],
  ]);
}

/** @param {Blob} blob @param {string} ending */
function save(blob, ending) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: `${document.title.replace(/[^\w.]+/g, "-")}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Measure} measure */
function folded(measure) {
  const { shape, profile } = measure;
  const names = profile.functions.map(({ name }) => name.replaceAll(";", ":"));
  /** @type {string[]} */
  const lines = [];
  measure.nodes(shape).self.forEach((weight, leaf) => {
    if (weight === 0) return;
    const stack = shape.tree.path(leaf).map((node) => names[shape.tree.key[node]]);
    lines.push(`${stack.join(";") || "[unknown]"} ${weight}\n`);
  });
  return new Blob(lines, { type: "text/plain" });
}

/** What the picture is of, and then all that it leaves out. @param {App} app @param {FlameDrawing} drawing */
function captionLines(app, { graph, zoom }) {
  const { state, amount } = app;
  const { metric, whole, contrast } = app.analysis;
  const shown = graph.after.total[zoom];
  const amounts = graph.before
    ? `before ${amount(graph.before.total[zoom])}, after ${amount(shown)}`
    : `${amount(shown)}${shown === whole ? "" : ` of ${amount(whole)}`}`;
  const grade = gradeOf(app);
  const facts = [
    document.title,
    `${amounts} ${metricCaption(metric.name)}${estimateMark(metric)}`,
    graph.before &&
      `red grew, blue shrank, grey is noise, by ${state.absolute ? "amount" : "share"}`,
    app.profile.header.estimated && "estimated",
    grade !== "good" && `verdict: ${grade}`,
  ];
  const choices = [
    ...filtersInForce(app).map(({ kind, text }) => `${kind}: ${text}`),
    state.named && "unnamed code hidden",
    state.collapse && "recursion collapsed",
    state.idle && "with idle threads",
    contrast && state.widths && `widths: ${state.widths}`,
    state.invert && "inverted",
    graph.fn(zoom) && `zoom: ${graph.fn(zoom)?.name}`,
    state.search && `search: ${state.search}`,
  ];
  const ruler = prepareCanvas(h("canvas"), 1, 1);
  ruler.font = `600 ${CAPTION_FONT_SIZE}px ${themeValue("sans")}`;
  return [facts, choices].flatMap((parts) => wrapped(ruler, parts.filter(Boolean).join(" · ")));
}

/** @param {CanvasRenderingContext2D} ruler @param {string} text */
function wrapped(ruler, text) {
  const lines = [""];
  for (const word of text.match(/\S{1,80} ?/gu) ?? []) {
    if (ruler.measureText(lines.at(-1) + word).width > IMAGE_WIDTH - 2 * MARGIN) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines.filter(Boolean);
}

/** @param {number} line */
function baselineOf(line) {
  return (line + 1) * LINE_HEIGHT + 6;
}

/** @param {App} app @param {number} tallest Rows get thinner to stay within it. */
function picture(app, tallest) {
  const drawing = new FlameDrawing(app, IMAGE_WIDTH - 2 * MARGIN);
  const rowCount = drawing.rows.length;
  const rowHeight = Math.min(ROW_HEIGHT, tallest / rowCount);
  const caption = captionLines(app, drawing);
  const above = (caption.length + 1) * LINE_HEIGHT;
  return {
    drawing,
    rowHeight,
    caption,
    height: Math.ceil(above + rowCount * rowHeight + MARGIN),
    /** @param {number} depth */
    top: (depth) => above + rowHeight * (app.state.invert ? depth : rowCount - 1 - depth),
  };
}

/** @param {App} app */
function pngCanvas(app) {
  const { drawing, rowHeight, caption, height, top } = picture(app, TALLEST_PNG);
  const canvas = h("canvas");
  const context = prepareCanvas(canvas, IMAGE_WIDTH, height, height < TALLEST_PNG / 4 ? 2 : 1);
  context.fillStyle = themeValue("surface");
  context.fillRect(0, 0, IMAGE_WIDTH, height);
  context.translate(MARGIN, 0);
  context.fillStyle = themeValue("text");
  context.font = `600 ${CAPTION_FONT_SIZE}px ${themeValue("sans")}`;
  caption.forEach((text, line) => context.fillText(text, 0, baselineOf(line)));
  drawing.rows.forEach((row, depth) => drawing.paintRow(context, row, top(depth), rowHeight));
  return canvas;
}

/** @param {App} app @param {FlameDrawing["graph"]} graph @param {number} node */
function figuresOf({ amount, analysis: { contrast } }, { before, after, judge }, node) {
  /** @param {number} weight @param {number} whole */
  const both = (weight, whole) => `${amount(weight)}, ${percent(weight, whole)}`;
  if (!before || !judge || !contrast) return both(after.total[node], after.total[0]);
  const [then, now] = [before, after].map(({ total }, i) =>
    both(total[node], contrast.sides[i].whole),
  );
  return `before ${then}; after ${now}; ${judge(node).verdict}`;
}

/** @param {App} app */
function svgImage(app) {
  const { drawing, caption, height, top } = picture(app, Infinity);
  const ruler = prepareCanvas(h("canvas"), 1, 1);
  ruler.font = `${FONT_SIZE}px ${themeValue("sans")}`;
  const frames = svg("g", { transform: `translate(${MARGIN})` });
  for (const box of drawing.rows.flat()) {
    const { label, colour, ink, opacity, inlined } = drawing.style(box);
    const [x, y, width] = [box.x.toFixed(1), top(box.depth), visibleWidth(box).toFixed(1)];
    const figures = figuresOf(app, drawing.graph, box.node);
    const shape = { x, y, width, height: ROW_HEIGHT - 1, rx: 2, fill: colour, opacity };
    const frame = svg("g", {}, svg("title", {}, `${label} (${figures})`), svg("rect", shape));
    const text = fitLabel(ruler, label, box);
    const place = { x, y: y + 13, dx: TEXT_INSET, "font-style": inlined ? "italic" : "normal" };
    if (text) frame.append(svg("text", { ...place, fill: ink }, text));
    frames.append(frame);
  }
  const heading = {
    x: MARGIN,
    fill: themeValue("text"),
    "font-size": CAPTION_FONT_SIZE,
    "font-weight": 600,
  };
  const image = svg(
    "svg",
    {
      viewBox: `0 0 ${IMAGE_WIDTH} ${height}`,
      "font-family": themeValue("sans"),
      "font-size": FONT_SIZE,
    },
    svg("rect", { width: IMAGE_WIDTH, height, fill: themeValue("surface") }),
    ...caption.map((text, line) => svg("text", { ...heading, y: baselineOf(line) }, text)),
    frames,
  );
  return new Blob([new XMLSerializer().serializeToString(image)], { type: "image/svg+xml" });
}
