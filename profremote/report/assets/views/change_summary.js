/** What a comparison leads with: the subtrees that explain it, and what changed around them. */

/** @import { Comparison, FunctionChange, PartChange } from "../data/payload.js" */
/** @import { App } from "../ui/app.js" */
import { verdictTag } from "../ui/columns.js";
import { showFunction } from "../ui/subjects.js";
import { findingLine } from "../ui/verdict.js";
import { button } from "../widgets/controls.js";
import { h } from "../widgets/dom.js";
import { formatter, integer, metricCaption, percent, signed } from "../widgets/format.js";
import { figure } from "./time/machine.js";

/** @param {App} app @param {Comparison} comparison */
export function changeSummary(app, comparison) {
  const { subtrees, statements, waits, machine } = comparison;
  const notes = (app.profile.header.diff?.notes ?? []).map((message) =>
    findingLine({ code: "note", grade: "good", host: "", message, fix: "" }),
  );
  const asShare = (/** @type {number} */ value) => percent(value, 100);
  const leads = subtrees.map((one) => subtreeLine(app, one));
  const none = h("p", "muted", "No subtree's share changed beyond the noise.");
  return h(
    "div",
    "summary",
    h(
      "div",
      "leads",
      h(
        "section",
        { "aria-label": "What changed" },
        h("h3", {}, "What changed"),
        leads.length ? leads : none,
      ),
      realParts("Statements", statements, asShare),
      realParts("Waits", waits, asShare),
      realParts("Machine", machine, (value, { unit }) => figure(value, unit)),
    ),
    h("div", "tiles", tiles(comparison)),
    notes,
  );
}

/** @param {App} app @param {FunctionChange} change */
function subtreeLine(app, { name, module, before, after, total_change }) {
  const fn = app.profile.functionByToken.get(`${name}@${module}`);
  const title = `Show ${name} in the flame graph`;
  const open = button(name, () => fn && showFunction(app, "flame", fn), { class: "name", title });
  const shares = [before, after].map(({ total_share }) => percent(total_share, 100));
  return h("div", "lead", h("b", {}, shares.join(" → ")), open, verdictTag(total_change));
}

/**
 * @template {PartChange} Part
 * @param {string} title
 * @param {Part[]} parts
 * @param {(value: number, part: Part) => string} format
 */
function realParts(title, parts, format) {
  const lines = parts
    .filter(({ significant }) => significant)
    .map((part) =>
      h(
        "div",
        "lead",
        h("b", {}, `${format(part.before, part)} → ${format(part.after, part)}`),
        h("span", { class: "name", title: part.name }, part.name),
      ),
    );
  return lines.length > 0 && h("section", { "aria-label": title }, h("h3", {}, title), lines);
}

/** @param {Comparison} comparison */
function tiles({ metric, unit, whole_run, sampled, before, after }) {
  /** @param {string} caption @param {string} text @param {string} detail */
  const tile = (caption, text, detail, tone = "") =>
    h(
      "div",
      "card tile",
      h("span", "muted", caption),
      h("b", tone, text),
      h("span", "muted", detail),
    );
  const captions = {
    kernel: "CPU time by the kernel's count",
    clock: "Elapsed time",
    samples: `${unit === "bytes" ? "Memory " : ""}${metricCaption(metric)} as sampled`,
  };
  const perRound = before.rounds > 1 || after.rounds > 1 ? " a round" : "";
  const runs = [...Object.values(whole_run), ...(sampled ? [sampled] : [])].map((run) => {
    const amount = formatter(run.unit, run.before);
    const noise = run.significant === null ? ", noise unknown" : run.significant ? "" : ", noise";
    return tile(
      captions[run.source],
      signed(Number(run.percent.toFixed(1)), (value) => `${value.toFixed(1)}%`),
      `${amount(run.before)} → ${amount(run.after)}${perRound}${noise}`,
      run.significant ? (run.percent > 0 ? "grew" : "shrank") : "",
    );
  });
  return [
    ...runs,
    tile(
      "Samples",
      `${integer(before.samples)} → ${integer(after.samples)}`,
      `worth ${integer(before.effective_samples)} → ${integer(after.effective_samples)} equal ones`,
    ),
  ];
}
