/** The call tree by function, after focusing, ignoring and hiding. It does not depend on weights. */

/** @import { Fn, Profile } from "../data/profile.js" */
/** @import { Tree } from "../data/tree.js" */
import { NONE, ROOT, TreeBuilder } from "../data/tree.js";
import { isManyFunctions, unnamedToken } from "./unnamed.js";

/**
 * @typedef {object} Shape
 * @property {Tree} tree Its keys are functions.
 * @property {Int32Array} leafOf The node at which each stack ends; NONE for a stack left out.
 * @property {Uint8Array} called 0 where the node's function was always inlined.
 */

/**
 * @typedef {object} FrameShape What became of the profile's own tree of frames.
 * @property {Int32Array} frameLeafOf The last frame left of each stack, or NONE.
 * @property {Uint8Array} frameKept
 */

/**
 * The lists hold tokens of functions and modules.
 * @param {Profile} profile
 * @param {string[]} focus Keep the stacks that pass through all of these.
 * @param {string[]} ignore Drop the stacks that pass through any of these.
 * @param {string[]} hide Take these frames out, which gives their own time to their callers.
 * @param {boolean} named Hide all unnamed code too.
 * @param {string} root Start each stack at this function, and drop those without it.
 * @param {boolean} collapse Fold recursive calls.
 * @returns {Shape & FrameShape}
 */
export function buildShape(profile, focus, ignore, hide, named, root, collapse) {
  const { frameTree, frames, functions } = profile;
  const hidden = marked(profile, hide).map(
    (flag, fn) => flag | Number(named && functions[fn].unnamed),
  );
  const started = root ? passingThrough(profile, [root]) : null;
  const builder = new TreeBuilder(frameTree.length, functions.length);
  const call = collapse ? foldingCalls(builder, functions) : builder.child.bind(builder);
  const target = new Int32Array(frameTree.length);
  const lastKept = new Int32Array(frameTree.length);
  const frameKept = new Uint8Array(frameTree.length);
  const wasCalled = new Uint8Array(frameTree.length);
  for (let node = 1; node < frameTree.length; node++) {
    if (started && !started[node]) continue;
    const parent = frameTree.parent[node];
    const frame = frameTree.key[node];
    const fn = frames.fn[frame];
    if (hidden[fn] && target[parent] !== ROOT) {
      target[node] = target[parent];
      lastKept[node] = lastKept[parent];
      continue;
    }
    // A stack of nothing but hidden frames keeps its first, which is no caller of any other.
    target[node] = call(frameKept[lastKept[parent]] ? target[parent] : ROOT, fn);
    lastKept[node] = node;
    frameKept[node] = 1 - hidden[fn];
    if (!frames.inlined[frame]) wasCalled[target[node]] = 1;
  }

  const { tree, position } = builder.finish();
  const required = focus.map((token) => passingThrough(profile, [token]));
  if (started) required.push(started);
  const ignored = ignore.length ? passingThrough(profile, ignore) : null;
  const leafOf = new Int32Array(profile.leafOf.length).fill(NONE);
  const frameLeafOf = leafOf.slice();
  profile.leafOf.forEach((leaf, stack) => {
    if (ignored?.[leaf] || required.some((passes) => !passes[leaf])) return;
    leafOf[stack] = position[target[leaf]];
    frameLeafOf[stack] = lastKept[leaf];
  });
  return { tree, leafOf, called: reordered(wasCalled, position), frameLeafOf, frameKept };
}

/**
 * Adds calls to a tree. A recursive one goes back to the function's last frame, unless the stack
 * would lose a function by that. profile/narrowing/stacks.py does the same.
 * @param {TreeBuilder} builder
 * @param {Fn[]} functions
 * @returns {(caller: number, fn: number) => number}
 */
function foldingCalls(builder, functions) {
  const isMany = functions.map(isManyFunctions);
  const distinct = new Int32Array(builder.parent.length);
  return (caller, fn) => {
    const earlier = ancestorWithKey(builder, caller, fn);
    if (earlier !== ROOT && !isMany[fn] && distinct[earlier] === distinct[caller]) return earlier;
    const node = builder.child(caller, fn);
    distinct[node] = distinct[caller] + Number(earlier === ROOT);
    return node;
  };
}

