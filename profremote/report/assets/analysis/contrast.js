/** Judges any weight on two sides. The graph, the tables and the pictures all ask here. */

/** @import { Share } from "./judgement.js" */
import { memo } from "../data/memo.js";
import { NONE } from "../data/tree.js";
import { SIGNIFICANCE, pValue, sum } from "./judgement.js";
import { Measure } from "./measure.js";
import { forEachSample } from "./selection.js";

/**
 * @typedef {(measure: Measure) => Float64Array} Weigh
 * @typedef {"noise" | "grew" | "shrank" | "new" | "vanished"} Verdict
 * @typedef {{before: number, after: number, p: number, verdict: Verdict}} Judged Shares.
 */

/** With rounds to show how they vary, waits count as samples of this length. */
const WAIT_SLICE_NS = 1e6;

export class Contrast {
  /**
   * @param {Measure} baseline
   * @param {Measure} current
   * @param {boolean} ofWhole Shares are of all stacks. Of those in focus, the function in focus
   *   would be 100% on both sides, whatever became of it.
   * @param {boolean} absolute Compare amounts in one round rather than shares.
   */
  constructor(baseline, current, ofWhole, absolute) {
    const rounds = [baseline, current].map(roundsOf);
    const isRepeated = rounds.every(({ length }) => length > 1);
    this.ofWhole = ofWhole;
    this.sides = [baseline, current].map((one, i) => new Side(one, rounds[i], ofWhole, isRepeated));
    // Amounts are shares of something larger than either side, which is thus free to vary too.
    const room = 2 * Math.max(...this.sides.map((side) => side.whole / (side.rounds.length || 1)));
    for (const side of absolute ? this.sides : []) side.stretchTo(room);
  }

  /**
   * @param {Weigh} weigh
   * @param {"self" | "total"} kind Its false alarms are counted with those of these shares.
   * @returns {(index: number) => Judged}
   */
  judge(weigh, kind) {
    const readers = this.sides.map((side) => side.reader(weigh));
    const { tests, shares } = this.#family(kind);
    /** @type {Judged[]} */
    const known = [];
    /** @param {number} index @returns {Judged} */
    const judged = (index) => {
      const [was, now] = readers.map((read) => read(index));
      // A side without any sample is as sure of that as the other is of its own.
      [was.samples, now.samples] = [was.samples || now.samples, now.samples || was.samples];
      const [before, after] = [was.value, now.value];
      const p = pValue(was, now, 0.5 / tests + (0.5 * (before + after)) / shares);
      const rise = after > before ? (before ? "grew" : "new") : after ? "shrank" : "vanished";
      return { before, after, p, verdict: p < SIGNIFICANCE ? rise : "noise" };
    };
    return (index) => (known[index] ??= judged(index));
  }

  #family = memo((/** @type {"self" | "total"} */ kind) => {
    const [before, after] = this.sides.map(({ measure, whole }) =>
      measure.functions()[kind].map((weight) => weight && weight / whole),
    );
    const tests = before.filter((share, fn) => share || after[fn]).length;
    return { tests: tests || 1, shares: sum(before) + sum(after) || 1 };
  }, 2);
}

class Side {
  /** @param {Measure} measure @param {Measure[]} rounds @param {boolean} ofWhole @param {boolean} isRepeated */
  constructor(measure, rounds, ofWhole, isRepeated) {
    const { profile, shape, selection, byStack } = measure;
    const wholeOf = (/** @type {Measure} */ one) =>
      ofWhole ? sum(one.byStack.weights) : one.total;
    /** @param {Float64Array} weights */
    const weighing = (weights) => new Measure(profile, shape, selection, { ...byStack, weights });
    const isTime = profile.header.metrics[selection.metric].unit !== "bytes";
    this.measure = measure;
    this.squares = weighing(squaresByStack(measure, isRepeated));
    this.kernel = weighing(
      byStack.weights.map((weight, stack) =>
        isTime && profile.waitOf[stack] === NONE ? weight * profile.endsInKernel[stack] : 0,
      ),
    );
    this.rounds = rounds.filter(wholeOf);
    this.roundWholes = this.rounds.map(wholeOf);
    /** What its shares are of. */
    this.whole = wholeOf(measure);
    /** The weight of a typical sample. Heavy ones count for more, as they make most of the noise. */
    this.grain = wholeOf(this.squares) / this.whole;
    /** @param {Measure} one */
    const running = (one) =>
      sum(one.byStack.weights.filter((_, stack) => profile.waitOf[stack] === NONE));
    this.period = running(this.squares) / running(measure) || 0;
  }

  /** Of one share alone: `_grain` in comparison/side.py. @param {number} weight @param {number} squares */
  #grainOf(weight, squares) {
    const { whole, grain, period } = this;
    const [value, others] = [
      weight / whole,
      (grain * whole - squares) / Math.max(1, whole - weight),
    ];
    return Math.max(period, ((1 - value) * squares) / weight + value * others || 0);
  }

  /** @param {number} roundWhole */
  stretchTo(roundWhole) {
    this.roundWholes.fill(roundWhole);
    this.whole = roundWhole * (this.rounds.length || 1);
  }

  /** @param {Weigh} weigh @returns {(index: number) => Share} */
  reader(weigh) {
    const { whole, grain, roundWholes } = this;
    const parts = [this.measure, this.squares, this.kernel, ...this.rounds];
    const [weights, squares, kernel, ...rounds] = parts.map(weigh);
    return (index) => ({
      value: weights[index] / whole || 0,
      samples: whole / Math.max(grain, squares[index] / weights[index] || 0) || 0,
      rounds: rounds.map((round, i) => round[index] / roundWholes[i]),
      inKernel: kernel[index] / whole || 0,
      whole,
      grain: this.#grainOf(weights[index], squares[index]),
    });
  }
}

/** Those with any weight. @param {Measure} measure */
function roundsOf(measure) {
  const { profile, shape, selection } = measure;
  const { labels } = profile.header;
  /** @type {Set<number>} */
  const numbers = new Set();
  forEachSample(profile, selection, (row) =>
    numbers.add(labels[profile.samples.labels[row]].round),
  );
  if (numbers.size === 1) return [measure];
  return [...numbers].map((round) => {
    const allowed = selection.allowed.map((passes, i) => (labels[i].round === round ? passes : 0));
    return new Measure(profile, shape, { ...selection, allowed });
  });
}

/** A row without a count is a further part of the wait before it. @param {Measure} measure @param {boolean} isRepeated */
function squaresByStack({ profile, selection }, isRepeated) {
  const { stack, count } = profile.samples;
  const squares = new Float64Array(profile.leafOf.length);
  let [open, weight, samples] = [0, 0, 1];
  const close = () => {
    const longest = isRepeated && profile.waitOf[open] !== NONE ? WAIT_SLICE_NS : Infinity;
    squares[open] += weight * Math.min(weight / samples, longest);
  };
  forEachSample(profile, selection, (row, part) => {
    if (count[row] || stack[row] !== open || profile.waitOf[open] === NONE) {
      close();
      [open, weight, samples] = [stack[row], 0, count[row] || 1];
    }
    weight += part;
  });
  close();
  return squares;
}

/** The page needs two at a time: for the tables, and for a graph of amounts. */
export const contrastOf = memo(
  (/** @type {ConstructorParameters<typeof Contrast>} */ ...args) => new Contrast(...args),
  2,
);
