/** The colours of frames: by module, or by change when two sides are compared. */

/** @import { Fn, Module, Profile } from "../data/profile.js" */
import { memo } from "../data/memo.js";

/** Hues for native modules, the commonest first. Blue is the kernel's, green a JIT's, violet a search's. */
const HUES = [26, 50, 0, 82, 180, 332];
/** The hues come round once more, deeper and duller. All further modules share one colour. */
const OTHER_RANK = 2 * HUES.length;
const OTHER_HUE = 32;
const KERNEL_HUE = 214;
const JIT_HUE = 140;

/** Deep colours under white text, where code has light ones. @type {Map<string, string>} */
const WAIT_COLOURS = new Map([
  ["lock", "#c92a62"],
  ["disk", "#96620a"],
  ["network", "#0a747c"],
  ["sleep", "#5d6b86"],
  ["idle", "#55585e"],
  ["preempted", "#7560b8"],
]);

/** @param {string} kind */
export function waitColour(kind) {
  return WAIT_COLOURS.get(kind) ?? "#52743f";
}

/** Ranked once, by their frames in the whole profile, so that no filter changes a colour. */
const ranksOf = memo((/** @type {Profile} */ { frameTree, frames, functions, modules }) => {
  const uses = new Int32Array(frames.fn.length);
  for (let node = 1; node < frameTree.length; node++) uses[frameTree.key[node]]++;
  const weight = new Float64Array(modules.length);
  frames.fn.forEach((fn, frame) => (weight[functions[fn].module.index] += uses[frame]));
  const ranks = new Int32Array(modules.length);
  modules
    .filter(({ kind, name }) => kind === "native" && name !== "[unknown]")
    .sort((a, b) => weight[b.index] - weight[a.index])
    .forEach(({ index }, rank) => (ranks[index] = Math.min(rank, OTHER_RANK)));
  return ranks;
});

/** @param {number} hue @param {number} saturation @param {number} lightness */
function hsl(hue, saturation, lightness) {
  return `hsl(${hue.toFixed(0)},${saturation.toFixed(0)}%,${lightness.toFixed(0)}%)`;
}

/** From -1 to 1, and the same for a name in every profile. @param {string} name */
function jitter(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash + name.charCodeAt(i), 0x9e3779b1);
  return hash / 2 ** 31;
}

export const DARK_TEXT = "#22180f";
export const LIGHT_TEXT = "#f4f1ee";

class Palette {
  /** @type {Map<Fn, string>} */
  #plain = new Map();
  /** @type {Map<Fn, string>} */
  #inlined = new Map();

  /** @param {Profile} profile @param {boolean} dark */
  constructor(profile, dark) {
    this.ranks = ranksOf(profile);
    this.dark = dark;
    this.neutral = dark ? hsl(222, 10, 27) : hsl(222, 14, 90);
    this.unknown = dark ? hsl(222, 7, 62) : hsl(222, 8, 79);
    this.match = dark ? hsl(282, 85, 73) : hsl(284, 88, 76);
  }

  /** @param {Module} module */
  module(module, inlined = false) {
    if (module.name === "[unknown]") return this.unknown;
    return this.#moduleShade(module, inlined, 0);
  }

  /** What to call the colour, where a module shares it with others. @param {Module} module */
  sharedAs({ kind, index }) {
    if (kind === "kernel") return "kernel";
    return this.ranks[index] === OTHER_RANK ? "other modules" : "";
  }

  /** @param {Module} module @param {boolean} inlined @param {number} variation */
  #moduleShade({ kind, index, name }, inlined, variation) {
    if (kind === "kernel") return this.#shade(KERNEL_HUE, inlined, variation);
    if (kind === "jit" && name !== "[unknown]") return this.jit(inlined, variation);
    const rank = this.ranks[index];
    if (rank === OTHER_RANK) return this.#shade(OTHER_HUE, inlined, variation, 0.45, -10);
    const hue = HUES[rank % HUES.length];
    return rank < HUES.length
      ? this.#shade(hue, inlined, variation)
      : this.#shade(hue, inlined, variation, 0.6, this.dark ? 3 : 9);
  }

  jit(inlined = false, variation = 0) {
    return this.#shade(JIT_HUE, inlined, variation);
  }

  /** @param {number} baseHue @param {boolean} inlined @param {number} variation */
  #shade(baseHue, inlined, variation, strength = 1, depth = 0) {
    const hue = baseHue + 5 * variation;
    // Yellows and greens look brighter than other hues of the same lightness.
    const [isYellow, isGreen] = [hue > 38 && hue < 195, hue > 60 && hue < 195];
    const saturation = (isGreen ? 52 : 92) * (this.dark ? 0.85 : 1) * strength;
    const lightness = (inlined ? 85 : isYellow ? 66 : 71) - (this.dark ? 8 : 0) - depth;
    return hsl(hue, saturation, Math.min(lightness, 88) + 3 * variation);
  }

  /** Without the shade that tells neighbouring frames apart. @param {Fn} fn */
  flat(fn, inlined = false, variation = 0) {
    if (fn.wait) return waitColour(fn.wait);
    // A name in brackets, such as `[stack not sampled]`, stands for code that is not known.
    if (fn.unnamed || /^\[.*\]@\[unknown\]$/.test(fn.token)) return this.unknown;
    if (fn.kind === "jit") return this.jit(inlined, variation);
    // Folded stacks name no modules, yet they are not unknown code.
    return this.#moduleShade(fn.module, inlined, variation);
  }

  /** @param {Fn} fn */
  fn(fn, inlined = false) {
    const known = inlined ? this.#inlined : this.#plain;
    const colour = known.get(fn) ?? this.flat(fn, inlined, jitter(fn.name));
    known.set(fn, colour);
    return colour;
  }

  /** From a faint yellow to a deep red, or in the dark from embers to flame. @param {number} level From 0 to 1. */
  heat(level) {
    return this.dark
      ? hsl(4 + 36 * level, 55 + 40 * level, 17 + 43 * level)
      : hsl(46 - 36 * level, 96 - 12 * level, 90 - 40 * level);
  }

  /** Red for what grew and blue for what shrank. @param {number} growth From -1 to 1. */
  change(growth) {
    const strength = Math.abs(growth) ** 0.75;
    if (strength < 0.05) return this.neutral;
    const hue = growth > 0 ? 4 : 214;
    return this.dark
      ? hsl(hue, 12 + 62 * strength, 26 + 21 * strength)
      : hsl(hue, 45 + 47 * strength, 91 - 26 * strength);
  }
}

export const paletteOf = memo(
  (/** @type {Profile} */ profile, /** @type {boolean} */ dark) => new Palette(profile, dark),
);
