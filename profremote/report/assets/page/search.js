/** The search box, with the share of the profile that matches. */

/** @import { App, View } from "../ui/app.js" */
import { icon, iconButton } from "../widgets/controls.js";
import { focusView, h } from "../widgets/dom.js";
import { percent } from "../widgets/format.js";

export class SearchBox {
  /** @param {App} app @param {() => View} shownView */
  constructor(app, shownView) {
    this.app = app;
    this.shownView = shownView;
    this.input = h("input", {
      type: "search",
      placeholder: "Search functions (regex)",
      "aria-label": "Search functions",
      spellcheck: false,
      oninput: () => this.#search(this.input.value),
      onkeydown: (/** @type {KeyboardEvent} */ event) => {
        if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
        if (event.key !== "Escape") return;
        event.preventDefault(); // The browser would empty the box.
        this.input.blur();
        focusView();
      },
    });
    this.result = h("output");
    this.position = h("span", "position");
    this.steps = h(
      "span",
      // A click leaves the keyboard where it is.
      { class: "steps", onmousedown: (/** @type {Event} */ event) => event.preventDefault() },
      this.position,
      iconButton("up", "Previous match", () => this.step(-1)),
      iconButton("down", "Next match", () => this.step(1)),
    );
    this.element = h("div", "search", icon("search"), this.input, this.result, this.steps);
  }

  /** @param {string} search */
  #search(search) {
    const { app } = this;
    const view = this.shownView();
    const follows = search && view.followsSearch;
    app.update(follows ? { search, fn: "" } : { search }, { replace: true });
    if (follows) app.remember({ fn: view.chosen?.()?.token ?? "" });
  }

  focus() {
    this.input.focus();
    this.input.select();
  }

  /** @param {number} direction */
  step(direction) {
    if (this.app.analysis.search)
      this.position.textContent = this.shownView().step?.(direction) ?? "";
  }

  render() {
    const { search, current, baseline, state } = this.app.analysis;
    if (this.input.value !== state.search) this.input.value = state.search;
    this.position.textContent = "";
    this.result.hidden = !search;
    this.steps.hidden = !search || !this.shownView().step;
    if (!search) return;
    const sides = baseline ? [baseline, current] : [current];
    const shares = sides.map((side) => percent(side.matched(search.flags), side.total));
    const matched = current.matched(search.flags);
    const anyMatch = sides.some((side) => side.matched(search.flags));
    const none = search.flags.includes(1) ? "none left" : "no match";
    this.result.textContent = anyMatch ? shares.join(" → ") : none;
    this.result.dataset.value = String(matched);
    this.result.title =
      `${this.app.amount(matched)} in stacks with a matching function` +
      (search.literal ? ". Taken as plain text, not as a regular expression." : "");
  }
}
