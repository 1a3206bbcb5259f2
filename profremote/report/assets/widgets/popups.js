/** The tooltip and the pop-up panels. There is at most one of each. */

/** @import { Child } from "./dom.js" */
import { button } from "./controls.js";
import { clamp, fill, h } from "./dom.js";

/** @typedef {[label: string, act: () => void, hint?: string]} MenuItem */

const MARGIN = 8;
const tooltip = h("div", { class: "tooltip", role: "tooltip" });
/** @type {?{panel: HTMLElement, opener: ?Element}} */
let open = null;

/** @param {HTMLElement} element @param {number} x @param {number} y @param {number} gap */
function place(element, x, y, gap) {
  element.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = element;
  const fitsBelow = y + gap + height + MARGIN <= innerHeight;
  element.style.left = `${clamp(x + gap, MARGIN, innerWidth - width - MARGIN)}px`;
  element.style.top = `${Math.max(MARGIN, fitsBelow ? y + gap : y - gap - height)}px`;
}

/** @param {MouseEvent} event @param {...(Child | Child[])} content */
export function showTooltip(event, ...content) {
  if (open) return;
  fill(tooltip, ...content);
  document.body.append(tooltip);
  place(tooltip, event.clientX, event.clientY, 14);
}

export function hideTooltip() {
  tooltip.remove();
}

function closePanel() {
  const closing = open;
  open = null;
  closing?.panel.remove();
  if (closing?.opener instanceof HTMLElement) closing.opener.focus({ preventScroll: true });
}

/** Opens below the clicked button, or at the pointer. @param {MouseEvent} event @param {HTMLElement} panel */
export function openPanel(event, panel) {
  event.preventDefault();
  closePanel();
  hideTooltip();
  open = { panel, opener: document.activeElement };
  panel.classList.add("panel");
  panel.addEventListener("keydown", onPanelKey);
  document.body.append(panel);
  const anchor = event.type === "click" && /** @type {Element} */ (event.currentTarget);
  const box = anchor ? anchor.getBoundingClientRect() : null;
  place(panel, box ? box.left - 4 : event.clientX, box?.bottom ?? event.clientY, 4);
  controlsOf(panel)[0]?.focus();
}

/** @param {MouseEvent} event @param {(MenuItem | string)[]} items A string is a heading. */
export function openMenu(event, items) {
  const entries = items.map((item) => {
    if (typeof item === "string") return h("div", "heading", item);
    const [label, act, hint] = item;
    const choose = () => {
      closePanel();
      act();
    };
    return button(label, choose, { class: "item", role: "menuitem" }, hint && h("small", {}, hint));
  });
  openPanel(event, h("div", { role: "menu" }, entries));
}

/** @param {HTMLElement} panel */
function controlsOf(panel) {
  return /** @type {HTMLElement[]} */ ([...panel.querySelectorAll("button, input")]);
}

/** @param {KeyboardEvent} event */
function onPanelKey(event) {
  event.stopPropagation();
  if (event.key === "Escape") closePanel();
  if (!open || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
  event.preventDefault();
  const controls = controlsOf(open.panel);
  const index = controls.findIndex((control) => control === document.activeElement);
  controls.at((index + (event.key === "ArrowDown" ? 1 : -1)) % controls.length)?.focus();
}

for (const type of ["pointerdown", "focusin"]) {
  addEventListener(type, (event) => {
    if (open && !event.composedPath().includes(open.panel)) closePanel();
  });
}
