/** The tree that the flame graph and the call tree show, with the weights of one or two sides. */

/** @import { Contrast } from "./contrast.js" */
/** @import { Measure } from "./measure.js" */
/** @import { Shape } from "./shape.js" */
/** @import { Analysis } from "./analysis.js" */
/** @import { State } from "../ui/state.js" */
import { memo } from "../data/memo.js";
import { NONE, ROOT } from "../data/tree.js";
import { contrastOf } from "./contrast.js";

/** The palest that a real change is drawn, so that none looks like noise. */
const FAINTEST = 0.2;

export class Graph {
  /**
   * @param {Shape} shape
   * @param {Measure} current
   * @param {?Contrast} contrast
   * @param {string} widths Which side of a comparison sets the widths: `before`, `after` or both.
   */
  constructor(shape, current, contrast, widths) {
    this.shape = shape;
    this.tree = shape.tree;
    this.called = shape.called;
    this.functions = current.profile.functions;
    this.after = current.nodes(shape);
    const [was, now] = contrast?.sides ?? [];
    this.before = was ? was.measure.nodes(shape) : null;
    this.judge = contrast?.judge((measure) => measure.nodes(shape).total, "total");

    const before = this.before?.total;
    if (!before || widths === "after") this.width = this.after.total;
    else if (widths === "before") this.width = before;
    else {
      // The sum of both sides leaves room for what vanished as well as for what is new.
      const [beforeScale, afterScale] = [was, now].map(({ whole }) => 1 / (whole || 1));
      this.width = this.after.total.map((after, i) => after * afterScale + before[i] * beforeScale);
    }
  }

  /** Undefined at the root. @param {number} node */
  fn(node) {
    return node === ROOT ? undefined : this.functions[this.tree.key[node]];
  }

  /** @param {number} node */
  isInlined(node) {
    return node !== ROOT && !this.called[node];
  }

  /** The waits on top of a frame are its own time. Not for an inverted graph. @param {number} node */
  exclusive(node) {
    const { self } = this.after;
    if (this.fn(node)?.wait) return 0;
    const waits = this.tree.children(node).filter((child) => this.fn(child)?.wait);
    return waits.reduce((sum, child) => sum + self[child], self[node]);
  }

  /** Those with any weight, in alphabetical order. @param {number} node */
  children(node) {
    return this.tree.children(node).filter((child) => this.width[child] > 0);
  }

  /** @param {number} node */
  heaviestChildren(node) {
    return this.children(node).sort((a, b) => this.width[b] - this.width[a]);
  }

  /** From -1 (vanished) through 0 (noise) to 1 (new). @param {number} node */
  growth(node) {
    const judged = this.judge?.(node);
    if (!judged || judged.verdict === "noise") return 0;
    const growth = (judged.after - judged.before) / Math.max(judged.after, judged.before);
    return Math.sign(growth) * Math.max(FAINTEST, Math.abs(growth));
  }

  /** The way to a node, in a form that outlasts a change of filters. @param {number} node */
  address(node) {
    return this.tree
      .path(node)
      .map((step) => this.tree.key[step].toString(36))
      .join(".");
  }

  /** For another profile, whose functions have other numbers. @param {number} node */
  addressByName(node) {
    const tokens = this.tree.path(node).map((step) => this.fn(step)?.token);
    return tokens.filter(Boolean).join("\n");
  }

  /** The functions on the way of either kind of address. @param {string} address */
  #keysOf(address) {
    if (!address.includes("@"))
      return address ? address.split(".").map((step) => parseInt(step, 36)) : [];
    return address.split("\n").map((step) => this.functions.findIndex((fn) => fn.token === step));
  }

  /**
   * The node at an address, or the last on the way that still has weight. In a tree that has since
   * changed its shape, the one most like it.
   */
  find = memo((/** @type {string} */ address) => {
    const { tree, width } = this;
    const keys = this.#keysOf(address);
    let [node, lastWithWeight] = [ROOT, ROOT];
    for (const key of keys) {
      node = tree.children(node).find((child) => tree.key[child] === key) ?? NONE;
      if (node === NONE) return this.#mostLike(keys);
      if (width[node] > 0) lastWithWeight = node;
    }
    return lastWithWeight;
  }, 64);

  /**
   * Of the last of these functions that is left, the node with most of the others on its way, and
   * then the widest.
   * @param {number[]} keys
   */
  #mostLike(keys) {
    const { tree, width } = this;
    const place = new Int32Array(this.functions.length);
    keys.forEach((key, index) => (place[key] = index + 1));
    const [passed, shared] = [new Int32Array(tree.length), new Int32Array(tree.length)];
    let best = ROOT;
    for (let node = 1; node < tree.length; node++) {
      const [parent, key] = [tree.parent[node], tree.key[node]];
      const step = place[key] ? keys.indexOf(key, passed[parent]) : NONE;
      passed[node] = step === NONE ? passed[parent] : step + 1;
      shared[node] = shared[parent] + Number(step !== NONE);
      if (!place[key] || width[node] === 0) continue;
      const lead = place[key] - (place[tree.key[best]] ?? 0) || shared[node] - shared[best];
      if ((lead || width[node] - width[best]) > 0) best = node;
    }
    return best;
  }

  /** A function's widest node; the root if it has none. */
  widest = memo((/** @type {number} */ fn) => {
    const { tree, width } = this;
    let best = ROOT;
    for (let node = tree.key.indexOf(fn, 1); node > 0; node = tree.key.indexOf(fn, node + 1)) {
      if (width[node] > (best === ROOT ? 0 : width[best])) best = node;
    }
    return best;
  });

  /**
   * Where the chosen function is: at the chosen frame, at the zoom, or else where it weighs most.
   * @param {State} state
   */
  chosen({ fn, frame, zoom }) {
    const nodes = [frame, zoom].map((address) => this.find(address));
    const known = nodes.find((node) => this.fn(node)?.token === fn);
    if (known !== undefined || !fn) return known ?? ROOT;
    return this.widest(this.functions.findIndex(({ token }) => token === fn));
  }

  /** The change of state that chooses a node. @param {number} node */
  choice(node) {
    return { fn: this.fn(node)?.token ?? "", frame: this.address(node) };
  }

  /** By function, how much of the flame graph it covers. */
  areas = memo(() => {
    const { tree, width } = this;
    const areas = new Float64Array(this.functions.length);
    for (let node = 1; node < tree.length; node++) areas[tree.key[node]] += width[node];
    return areas;
  });

  /** The outermost nodes of flagged functions, heaviest first. */
  matches = memo((/** @type {Uint8Array} */ flags) => {
    const { tree, width } = this;
    const found = [];
    for (let node = 1; node < tree.length;) {
      const matches = width[node] > 0 && flags[tree.key[node]];
      if (matches) found.push(node);
      node += matches || width[node] === 0 ? tree.size[node] : 1;
    }
    return found.sort((a, b) => width[b] - width[a]);
  });
}

const graphFor = memo(
  (/** @type {ConstructorParameters<typeof Graph>} */ ...args) => new Graph(...args),
);

/** @param {Analysis} analysis */
export function graphOf({ graph, current, baseline, contrast, state }) {
  const shown =
    baseline && contrast && state.absolute
      ? contrastOf(baseline, current, contrast.ofWhole, true)
      : contrast;
  return graphFor(graph, current, shown, state.widths);
}
