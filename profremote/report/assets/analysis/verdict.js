/** The findings on what the filters leave, as profile/narrowing/verdict.py gives them. */

/** @import { Finding } from "../data/payload.js" */
/** @import { Profile } from "../data/profile.js" */
/** @import { State } from "../ui/state.js" */
import { allowedLabels } from "./selection.js";

const WHO = ["host", "process", "pid", "thread", "tid"];

/** By host, the processes that are chosen; null without such a filter. @param {Profile} profile @param {State} state */
function chosenProcesses(profile, state) {
  if (state.process.length + state.pid.length === 0) return null;
  const chosen = profile.facets.map(({ name }) => (WHO.includes(name) ? state[name] : []));
  const allowed = allowedLabels(profile, true, ...chosen);
  /** @type {Map<string, Set<string>>} */
  const hosts = new Map();
  profile.header.labels.forEach(({ host, process }, index) => {
    if (allowed[index]) hosts.set(host, (hosts.get(host) ?? new Set()).add(process));
  });
  return hosts;
}

/** @param {Profile} profile @param {State} state @returns {Finding[]} */
export function findingsLeft(profile, state) {
  const { verdict, flaws, diff } = profile.header;
  if (diff) return verdict.findings;
  const chosen = chosenProcesses(profile, state);
  const hosts = chosen ? [...chosen.keys()] : state.host.length ? state.host : null;
  let findings = verdict.findings.filter(({ host, code }) =>
    host ? (hosts?.includes(host) ?? true) : code !== "missing_hosts" || !state.host.length,
  );
  for (const { host, codes, processes } of chosen ? flaws : []) {
    const names = Object.keys(processes).filter((name) => chosen?.get(host)?.has(name));
    if (names.length === 0 || names.length === Object.keys(processes).length) continue;
    findings = findings
      .filter((one) => !codes.includes(one.code) || !["", host].includes(one.host))
      .concat(names.flatMap((name) => processes[name]));
  }
  return findings;
}
