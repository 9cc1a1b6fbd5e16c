// The server's key: asked for when a request is refused, and kept until the tab closes.

import { byId } from "./dom.js";

// Several servers may share an origin, each under its own prefix.
const SLOT = `crosslens key ${location.pathname}`;
const prompt = byId("key-prompt");
let key = sessionStorage.getItem(SLOT);
let asking = null;

export function authorization() {
  // A header holds bytes, and the server reads them as UTF-8.
  const bytes = key && String.fromCharCode(...new TextEncoder().encode(key));
  return key ? { Authorization: `Bearer ${bytes}` } : {};
}

/** Resolves once a key has been typed. Requests that are refused together share one prompt. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    const note = key ? "The server refused that key." : "It is kept until you close this tab.";
    Object.assign(byId("key-note"), { textContent: note, className: key ? "warning" : "" });
    prompt.showModal();
    prompt.onsubmit = () => {
      key = byId("key").value.trim();
      sessionStorage.setItem(SLOT, key);
      byId("key").value = "";
      byId("forget").hidden = false;
      asking = null;
      resolve();
    };
  });
  return asking;
}

// Nothing works without the key, so Escape leaves the prompt where it is.
prompt.onclose = () => asking && prompt.showModal();

byId("forget").hidden = !key;
byId("forget").onclick = () => {
  sessionStorage.removeItem(SLOT);
  location.replace(location.pathname);
};