/**
 * The same stacks, each wait with a last frame that says its kind.
 * @param {Profile} profile
 * @param {Shape} shape
 * @returns {Shape}
 */
export function withWaits({ waits, waitOf, functions }, shape) {
  if (waits.length === 0) return shape;
  const { tree, leafOf, called } = shape;
  const builder = new TreeBuilder(tree.length + leafOf.length, functions.length);
  // Added in order, the nodes keep their numbers.
  for (let node = 1; node < tree.length; node++) builder.child(tree.parent[node], tree.key[node]);
  const leaves = leafOf.map((leaf, stack) =>
    leaf === NONE || waitOf[stack] === NONE ? leaf : builder.child(leaf, waitOf[stack]),
  );
  const wasCalled = new Uint8Array(builder.length).fill(1);
  wasCalled.set(called);
  const { tree: extended, position } = builder.finish();
  return {
    tree: extended,
    leafOf: leaves.map((leaf) => (leaf === NONE ? NONE : position[leaf])),
    called: reordered(wasCalled, position),
  };
}

/**
 * The same stacks from the leaf to the root.
 * @param {Shape} shape
 * @param {number} functionCount
 * @returns {Shape}
 */
export function invertShape({ tree, leafOf, called }, functionCount) {
  const depth = new Int32Array(tree.length);
  for (let node = 1; node < tree.length; node++) depth[node] = depth[tree.parent[node]] + 1;
  const leaves = [...new Set(leafOf)].filter((leaf) => leaf !== NONE);
  const builder = new TreeBuilder(
    leaves.reduce((sum, leaf) => sum + depth[leaf], 1),
    functionCount,
  );
  const wasCalled = new Uint8Array(builder.parent.length);
  const target = new Int32Array(tree.length);
  for (const leaf of leaves) {
    let inverted = ROOT;
    for (let node = leaf; node !== ROOT; node = tree.parent[node]) {
      inverted = builder.child(inverted, tree.key[node]);
      wasCalled[inverted] |= called[node];
    }
    target[leaf] = inverted;
  }
  const { tree: invertedTree, position } = builder.finish();
  return {
    tree: invertedTree,
    leafOf: leafOf.map((leaf) => (leaf === NONE ? NONE : position[target[leaf]])),
    called: reordered(wasCalled, position),
  };
}

/**
 * Flags the stacks that hold a flagged function, or end in a flagged wait.
 * @param {Profile} profile
 * @param {Shape} shape
 * @param {Uint8Array} flags
 */
export function matchingStacks({ waitOf }, { tree, leafOf }, flags) {
  const matches = new Uint8Array(tree.length);
  for (let node = 1; node < tree.length; node++) {
    matches[node] = matches[tree.parent[node]] | flags[tree.key[node]];
  }
  const waitMatches = (/** @type {number} */ stack) =>
    waitOf[stack] === NONE ? 0 : flags[waitOf[stack]];
  return new Uint8Array(
    leafOf.map((leaf, stack) => (leaf === NONE ? 0 : matches[leaf] | waitMatches(stack))),
  );
}

/** @param {Uint8Array} flags @param {Int32Array} position */
function reordered(flags, position) {
  const result = new Uint8Array(position.length);
  for (let node = 0; node < position.length; node++) result[position[node]] = flags[node];
  return result;
}

/** @param {TreeBuilder} builder @param {number} node @param {number} key */
function ancestorWithKey(builder, node, key) {
  while (node !== ROOT && builder.key[node] !== key) node = builder.parent[node];
  return node;
}

/** Flags each function that is named, itself or by its module. @param {Profile} profile @param {string[]} tokens */
function marked(profile, tokens) {
  const named = new Set(tokens);
  return Uint8Array.from(profile.functions, (fn) =>
    Number(
      named.has(fn.token) ||
        named.has(fn.module.token) ||
        (fn.unnamed && named.has(unnamedToken(fn.module))),
    ),
  );
}

/** Flags the frames at or below those named. @param {Profile} profile @param {string[]} tokens */
function passingThrough(profile, tokens) {
  const { frameTree, frames } = profile;
  const named = marked(profile, tokens);
  const passes = new Uint8Array(frameTree.length);
  for (let node = 1; node < passes.length; node++) {
    passes[node] = passes[frameTree.parent[node]] | named[frames.fn[frameTree.key[node]]];
  }
  return passes;
}
