/** The verdict in full, and how the profile was recorded. */

/** @import { Binary, Recording } from "../data/payload.js" */
/** @import { App, View } from "../ui/app.js" */
import { conclusionCard } from "../ui/conclusions.js";
import { findingLine, findingsOf, verdictBadge } from "../ui/verdict.js";
import { fill, h } from "../widgets/dom.js";
import { plural, seconds, startText } from "../widgets/format.js";
import { machineFacts } from "./time/machine.js";
import { waitCards } from "./wait_lengths.js";

const OPEN_RECORDINGS = 3;
const OF_ALL = "A finding that does not begin with a process is about the whole recording.";

/** @param {App} app @returns {View} */
export function recordingView(app) {
  const { recordings, diff, modules } = app.profile.header;
  const answer = conclusionCard(app);
  const verdict = h("section", "card");
  const cards = recordings.map((recording, index) => {
    const side = diff ? (index < diff.firstAfterRecording ? "Before: " : "After: ") : "";
    const card = recordingCard(recording, side);
    card.open = recordings.length <= OPEN_RECORDINGS;
    return card;
  });
  const page = h(
    "div",
    "cards",
    answer.element,
    waitCards(recordings),
    verdict,
    cards,
    moduleCard(modules),
  );
  const element = h("div", { class: "view scrolls", tabindex: 0, "data-main": true }, page);

  const render = () => {
    answer.render();
    const findings = findingsOf(app);
    const badge = verdictBadge(app);
    const note =
      badge.dataset.grade === "unchecked"
        ? "This profile came from another tool, so it was not checked against the kernel's CPU accounting."
        : findings.length === 0 && "No flaw was found in this profile.";
    fill(
      verdict,
      h("h2", {}, badge, h("span", "muted", " It grades this profile, not the server.")),
      note && h("p", {}, note),
      app.state.process.length + app.state.pid.length > 0 &&
        findings.length > 0 &&
        !diff &&
        h("p", "muted", OF_ALL),
      findings.map(findingLine),
    );
    const hosts = app.state.host;
    recordings.forEach(
      ({ host }, i) => (cards[i].hidden = hosts.length > 0 && !hosts.includes(host)),
    );
  };
  return { element, render };
}

/** @param {Recording} recording @param {string} side */
function recordingCard(recording, side) {
  const { rounds, profiler } = recording;
  /** @param {?number} ns @param {string} what */
  const time = (ns, what) => (ns === null ? [] : [`${seconds(ns / 1e9)} ${what}`]);
  const facts = [
    ["Target", recording.target],
    ["Started", startText(recording.started)],
    ["Profiler", profiler],
    ["Mode", profiler && recording.mode],
    ["Event", recording.event],
    ["Kernel code", profiler && (recording.kernel_recorded ? "recorded" : "not recorded")],
    ...recording.estimated_metrics.map((name) => [
      "Estimated",
      `${name} were counted in total and spread by CPU time, not sampled`,
    ]),
    ...Object.entries(recording.details),
    ...machineFacts(recording.observed.machine),
    ...rounds.map(([, elapsed, user, system], index) => [
      rounds.length > 1 ? `Round ${index + 1}` : "Time",
      [...time(elapsed, "elapsed"), ...time(user, "user"), ...time(system, "system")].join(", "),
    ]),
  ].filter(([, value]) => value);
  return h(
    "details",
    "card",
    h("summary", {}, side + (recording.host ? `Recorded on ${recording.host}` : "Recording")),
    h(
      "dl",
      {},
      facts.flatMap(([caption, value]) => [h("dt", {}, caption), h("dd", {}, value)]),
      recording.commands.flatMap((command) => [
        h("dt", {}, "Command"),
        h("dd", {}, h("code", {}, command)),
      ]),
    ),
  );
}

/** @param {Binary[]} modules */
function moduleCard(modules) {
  const known = modules.filter(({ path }) => path);
  const rows = known.flatMap(({ name, path, build_id, deleted }) => [
    h("dt", {}, name),
    h(
      "dd",
      {},
      path,
      deleted && h("span", "tag", "deleted or replaced"),
      build_id && h("div", "muted", `build-id ${build_id}`),
    ),
  ]);
  const summary = h("summary", {}, plural(known.length, "module"));
  return known.length > 0 && h("details", "card", summary, h("dl", {}, rows));
}
