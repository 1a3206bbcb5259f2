/** Everything that follows from the view's state. All views read it, so all obey the same filters. */

/** @import { Fn, Profile } from "../data/profile.js" */
/** @import { FrameShape, Shape } from "./shape.js" */
/** @import { State } from "../ui/state.js" */
import { memo } from "../data/memo.js";
import { contrastOf } from "./contrast.js";
import { Measure } from "./measure.js";
import { compileSearch } from "./search.js";
import { allowedLabels, parseRange } from "./selection.js";
import { buildShape, invertShape, withWaits } from "./shape.js";

const shapeOf = memo(buildShape);
const withWaitsOf = memo(withWaits);
const inverseOf = memo(invertShape);
const allowedOf = memo(allowedLabels, 2);
const searchOf = memo(compileSearch);
const measureOf = memo(
  /**
   * @param {Profile} profile
   * @param {Shape & FrameShape} shape
   * @param {number} metric
   * @param {Uint8Array} allowed
   * @param {string} range
   * @param {boolean} before
   */
  (profile, shape, metric, allowed, range, before) => {
    const split = profile.header.diff?.firstAfterRow;
    const [firstRow, endRow] =
      before && split !== undefined ? [0, split] : [split ?? 0, profile.samples.length];
    const selection = { metric, allowed, range: parseRange(range), firstRow, endRow };
    return new Measure(profile, shape, selection);
  },
  4,
);
const wholeOf = memo(
  /** @param {Profile} profile @param {number} metric @param {boolean} withIdle */
  ({ samples, header }, metric, withIdle) => {
    const counted = Uint8Array.from(header.labels, ({ idle }) => Number(withIdle || !idle));
    const weights = samples.weights[metric];
    let sum = 0;
    for (let row = header.diff?.firstAfterRow ?? 0; row < samples.length; row++) {
      sum += weights[row] * counted[samples.labels[row]];
    }
    return sum;
  },
  2,
);

export class Analysis {
  /** @param {Profile} profile @param {State} state */
  constructor(profile, state) {
    const { metrics, diff } = profile.header;
    const metric = Math.max(
      0,
      metrics.findIndex(({ name }) => name === state.metric),
    );
    const chosen = profile.facets.map((facet) => state[facet.name]);
    const allowed = allowedOf(profile, state.idle, ...chosen);
    const shape = shapeOf(
      profile,
      state.focus,
      state.ignore,
      state.hide,
      state.named,
      state.root,
      state.collapse,
    );

    this.profile = profile;
    this.state = state;
    this.metric = metrics[metric];
    /** The metric's total before any filter. */
    this.whole = wholeOf(profile, metric, state.idle);
    /** Sets how amounts are written. The times of a profile stand side by side, so they share it. */
    this.scale = metrics[0].unit === "ns" ? wholeOf(profile, 0, state.idle) : this.whole;
    this.current = measureOf(profile, shape, metric, allowed, state.range, false);
    /** What `current` is compared with: the other profile, or a second time range. */
    this.baseline =
      diff || parseRange(state.baseline)
        ? measureOf(profile, shape, metric, allowed, diff ? state.range : state.baseline, true)
        : null;
    this.search = state.search ? searchOf(profile, state.search) : null;
  }

  /** The shape that the flame graph and the call tree show. @returns {Shape} */
  get graph() {
    const shape = withWaitsOf(this.profile, this.current.shape);
    return this.state.invert ? inverseOf(shape, this.profile.functions.length) : shape;
  }

  /** The judge of `current` against `baseline`. */
  get contrast() {
    const { baseline, current, state } = this;
    const isFocused = state.focus.length > 0 || state.root !== "";
    return baseline && contrastOf(baseline, current, isFocused, false);
  }

  get isEmpty() {
    return [this.current, this.baseline].every((side) => !side?.sampleCount && !side?.total);
  }

  /** The chosen function, or else the one searched for, or the hottest. @returns {Fn | undefined} */
  get fn() {
    const chosen = this.profile.functionByToken.get(this.state.fn);
    const others = chosen ? [] : this.hottest();
    return chosen ?? others.find(({ name }) => name === this.state.search) ?? others[0];
  }

  /**
   * The functions with any weight that match the search, or whose own waits do. Heaviest exclusive
   * first.
   */
  hottest() {
    const { profile, current, search } = this;
    const { self, total } = current.functions();
    const before = this.baseline?.functions().total;
    const waited = profile.waits
      .filter(({ index }) => search?.flags[index])
      .map(({ index }) => current.waitingFor(index).functions().self);
    return profile.functions
      .filter(({ index }) => total[index] || before?.[index])
      .filter(({ index }) => search?.flags[index] !== 0 || waited.some((one) => one[index]))
      .sort((a, b) => self[b.index] - self[a.index] || total[b.index] - total[a.index]);
  }
}
