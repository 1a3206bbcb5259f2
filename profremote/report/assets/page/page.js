/** Puts the page together, and shows the chosen view. */

/** @import { App, View } from "../ui/app.js" */
import { countedCalls } from "../analysis/code.js";
import { conclusionBanner } from "../ui/conclusions.js";
import { nothingToShow } from "../ui/empty.js";
import { filterBar } from "../ui/filters.js";
import { mayTakeFocus } from "../ui/place.js";
import { verdictBanner } from "../ui/verdict.js";
import { CallTreeView } from "../views/call_tree.js";
import { callersView } from "../views/callers.js";
import { changesView } from "../views/changes.js";
import { FlameView } from "../views/flame/flame.js";
import { functionsView } from "../views/functions.js";
import { queriesView } from "../views/queries.js";
import { recordingView } from "../views/recording.js";
import { sourceView } from "../views/source.js";
import { timeStrip, timelineView } from "../views/time/timeline.js";
import { button } from "../widgets/controls.js";
import { fill, fillPage, focusView, h } from "../widgets/dom.js";
import { hideTooltip } from "../widgets/popups.js";
import { pageHeader } from "./header.js";
import { listenForKeys } from "./keys.js";
import { SearchBox } from "./search.js";

/** @typedef {{id: string, caption: string, create: (app: App) => View, view?: View}} Tab */

/** @param {App} app @returns {Tab[]} */
function tabsFor({ profile }) {
  const { diff, labels, statements } = profile.header;
  const hasStatements =
    labels.some(({ query }) => query) ||
    Object.values(statements).some((parts) => parts?.some((part) => part.active_ns));
  /** @type {(Tab | false | null | undefined)[]} */
  const tabs = [
    { id: "flame", caption: "Flame graph", create: (app) => new FlameView(app) },
    diff && {
      id: "changes",
      caption: "Changes",
      create: (app) => changesView(app, diff.comparison),
    },
    !diff && hasStatements && { id: "queries", caption: "Queries", create: queriesView },
    { id: "functions", caption: "Functions", create: functionsView },
    { id: "callers", caption: "Callers", create: callersView },
    { id: "tree", caption: "Call tree", create: (app) => new CallTreeView(app) },
    { id: "source", caption: "Source", create: sourceView },
    !diff && profile.span && { id: "timeline", caption: "Timeline", create: timelineView },
    { id: "recording", caption: "Recording", create: recordingView },
  ];
  return tabs.flatMap((tab) => tab || []);
}

/** @param {App} app */
export function showPage(app) {
  const tabs = tabsFor(app);
  const shownTab = () => tabs.find(({ id }) => id === app.state.view) ?? tabs[0];
  const shownView = () => (shownTab().view ??= shownTab().create(app));
  const search = new SearchBox(app, shownView);
  const tabList = h("div", { class: "tabs", role: "tablist" });
  const main = h("main", { role: "tabpanel" });
  const [header, banner, filters] = [pageHeader(app), verdictBanner(app), filterBar(app)];
  const navigation = h("nav", {}, tabList, search.element);
  const strip = timeStrip(app);
  const hasTimeline = tabs.some(({ id }) => id === "timeline");
  const answer = conclusionBanner(app);
  fillPage(
    header.element,
    answer.element,
    banner.element,
    navigation,
    filters.element,
    strip.element,
    main,
  );

  /** @param {Tab} tab */
  const tabButton = (tab) => {
    const attributes = { class: "", role: "tab", "aria-selected": tab === shownTab() };
    return button(tab.caption, () => app.update({ view: tab.id }), attributes);
  };

  app.onChange = () => {
    const theme = app.isDark ? "dark" : "light";
    const { dataset } = document.documentElement;
    if (dataset.theme !== theme) dataset.theme = theme;
    hideTooltip();
    fill(tabList, tabs.map(tabButton));
    const standsAlone = ["timeline", "recording"].includes(shownTab().id);
    strip.element.hidden = standsAlone || !hasTimeline;
    for (const part of [header, answer, banner, search, filters, strip]) part.render();
    // A run too short to be sampled can still have its calls counted.
    const hasCalls =
      ["functions", "callers"].includes(shownTab().id) && countedCalls(app.analysis).length > 0;
    if (app.analysis.isEmpty && !standsAlone && !hasCalls) {
      fill(main, nothingToShow(app));
      return;
    }
    const view = shownView();
    const isNew = !view.element.isConnected;
    if (isNew) fill(main, view.element);
    view.render();
    if (isNew) view.enter?.();
    const active = document.activeElement;
    const isFree = active === document.body || (isNew && tabList.contains(active));
    if (isFree && mayTakeFocus()) focusView();
  };
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", app.onChange);
  listenForKeys(
    app,
    tabs.map(({ id }) => id),
    search,
    () => shownView().chosen?.(),
  );
  app.onChange();
}
