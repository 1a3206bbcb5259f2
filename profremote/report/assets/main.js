import { decodePayload } from "./data/payload.js";
import { Profile } from "./data/profile.js";
import { showPage } from "./page/page.js";
import { App } from "./ui/app.js";
import { emptyState } from "./widgets/controls.js";
import { fillPage } from "./widgets/dom.js";

async function start() {
  const payload = await decodePayload(document.getElementById("payload")?.textContent ?? "");
  showPage(new App(new Profile(payload)));
}

start().catch((error) => {
  const advice =
    "The file may be damaged, or the browser older than Chrome 110, Firefox 115 or Safari 16.4. " +
    "profremote report --format html writes the page again.";
  fillPage(emptyState("This profile could not be opened", advice, String(error)));
  throw error;
});
