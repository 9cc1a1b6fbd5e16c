// What the page says: a line in the bar, and a notice where results would be.

import { byId, element, icon } from "./dom.js";

// Refusals that the same request would meet again.
const HOPELESS = [403, 404, 413, 422];

export function showStatus(sentence, isWarning = false) {
  byId("status").className = isWarning ? "warning" : "";
  // Screen readers would say it again at each keystroke.
  if (byId("status").textContent !== sentence) byId("status").textContent = sentence;
}

export function showLoading(isLoading) {
  byId("results").ariaBusy = isLoading;
  byId("notice").inert = isLoading; // Its button belongs to the query before.
}

export const showBusy = () => showStatus("The server is busy. Trying again…", true);

export function showNotice(symbol, title, sentence, action) {
  byId("notice").replaceChildren(
    icon(symbol),
    element("h2", {}, title),
    element("p", {}, sentence),
  );
  if (action) byId("notice").append(element("button", { className: "primary", ...action }));
}

export function showFailure(title, error, retry) {
  showStatus("");
  showLoading(false);
  const action = !HOPELESS.includes(error.status) && { textContent: "Try again", onclick: retry };
  showNotice("alert", title, error.message, action);
}

export const clearNotice = () => byId("notice").replaceChildren();
