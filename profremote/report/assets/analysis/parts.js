/** What a measure splits into, or stands beside: user, system, waiting and wall time. */

/** @import { Measure } from "./measure.js" */
/** @import { Fn } from "../data/profile.js" */

/** @typedef {{id: string, measure: Measure}} TimePart */

/** The metrics of time, in the order in which they are offered. */
export const TIMES = ["wall", "cpu", "user", "system", "offcpu"];

/** @param {Measure} measure @returns {TimePart[]} */
export function timeParts(measure) {
  const { header, hasKernel } = measure.profile;
  const names = header.metrics.map(({ name }) => name);
  const chosen = names[measure.selection.metric];
  if (!TIMES.includes(chosen)) {
    const ids = hasKernel ? ["user", "system"] : [];
    return ids.map((id, inKernel) => ({ id, measure: measure.part(inKernel) }));
  }
  return ["user", "system", "offcpu", "wall"]
    .filter((id) => id !== chosen && names.includes(id))
    .map((id) => ({ id, measure: measure.by(names.indexOf(id)) }));
}

/** The kinds of wait that have weight in a measure. @param {Measure} measure @returns {{wait: Fn, measure: Measure}[]} */
export function waitParts(measure) {
  return measure.profile.waits
    .map((wait) => ({ wait, measure: measure.waitingFor(wait.index) }))
    .filter((part) => part.measure.total);
}
