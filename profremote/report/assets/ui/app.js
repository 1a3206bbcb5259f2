/** Holds the state, and tells the page when it has changed. */

/** @import { Fn, Profile } from "../data/profile.js" */
/** @import { State } from "./state.js" */
import { Analysis } from "../analysis/analysis.js";
import { formatter } from "../widgets/format.js";
import { tellParent } from "./place.js";
import { DEFAULTS, parseState, stateFragment } from "./state.js";

/**
 * @typedef {object} Part A piece of the page.
 * @property {HTMLElement} element
 * @property {() => void} render
 */

/**
 * @typedef {object} Abilities
 * @property {() => Fn | undefined} [chosen] The function that it shows as chosen, for the keys.
 * @property {() => void} [enter] It has just been put on the page.
 * @property {boolean} [followsSearch] A search chooses another function.
 * @property {(direction: number) => string} [step] Goes to the next or previous match of the
 *   search, and says which that is.
 * @typedef {Part & Abilities} View
 */

export class App {
  onChange = () => {};

  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.state = parseState(location.hash, DEFAULTS);
    this.analysis = new Analysis(profile, this.state);
    addEventListener("popstate", () => this.#show(parseState(location.hash, this.state)));
    tellParent();
  }

  /** Writes a weight of the chosen metric. */
  get amount() {
    return formatter(this.analysis.metric.unit, this.analysis.scale);
  }

  get isDark() {
    const { theme } = this.state;
    return theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  }

  /**
   * @param {Partial<State>} change
   * @param {{replace?: boolean}} [options] `replace` leaves no step for the Back button.
   */
  update(change, { replace = false } = {}) {
    const state = { ...this.state, ...change };
    const fragment = stateFragment(state);
    const unchanged = fragment === stateFragment(this.state);
    history[replace || unchanged ? "replaceState" : "pushState"](null, "", fragment);
    this.#show(state);
  }

  /** Notes a change that the page shows already. @param {Partial<State>} change */
  remember(change) {
    this.state = { ...this.state, ...change };
    history.replaceState(null, "", stateFragment(this.state));
    tellParent();
  }

  /** @param {State} state */
  #show(state) {
    this.state = state;
    this.analysis = new Analysis(this.profile, state);
    this.onChange();
    tellParent();
  }
}
