// What the page says: a line in the bar, and a notice where results would be.

import { byId, element, icon } from "./dom.js";

export function showStatus(sentence, isWarning = false) {
  byId("status").className = isWarning ? "warning" : "";
  // Screen readers would say it again at each keystroke.
  if (byId("status").textContent !== sentence) byId("status").textContent = sentence;
}

export function showLoading(isLoading) {
  byId("results").ariaBusy = isLoading;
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
  showNotice("alert", title, error.message, { textContent: "Try again", onclick: retry });
}

export const clearNotice = () => byId("notice").replaceChildren();
