// The tiles of the results, and moving among them by keyboard.

import { byId, element, icon } from "./dom.js";
import { update } from "./state.js";
import { clock } from "./wording.js";

const grid = byId("grid");
const tiles = () => [...grid.children];

/** A tile that stays among the results is moved and not redrawn, so that nothing blinks. */
export function showTiles(results, layout = "rows") {
  const old = new Map(tiles().map((tile) => [tile.identity, tile]));
  const fresh = results.map((result) => old.get(identify(result)) ?? makeTile(result));
  const hadFocus = grid.contains(document.activeElement);
  grid.className = layout;
  grid.replaceChildren(...fresh);
  for (const tile of old.values()) {
    // Thumbnails that are still on their way would hold up the new ones.
    if (!tile.isConnected) tile.querySelector("img")?.removeAttribute("src");
  }
  if (fresh.length) makeTabStop(fresh[0]);
  if (hadFocus) focusTile(0);
}

export function addTiles(results) {
  grid.append(...results.map(makeTile));
}

export function focusTile(position) {
  grid.children[position]?.focus();
}

const identify = ({ id, thumbnail, text, texts, time }) =>
  JSON.stringify([id, thumbnail, text ?? (thumbnail ? null : texts), time]);

function makeTile(result) {
  const { id, thumbnail, metadata, time } = result;
  const words = result.text ?? (thumbnail ? null : (result.texts?.[0] ?? id));
  const moment = time == null ? "" : clock(time);
  const tile = element(
    "button",
    { className: words ? "tile card" : "tile", tabIndex: -1, identity: identify(result) },
    thumbnail && makeThumbnail(thumbnail),
    words && element("span", { className: "words", dir: "auto" }, words),
    result.video && element("span", { className: "moment" }, icon("play"), moment),
  );
  tile.onclick = () => update({ item: id }, "item");
  tile.dataset.id = id;
  if (!words) tile.ariaLabel = moment ? `${id} at ${moment}` : id;
  // Known before the picture comes, so that rows never jump.
  const shape = (!words && metadata.width / metadata.height) || 1.4;
  tile.style.setProperty("--shape", Math.min(Math.max(shape, 0.6), 2.2));
  return tile;
}

function makeThumbnail(src) {
  // The next search must not wait for a connection behind forty pictures.
  const picture = element("img", { alt: "", fetchPriority: "low", draggable: false, src });
  picture.onload = () => picture.classList.add("loaded");
  picture.onerror = () => picture.replaceWith(icon("picture"));
  return picture;
}

/** The whole grid is one stop of the Tab key. */
function makeTabStop(tile) {
  for (const other of grid.querySelectorAll("[tabindex='0']")) other.tabIndex = -1;
  tile.tabIndex = 0;
}

/** In the next row up or down, the tile that is nearest sideways. */
function across(tile, sibling) {
  const middle = (each) => each.offsetLeft + each.offsetWidth / 2;
  const distance = (each) => Math.abs(middle(each) - middle(tile));
  let best = tile;
  while (best?.offsetTop === tile.offsetTop) best = best[sibling];
  for (let other = best; other && other.offsetTop === best.offsetTop; other = other[sibling]) {
    if (distance(other) < distance(best)) best = other;
  }
  return best;
}

const MOVES = {
  ArrowLeft: (tile) => tile.previousElementSibling,
  ArrowRight: (tile) => tile.nextElementSibling,
  ArrowUp: (tile) => across(tile, "previousElementSibling") ?? byId("words"),
  ArrowDown: (tile) => across(tile, "nextElementSibling"),
  Home: () => grid.firstElementChild,
  End: () => grid.lastElementChild,
};

grid.addEventListener("focusin", (event) => makeTabStop(event.target));
grid.onkeydown = (event) => {
  if (!(event.key in MOVES) || event.altKey || event.metaKey) return;
  event.preventDefault();
  MOVES[event.key](event.target)?.focus();
};
