// The page's one state, kept in step with the browser's history. Each part draws itself from it.

import { readAddress, writeAddress } from "./address.js";

export const NO_EXAMPLE = { like: null, sketch: null, file: null };

export let state = readAddress(location.hash);
/** The server's description of the collection, once it has come. */
export let about = null;

const watchers = [];
// What an address cannot hold, a dropped file above all, comes back from here.
const visited = new Map();
let lastGesture = null;

/** Calls `draw` whenever one of these fields, or the collection's description, changes. */
export function watch(fields, draw) {
  watchers.push({ fields, draw });
}

/** Changes in a row with the same `gesture`, such as typing, make one step of the history. */
export function update(changes, gesture = null) {
  if (Object.entries(changes).every(([field, value]) => state[field] === value)) return;
  const continues = gesture !== null && gesture === lastGesture;
  lastGesture = gesture;
  const next = { ...state, ...changes };
  record(next, continues);
  become(next, false);
}

/** Makes the next change a step of its own. */
export function endGesture() {
  lastGesture = null;
}

/** Takes back the step that `gesture` made, or where there is none, applies `changes`. */
export function revert(gesture, changes) {
  if (gesture === lastGesture) history.back();
  else update(changes);
}

export function setAbout(description) {
  about = description;
  record((state = { ...state, collection: about.name }), true);
  for (const { draw } of watchers) draw(false);
}

export const hasExample = () => Boolean(state.like || state.sketch || state.file);
export const hasQuery = () => hasExample() || state.text.trim() !== "";

export function counts() {
  return { image: about.pictures, video: about.videos, text: about.texts };
}

/** The kinds of result that the collection has. */
export const targets = () => Object.keys(counts()).filter((kind) => counts()[kind]);

export function target() {
  return targets().includes(state.target) ? state.target : (targets()[0] ?? "image");
}

function record(next, replaces) {
  const visit = (replaces && history.state) || `${performance.timeOrigin} ${visited.size}`;
  visited.set(visit, next);
  history[replaces ? "replaceState" : "pushState"](visit, "", writeAddress(next));
}

function become(next, isReturn) {
  const before = state;
  state = next;
  if (state.collection !== about?.name) {
    about = null;
    dispatchEvent(new Event("collectionchange"));
    return;
  }
  for (const { fields, draw } of watchers) {
    if (fields.some((field) => before[field] !== next[field])) draw(isReturn);
  }
}

history.scrollRestoration = "manual";
addEventListener("popstate", (event) => {
  endGesture();
  become(visited.get(event.state) ?? readAddress(location.hash), true);
});
