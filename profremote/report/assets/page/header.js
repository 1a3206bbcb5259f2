/** The top of the page: what was recorded, the verdict, and the page's own actions. */

/** @import { Recording } from "../data/payload.js" */
/** @import { App, Part } from "../ui/app.js" */
import { placeLinks } from "../ui/place.js";
import { verdictBadge } from "../ui/verdict.js";
import { iconButton } from "../widgets/controls.js";
import { fill, h, svg } from "../widgets/dom.js";
import { plural, seconds, startText } from "../widgets/format.js";
import { openDownloads } from "./downloads.js";
import { showKeys } from "./keys.js";

const MODES = new Map([
  ["wall", "running and waiting"],
  ["offcpu", "waiting only"],
  ["memory", "memory gained"],
]);

/** What the recordings have in common. @param {Recording[]} recordings */
function facts(recordings) {
  /** @param {(recording: Recording) => string} fact */
  const distinct = (fact) => [...new Set(recordings.map(fact))].filter(Boolean).sort();
  const elapsed = recordings.map(({ rounds }) => rounds.reduce((sum, round) => sum + round[1], 0));
  const longest = elapsed.reduce((a, b) => Math.max(a, b), 0);
  return [
    distinct(({ started }) => startText(started))[0],
    recordings.length > 1 && plural(recordings.length, "recording"),
    longest > 0 && seconds(Number((longest / 1e9).toPrecision(3))),
    distinct(({ profiler, event }) => `${profiler} ${event}`.trim()).join(", "),
    distinct(({ mode }) => MODES.get(mode) ?? "").join(", "),
    distinct(({ profiler, kernel_recorded }) => {
      return profiler && (kernel_recorded ? "user and kernel" : "user space only");
    }).join(", "),
  ].filter(Boolean);
}

function logo() {
  /** @param {number} x @param {number} y @param {number} width @param {string} fill */
  const bar = (x, y, width, fill) => svg("rect", { x, y, width, height: 7, rx: 2, fill });
  return svg(
    "svg",
    { class: "logo", viewBox: "0 0 28 28", role: "img", "aria-label": "profremote" },
    bar(0, 19, 28, "#e8590c"),
    bar(2, 10.5, 14, "#f98c24"),
    bar(17.5, 10.5, 8, "#f98c24"),
    bar(6, 2, 8, "#fcc034"),
  );
}

/** @param {App} app @returns {Part} */
export function pageHeader(app) {
  const line = ["profremote", ...facts(app.profile.header.recordings)].join(" · ");
  const switchTheme = () => app.update({ theme: app.isDark ? "light" : "dark" }, { replace: true });
  const badge = h("div", "actions");
  const element = h(
    "header",
    {},
    logo(),
    h("div", "title", h("h1", {}, document.title), h("p", { title: line }, line)),
    placeLinks(app),
    badge,
    h(
      "div",
      "actions",
      iconButton("download", "Download", (event) => openDownloads(app, event)),
      iconButton("theme", "Light or dark", switchTheme),
      iconButton("keys", "Keyboard shortcuts", showKeys),
    ),
  );
  return { element, render: () => fill(badge, verdictBadge(app)) };
}
