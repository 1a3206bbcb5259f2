/** Weights within a function: by source line, by instruction, and its counted calls. */

/** @import { Measure } from "./measure.js" */
/** @import { Listing } from "../data/payload.js" */
/** @import { Analysis } from "./analysis.js" */
import { NONE, ROOT } from "../data/tree.js";

/**
 * @typedef {{file: number, line: number, text: string, self: number, total: number}} Line
 * @typedef {Line & {offset: number}} WeighedInstruction
 */

const CONTEXT_LINES = 5;

/** The lines of a function that have any weight. @param {Measure} measure @param {number} fn @returns {Line[]} */
export function hotLines(measure, fn) {
  const { frames, frameTree, header } = measure.profile;
  /** @type {Map<string, number>} */
  const indices = new Map();
  /** @type {{file: number, line: number}[]} */
  const places = [];
  const placeOf = frames.fn.map((owner, frame) => {
    const [file, line] = [frames.file[frame], frames.line[frame]];
    if (owner !== fn || !line) return NONE;
    const index = indices.get(`${file}:${line}`) ?? places.push({ file, line }) - 1;
    indices.set(`${file}:${line}`, index);
    return index;
  });
  const { self, total } = frameTree.sumBy(measure.frames(), places.length, (node) =>
    measure.shape.frameKept[node] ? placeOf[frameTree.key[node]] : NONE,
  );
  return places
    .map(({ file, line }, i) => {
      const text = header.sources[file]?.[line] ?? "";
      return { file, line, text, self: self[i], total: total[i] };
    })
    .filter((line) => line.total);
}

/**
 * The hot lines in the order of their files, amid the source text that the profile holds.
 * @param {Measure} measure
 * @param {Line[]} hot
 * @returns {Line[]}
 */
export function inSourceOrder({ profile }, hot) {
  return [...new Set(hot.map(({ file }) => file))].flatMap((file) => {
    const lines = new Map(hot.filter((one) => one.file === file).map((one) => [one.line, one]));
    const first = Math.min(...lines.keys()) - CONTEXT_LINES;
    const last = Math.max(...lines.keys()) + CONTEXT_LINES;
    for (const [number, text] of Object.entries(profile.header.sources[file] ?? {})) {
      const line = Number(number);
      if (line < first || line > last || lines.has(line)) continue;
      lines.set(line, { file, line, text, self: 0, total: 0 });
    }
    return [...lines.values()].sort((a, b) => a.line - b.line);
  });
}

/**
 * The listings that hold a function's code, the one in which it weighs most first. Those of an
 * inlined function belong to the functions that it was inlined into.
 * @param {Measure} measure
 * @param {number} fn
 */
export function listingsOf(measure, fn) {
  const { frames, frameTree, header } = measure.profile;
  const { total } = measure.frames();
  /** @type {Map<Listing, number>} */
  const weights = new Map();
  const byFunction = new Map(header.disassembly.map((one) => [`${one.fn} ${one.module}`, one]));
  for (let node = 1; node < frameTree.length; node++) {
    if (!total[node] || frames.fn[frameTree.key[node]] !== fn) continue;
    const host = frameTree.key[physicalNode(measure, node)];
    const listing = byFunction.get(`${frames.fn[host]} ${frames.binary[host]}`);
    if (listing) weights.set(listing, (weights.get(listing) ?? 0) + total[node]);
  }
  return [...weights].sort((a, b) => b[1] - a[1]).map(([listing]) => listing);
}

/** The frame that an inlined one was compiled into. @param {Measure} measure @param {number} node */
function physicalNode({ profile: { frames, frameTree } }, node) {
  while (frames.inlined[frameTree.key[node]] && frameTree.parent[node] !== ROOT) {
    node = frameTree.parent[node];
  }
  return node;
}

/**
 * An instruction's exclusive weight includes that of the functions inlined at it.
 * @param {Measure} measure
 * @param {Listing} listing
 * @returns {WeighedInstruction[]}
 */
export function weighInstructions(measure, { fn, module, instructions }) {
  const { frames, frameTree } = measure.profile;
  const instructionOf = frames.fn.map((owner, frame) =>
    owner === fn && frames.binary[frame] === module && !frames.inlined[frame]
      ? instructionAt(instructions, frames.offset[frame])
      : NONE,
  );
  const { self, total } = frameTree.sumBy(
    measure.frames(),
    instructions.length,
    (node) => instructionOf[frameTree.key[physicalNode(measure, node)]],
  );
  return instructions.map(([offset, text, file, line], i) => {
    return { offset, text, file, line, self: self[i], total: total[i] };
  });
}

const LONGEST_INSTRUCTION = 15;

/** A caller's offset lies inside its call instruction. @param {Listing["instructions"]} instructions @param {number} offset */
function instructionAt(instructions, offset) {
  const index = instructions.findLastIndex(([start]) => start <= offset);
  return index >= 0 && offset - instructions[index][0] < LONGEST_INSTRUCTION ? index : NONE;
}

/**
 * Calls between functions, where the profiler counted them. They describe the whole run, so any
 * filter puts them away.
 * @param {Analysis} analysis
 */
export function countedCalls({ profile, state, current }) {
  if (profile.header.calls.length === 0 || !current.isWhole() || state.collapse) return [];
  return profile.header.calls.map(([caller, callee, count]) => ({
    caller: caller === null ? NONE : profile.frames.fn[caller],
    callee: profile.frames.fn[callee],
    count,
  }));
}
