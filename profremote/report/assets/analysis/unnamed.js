/** Functions without a symbol, which go by their module and offset. */

/** @import { Measure } from "./measure.js" */
/** @import { Fn, Module } from "../data/profile.js" */
import { memo } from "../data/memo.js";
import { NONE } from "../data/tree.js";

/** @typedef {{fn: Fn, percent: number}} NamedCaller */

/** Names all of a module's unnamed code in a filter. @param {Module} module */
export function unnamedToken({ name, token }) {
  return (name.startsWith("[") ? name : `[${name}]`) + token;
}

/** @param {Fn} fn */
export function goesByOffset(fn) {
  return fn.unnamed && fn.token !== unnamedToken(fn.module);
}

/** A name in brackets without an offset, such as `[mariadbd]` or `[unknown]`. @param {Fn} fn */
export function isManyFunctions({ name }) {
  return /^\[.*\]$/s.test(name) && !/\+0x[0-9a-f]+\]$/.test(name);
}

/**
 * By function: of the nearest named functions above it, that with most of its weight.
 * profile/functions.py works out the same for the text report.
 */
export const namedCallers = memo((/** @type {Measure} */ measure) => {
  const { functions } = measure.profile;
  const { key, parent, size, length } = measure.shape.tree;
  const { total } = measure.nodes(measure.shape);
  const wanted = functions.map(goesByOffset);
  const above = new Int32Array(length).fill(NONE);
  const countedUntil = new Int32Array(functions.length);
  /** @type {Map<number, Map<number, number>>} */
  const weights = new Map();
  for (let node = 1; node < length; node++) {
    const fn = key[node];
    above[node] = functions[fn].unnamed ? above[parent[node]] : fn;
    if (!wanted[fn] || !total[node] || node < countedUntil[fn]) continue;
    countedUntil[fn] = node + size[node];
    const found = weights.get(fn) ?? new Map();
    weights.set(fn, found.set(above[node], (found.get(above[node]) ?? 0) + total[node]));
  }
  /** @type {Map<number, NamedCaller>} */
  const callers = new Map();
  for (const [fn, found] of weights) {
    found.delete(NONE);
    const [best] = [...found].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
    if (!best) continue;
    const percent = Math.round((1000 * best[1]) / measure.functions().total[fn]) / 10;
    callers.set(fn, { fn: functions[best[0]], percent });
  }
  return callers;
}, 2);
