/** The page among others: its links to them, and its manners inside the fleet page. */

/** @import { App } from "./app.js" */
import { graphOf } from "../analysis/graph.js";
import { h } from "../widgets/dom.js";

/**
 * @typedef {object} Place What fleet/pages/places.py notes in the file.
 * @property {string[]} homes The endings that the path of its folder may have.
 * @property {{rel: string, caption: string, href: string}[]} links
 */

const noted = document.getElementById("place")?.textContent;
const isEmbedded = parent !== window;

/** A copy that has left its folder has nothing to link to. @param {Place} place */
function isAtHome({ homes }) {
  const folder = decodeURIComponent(location.pathname.replace(/\/[^/]*$/, ""));
  return location.search === "?linked" || homes.some((home) => folder.endsWith(`/${home}`));
}

function links() {
  try {
    const place = /** @type {Place} */ (JSON.parse(noted ?? ""));
    return isAtHome(place) && !isEmbedded ? place.links : [];
  } catch {
    return [];
  }
}

/** @param {App} app @param {Place["links"][number]} link */
function anchor(app, { rel, caption, href }) {
  const element = h("a", { class: "link", rel, href }, caption);
  const keepView = () => {
    const view = new URLSearchParams(location.hash.slice(1));
    // These mean something in one run only.
    for (const key of ["pid", "tid", "round", "range", "baseline"]) view.delete(key);
    for (const key of ["zoom", "frame", "open", "shut", "line"]) view.delete(key);
    const graph = graphOf(app.analysis);
    const zoom = graph.addressByName(graph.find(app.state.zoom));
    if (zoom) view.set("zoom", zoom);
    element.href = `${href}&${new URLSearchParams({ view: String(view) })}`;
  };
  if (rel !== "up") element.addEventListener("click", keepView);
  return element;
}

/** @param {App} app */
export function placeLinks(app) {
  const found = links().map((link) => anchor(app, link));
  return found.length > 0 && h("div", { class: "place", role: "navigation" }, found);
}

/** Inside another page, the keyboard is that page's until the reader comes here. */
export function mayTakeFocus() {
  return !isEmbedded || document.hasFocus();
}

/** Lets the fleet page keep this view in its own address. */
export function tellParent() {
  // Every file has an origin of its own.
  const origin = location.protocol === "file:" ? "*" : "/";
  if (isEmbedded) parent.postMessage({ profremoteView: location.hash.slice(1) }, origin);
}
