/** What limits the server: the first statement above every view, and all of them on a card. */

/** @import { Conclusion, FunctionChange } from "../data/payload.js" */
/** @import { App, Part } from "./app.js" */
import { button } from "../widgets/controls.js";
import { fill, h } from "../widgets/dom.js";
import { percent } from "../widgets/format.js";
import { withCode } from "./verdict.js";

const MOST_SHOWN = 10;

/** Of several recordings, each one's first. @param {App} app @returns {Conclusion[]} */
function conclusionsOf({ profile, state }) {
  const { recordings, diff } = profile.header;
  if (diff) return [];
  const shown = recordings.filter(({ host }) => !state.host.length || state.host.includes(host));
  if (shown.length === 1) return shown[0].conclusions;
  return shown
    .flatMap(({ host, conclusions }) =>
      conclusions.slice(0, 1).map((one) => ({ ...one, statement: `${host}: ${one.statement}` })),
    )
    .filter(({ share }) => share)
    .sort((a, b) => b.share - a.share)
    .slice(0, MOST_SHOWN);
}

/** @param {Conclusion} conclusion */
function conclusionLine({ code, statement, evidence, next_step, share }) {
  return h(
    "div",
    { class: `conclusion${share ? "" : " calm"}`, "data-code": code },
    h("p", {}, h("b", {}, statement), " ", evidence, " ", h("span", "fix", withCode(next_step))),
  );
}

/** A comparison's answer is its first subtree. @param {App} app @param {HTMLElement} element @param {FunctionChange[]} subtrees */
function showLead(app, element, [first, ...more]) {
  const shares = first && [first.before, first.after].map((one) => percent(one.total_share, 100));
  const line = conclusionLine({
    code: "change",
    statement: first
      ? `${first.name} went from ${shares.join(" to ")}, with its callees.`
      : "No subtree's share changed beyond the noise.",
    evidence: "",
    next_step: "",
    share: first ? 1 : 0,
  });
  const caption = more.length ? `${more.length} more` : "Details";
  element.hidden = ["changes", "recording"].includes(app.state.view);
  fill(
    element,
    line,
    button(caption, () => app.update({ view: "changes" })),
  );
}

/** @param {App} app @returns {Part} */
export function conclusionBanner(app) {
  const element = h("div", "answer");
  const render = () => {
    const subtrees = app.profile.header.diff?.comparison.subtrees;
    if (subtrees) return showLead(app, element, subtrees);
    const [first, ...more] = conclusionsOf(app);
    element.hidden = !first || app.state.view === "recording";
    const caption = more.length ? `${more.length} more` : "Details";
    const showAll = button(caption, () => app.update({ view: "recording" }));
    fill(element, first && conclusionLine(first), showAll);
  };
  return { element, render };
}

/** @param {App} app @returns {Part} */
export function conclusionCard(app) {
  const element = h("section", "card");
  const render = () => {
    const all = conclusionsOf(app);
    element.hidden = all.length === 0;
    fill(element, h("h2", {}, "What limits this server"), all.map(conclusionLine));
  };
  return { element, render };
}
