/** The figures of one selection of samples. Each is worked out when a view first asks for it. */

/** @import { Facet, Profile } from "../data/profile.js" */
/** @import { Selection } from "./selection.js" */
/** @import { FrameShape, Shape } from "./shape.js" */
import { memo } from "../data/memo.js";
import { NONE } from "../data/tree.js";
import { forEachSample, sumByStack } from "./selection.js";
import { matchingStacks } from "./shape.js";

export class Measure {
  /**
   * @param {Profile} profile
   * @param {Shape & FrameShape} shape
   * @param {Selection} selection
   * @param {{weights: Float64Array, counts: Float64Array}} [byStack]
   */
  constructor(profile, shape, selection, byStack = sumByStack(profile, selection)) {
    this.profile = profile;
    this.shape = shape;
    this.selection = selection;
    this.byStack = byStack;
    this.total = this.#sumKept(byStack.weights);
    this.sampleCount = this.#sumKept(byStack.counts);
  }

  /** @param {Float64Array} byStack */
  #sumKept(byStack) {
    const { leafOf } = this.shape;
    return byStack.reduce((sum, value, stack) => (leafOf[stack] === NONE ? sum : sum + value), 0);
  }

  /** Weights of the nodes of this shape, or of its inverse. */
  nodes = memo(
    (/** @type {Shape} */ { tree, leafOf }) => tree.weigh(leafOf, this.byStack.weights),
    2,
  );

  frames = memo(() => this.profile.frameTree.weigh(this.shape.frameLeafOf, this.byStack.weights));

  functions = memo(() => {
    const { functions, frames, header } = this.profile;
    const sums = this.#sumBy(functions.length, (fn) => fn);
    // A list of functions without stacks states inclusive totals, which no filter can narrow.
    const stated = header.calleeWeights.length > 0 && this.isWhole() ? header.calleeWeights : [];
    for (const [frame, metric, weight] of stated) {
      if (metric === header.metrics[this.selection.metric].name)
        sums.total[frames.fn[frame]] += weight;
    }
    return sums;
  });

  /** No sample is left out, and no frame. */
  isWhole = memo(() => {
    const weights = this.profile.samples.weights[this.selection.metric];
    const total = weights.reduce((sum, weight) => sum + weight, 0);
    return this.total === total && !this.shape.frameKept.includes(0, 1);
  });

  modules = memo(() => {
    const { modules, functions } = this.profile;
    return this.#sumBy(modules.length, (fn) => functions[fn].module.index);
  });

  /** The weight of the stacks that hold a flagged function. */
  matched = memo((/** @type {Uint8Array} */ flags) => this.matching(flags).total);

  /** By module, the weight of the stacks that hold a flagged function of it. @param {Uint8Array} flags */
  matchedByModule(flags) {
    const { modules, functions } = this.profile;
    return this.#sumBy(modules.length, (fn) => (flags[fn] ? functions[fn].module.index : NONE))
      .total;
  }

  /** The part of this measure in stacks that hold a flagged function. @param {Uint8Array} flags */
  matching(flags) {
    return this.#only(matchingStacks(this.profile, this.shape, flags), 1);
  }

  /** The part of this measure that ran in the kernel (1) or in user space (0). */
  part = memo(
    (/** @type {number} */ inKernel) => this.#only(this.profile.endsInKernel, inKernel),
    2,
  );

  /** The part of this measure in one of the profile's `waits`. */
  waitingFor = memo((/** @type {number} */ wait) => this.#only(this.profile.waitOf, wait), 8);

  /** @param {Uint8Array | Int32Array} stackFlags @param {number} wanted */
  #only(stackFlags, wanted) {
    const [weights, counts] = [this.byStack.weights, this.byStack.counts].map((values) =>
      values.map((value, stack) => (stackFlags[stack] === wanted ? value : 0)),
    );
    return new Measure(this.profile, this.shape, this.selection, { weights, counts });
  }

  /** The same samples by another metric. */
  by = memo((/** @type {number} */ metric) => {
    return new Measure(this.profile, this.shape, { ...this.selection, metric });
  }, 4);

  /** @param {number} groupCount @param {(fn: number) => number} groupOf */
  #sumBy(groupCount, groupOf) {
    const { tree } = this.shape;
    return tree.sumBy(this.nodes(this.shape), groupCount, (node) => groupOf(tree.key[node]));
  }

  /** By function, the weight of the stacks in which it calls `fn`. @param {number} fn */
  callers(fn) {
    const { key, parent } = this.shape.tree;
    return this.#edges((node) => (key[node] === fn ? key[parent[node]] : NONE));
  }

  /** By function, the weight of the stacks in which `fn` calls it. @param {number} fn */
  callees(fn) {
    const { key, parent } = this.shape.tree;
    return this.#edges((node) => (key[parent[node]] === fn ? key[node] : NONE));
  }

  /** @param {(node: number) => number} otherEnd */
  #edges(otherEnd) {
    const { shape, profile } = this;
    return shape.tree.sumBy(this.nodes(shape), profile.functions.length, otherEnd).total;
  }

  /** The weight of each of a facet's values. @param {Facet} facet */
  facet(facet) {
    const { stack, labels } = this.profile.samples;
    const sums = new Float64Array(facet.values.length);
    forEachSample(this.profile, this.selection, (row, weight) => {
      // A part of a measure has emptied the stacks that are not its own.
      const counted = this.shape.leafOf[stack[row]] !== NONE && this.byStack.weights[stack[row]];
      if (counted) sums[facet.valueOf[labels[row]]] += weight;
    });
    return sums;
  }
}
