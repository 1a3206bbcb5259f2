/**
 * Whether a share changed, or chance moved it. It repeats `p_value` in comparison/judgement.py,
 * which explains the method; a test holds the two to the same answers.
 */

/**
 * @typedef {{value: number, samples: number, rounds: number[], inKernel: number, whole: number,
 *   grain: number}} Share
 */

export const SIGNIFICANCE = 0.05;
const ROUND_WORTH = 2000;
const KERNEL_ROUND_WORTH = 150;
const WIDEST_DRIFT = 0.4;
const MANIFOLD = 10;
const NORMAL_FROM = 1000;
/** Of Chebyshev's fit to erfc, which is good to seven digits everywhere. */
const ERFC_TERMS = [
  0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418, 0.37409196,
  1.00002368, -1.26551223,
];

/** @param {Share} before @param {Share} after @param {number} allowance */
export function pValue(before, after, allowance) {
  if (before.value === after.value) return 1;
  const inKernel = (before.inKernel + after.inKernel) / (before.value + after.value);
  const drift = (1 - inKernel) / ROUND_WORTH + inKernel / KERNEL_ROUND_WORTH;
  const isManifold =
    Math.max(before.value, after.value) >= MANIFOLD * Math.min(before.value, after.value);
  const grain = isManifold ? Math.max(before.grain, after.grain) : 0;
  const [high, low] = [before, after]
    .map(({ value, samples, rounds, whole }) => {
      const worth = Math.max(samples, grain && whole / grain);
      const size = Math.round(1 / (1 / worth + drift / (rounds.length || 1)));
      return { value, size: Math.max(1, size) };
    })
    .sort((a, b) => b.value - a.value);
  return Math.min(1, Math.max(fisher(high, low), roundsP(before.rounds, after.rounds)) / allowance);
}

/** @param {{value: number, size: number}} high @param {{value: number, size: number}} low */
function fisher({ value: high, size: m }, { value: low, size: n }) {
  let [a, b] = [Math.floor(high * m + 1e-6), Math.ceil(low * n - 1e-6)];
  if (a * n <= b * m) return 1;
  const [hits, size] = [a + b, m + n];
  if ((Math.min(hits, size - hits) * Math.min(m, n)) / size > NORMAL_FROM) {
    return normalP(high - low, (hits / size) * (1 - hits / size) * (1 / m + 1 / n));
  }
  let tail = 0;
  let term = Math.exp(logChoose(m, a) + logChoose(n, b) - logChoose(size, hits));
  for (; term > tail * 1e-9; a++, b--) {
    tail += term;
    term *= ((m - a) * b) / ((a + 1) * (n - b + 1));
  }
  return Math.min(1, 2 * tail);
}

/** @param {number[]} before @param {number[]} after */
function roundsP(before, after) {
  const freedom = before.length + after.length - 2;
  if (freedom < 1 || !before.length || !after.length) return 0;
  const means = [before, after].map((values) => sum(values) / values.length);
  const squares = [before, after].flatMap((values, i) => values.map((v) => (v - means[i]) ** 2));
  const [variance, scale] = [sum(squares) / freedom, 1 / before.length + 1 / after.length];
  const [difference, middle] = [Math.abs(means[1] - means[0]), sum(means) / 2];
  const widest = (WIDEST_DRIFT * middle * (1 - middle)) ** 2;
  return Math.min(
    variance ? studentP(difference / Math.sqrt(variance * scale), freedom) : normalP(difference, 0),
    normalP(difference, Math.max(widest, variance) * scale),
  );
}

/** @param {number} t @param {number} freedom */
function studentP(t, freedom) {
  const [angle, odd] = [Math.atan(t / Math.sqrt(freedom)), freedom % 2];
  let series = 0;
  for (let power = odd, term = odd ? Math.cos(angle) : 1; power < freedom - 1; power += 2) {
    series += term;
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  const inside = Math.sin(angle) * series;
  return Math.max(0, 1 - (odd ? (2 / Math.PI) * (angle + inside) : inside));
}

/** @param {number} difference @param {number} variance */
function normalP(difference, variance) {
  if (!variance) return difference ? 0 : 1;
  const x = Math.abs(difference) / Math.sqrt(2 * variance);
  const t = 1 / (1 + x / 2);
  return t * Math.exp(ERFC_TERMS.reduce((fit, term) => fit * t + term) - x * x);
}

const logFactorials = [0];

/** @param {number} n @param {number} k */
function logChoose(n, k) {
  for (let i = logFactorials.length; i <= n; i++)
    logFactorials[i] = logFactorials[i - 1] + Math.log(i);
  return logFactorials[n] - logFactorials[k] - logFactorials[n - k];
}

/** @param {number[] | Float64Array} values */
export function sum(values) {
  let total = 0;
  for (const value of values) total += value;
  return total;
}
