/** The verdict, which stays in sight above every view. */

/** @import { Finding } from "../data/payload.js" */
/** @import { App, Part } from "./app.js" */
import { findingsLeft } from "../analysis/verdict.js";
import { button, icon } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import { plural } from "../widgets/format.js";

const SHOWN_FINDINGS = 2;
const NAMED_HOSTS = 4;
const GRADES = ["good", "degraded", "unusable"];

/** @param {string} grade */
function gradeIcon(grade) {
  return icon(grade === "degraded" || grade === "unusable" ? grade : "good");
}

/** A profile from another tool was never checked, so it is not called good. @param {App} app */
export function gradeOf({ profile, state }) {
  const left = findingsLeft(profile, state);
  const worst = GRADES.findLast((one) => left.some(({ grade }) => grade === one)) ?? "good";
  const isUnchecked =
    worst === "good" && !profile.header.recordings.some(({ rounds }) => rounds.length);
  return isUnchecked ? "unchecked" : worst;
}

/** @param {App} app */
export function verdictBadge(app) {
  const grade = gradeOf(app);
  const attributes = {
    class: `badge ${grade}`,
    "data-grade": grade,
    title: "It grades this profile, not the server",
  };
  const badge = button(`Verdict: ${grade}`, () => app.update({ view: "recording" }), attributes);
  badge.prepend(grade === "unchecked" ? icon("note") : gradeIcon(grade));
  const notes = grade === "good" ? findingsOf(app).filter((one) => one.grade === "good") : [];
  if (notes.length) badge.append(h("span", "notes", `· ${plural(notes.length, "note")}`));
  return badge;
}

/** Sets `commands` and --flags as code, so that no line breaks within a flag. @param {string} text */
export function withCode(text) {
  return text
    .split(/(`[^`]+`|(?<![\w-])--[a-z][\w-]*)/)
    .map((piece, index) => (index % 2 ? h("code", {}, piece.replaceAll("`", "")) : piece));
}

/** @param {Finding} finding */
export function findingLine({ grade, host, message, fix, code }) {
  return h(
    "div",
    { class: `finding ${grade}`, "data-code": code },
    grade === "good" ? icon("note") : gradeIcon(grade),
    h(
      "p",
      {},
      host && h("b", {}, `${host}: `),
      withCode(message),
      " ",
      h("span", "fix", withCode(fix)),
    ),
  );
}

/** The worst first, and what several hosts share once. @param {Finding[]} findings */
function grouped(findings) {
  /** @type {Map<string, {finding: Finding, hosts: Set<string>}>} */
  const groups = new Map();
  for (const finding of findings) {
    const key = JSON.stringify({ ...finding, host: "" });
    const group = groups.get(key) ?? { finding, hosts: new Set() };
    groups.set(key, group);
    if (finding.host) group.hosts.add(finding.host);
  }
  return [...groups.values()]
    .map(({ finding, hosts }) => {
      const more = hosts.size > NAMED_HOSTS ? ` and ${hosts.size - NAMED_HOSTS} more` : "";
      return { ...finding, host: [...hosts].slice(0, NAMED_HOSTS).join(", ") + more };
    })
    .sort((a, b) => GRADES.indexOf(b.grade) - GRADES.indexOf(a.grade));
}

/** @param {App} app @returns {Finding[]} */
export function findingsOf({ profile, state }) {
  const findings = grouped(findingsLeft(profile, state));
  if (!profile.header.estimated) return findings;
  const message = "Estimated: these stacks were worked out from caller and callee totals.";
  const fix = "They were not observed, so trust a function's figures more than a whole path's.";
  return [{ code: "estimated", grade: "degraded", host: "", message, fix }, ...findings];
}

/** The outcome of `diff --fail-above`. @param {App} app @returns {Finding[]} */
function gateOf(app) {
  const gate = app.profile.header.diff?.comparison.gate;
  if (!gate) return [];
  const passed = gate.too_weak ? ["degraded", "Passed, in doubt"] : ["good", "Passed"];
  const [grade, host] = gate.failed ? ["unusable", "Regression"] : passed;
  return [{ code: "gate", grade, host, message: gate.message, fix: "" }];
}

/** @param {App} app @returns {Part} */
export function verdictBanner(app) {
  const element = h("div", "banner");
  const render = () => {
    const flaws = [...gateOf(app), ...findingsOf(app).filter(({ grade }) => grade !== "good")];
    const more = flaws.length - SHOWN_FINDINGS;
    const showAll = () => app.update({ view: "recording" });
    element.hidden = flaws.length === 0 || app.state.view === "recording";
    fill(
      element,
      h("div", {}, flaws.slice(0, SHOWN_FINDINGS).map(findingLine)),
      more > 0 && button(plural(more, "more finding"), showAll),
    );
  };
  return { element, render };
}
