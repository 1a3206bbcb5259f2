/** Buttons, switches and icons. */

/** @import { Child } from "./dom.js" */
import { h, svg, withVariables } from "./dom.js";

const ICONS = {
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5 14 14",
  up: "m4 10 4-4 4 4",
  down: "m4 6 4 4 4-4",
  close: "m4.5 4.5 7 7m0-7-7 7",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.5h0M7 6.5h0M9.5 6.5h0M12 6.5h0M5 9.5h6",
  more: "M3 8h.5M7.75 8h.5M12.5 8h.5",
  good: "m3 8.5 3.5 3.5L13 4.5",
  degraded: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5h0",
  unusable: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM5.5 5.5l5 5m0-5-5 5",
  note: "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM8 7.5V11M8 5h0",
};

/** @typedef {keyof typeof ICONS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: ICONS[name] }));
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => void} onclick
 * @param {Record<string, unknown>} [attributes]
 * @param {...Child} after
 */
export function button(label, onclick, attributes = {}, ...after) {
  return h(
    "button",
    { class: "button", "data-id": label, onclick, ...attributes },
    label,
    ...after,
  );
}

/** @param {IconName} name @param {string} label @param {(event: MouseEvent) => void} onclick */
export function iconButton(name, label, onclick) {
  const attributes = { class: "button quiet", title: label, "aria-label": label, "data-id": label };
  return h("button", { ...attributes, onclick }, icon(name));
}

/** @param {string} label @param {boolean} isOn @param {(isOn: boolean) => void} set */
export function toggle(label, isOn, set, title = "") {
  const attributes = { class: "switch", role: "switch", "aria-checked": isOn, title };
  return button(label, () => set(!isOn), attributes);
}

/**
 * @param {string} label
 * @param {[value: string, caption: string][]} choices
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function segmented(label, choices, chosen, choose) {
  const buttons = choices.map(([value, caption]) =>
    button(caption, () => choose(value), { class: "", "aria-pressed": value === chosen }),
  );
  return h("div", { class: "segmented", role: "group", "aria-label": label }, buttons);
}

/** @param {string} colour */
export function swatch(colour) {
  return withVariables(h("i", "swatch"), { colour });
}

/** @param {string} heading @param {...Child} advice */
export function emptyState(heading, ...advice) {
  return h("div", "empty", h("strong", {}, heading), ...advice.map((line) => h("p", {}, line)));
}
