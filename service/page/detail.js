// One result, large: its picture or video, captions, metadata and nearest captions.

import { NewestOnly, getItem, search } from "./api.js";
import { byId, element } from "./dom.js";
import { hasMore, isSettled, loadMore, results } from "./feed.js";
import { focusTile } from "./grid.js";
import { clearMedia, showMedia } from "./media.js";
import { NO_EXAMPLE, about, revert, state, update, watch } from "./state.js";
import { clock, readable } from "./wording.js";

const NEAREST = 5;
const SWIPE_PIXELS = 60;

const [dialog, stage] = [byId("detail"), byId("stage")];
const requests = new NewestOnly();
/** The id on show, and its result if the list had it then. */
let shown = null;

const positionOf = (id) => results().findIndex((result) => result.id === id);

function draw() {
  if (!state.item) return close();
  const result = results()[positionOf(state.item)];
  if (!result && !isSettled()) return; // Its score and its moment may be on their way.
  if (state.item !== shown?.id || (result && result !== shown.result)) open(state.item, result);
  const position = positionOf(state.item);
  byId("previous").hidden = position < 1;
  byId("next").hidden = position < 0 || (position === results().length - 1 && !hasMore());
  if (position >= 0 && position > results().length - 5) loadMore();
}

/** The result is drawn at once; the item follows, with its captions and links that are fresh. */
function open(id, result) {
  shown = { id, result };
  const { collection } = state;
  clearMedia();
  byId("nearest").replaceChildren();
  byId("about").scrollTop = dialog.scrollTop = 0;
  drawItem(result ?? { id, metadata: {} });
  if (!dialog.open) dialog.showModal();
  requests.run(async (overtaken) => {
    try {
      const item = await findItem(collection, result?.item ?? id, overtaken);
      const frame = result?.time != null && { thumbnail: result.thumbnail };
      drawItem({ ...result, ...item, ...frame });
      if (about.texts) drawNearest(await nearestTexts(collection, item, overtaken));
    } catch (error) {
      overtaken.throwIfAborted();
      byId("standing").replaceChildren(element("span", { className: "warning" }, error.message));
    }
  });
}

/** A link may name a caption, ID#N, that the first page of results does not have. */
function findItem(collection, id, overtaken) {
  return getItem(collection, id, { overtaken }).catch((error) => {
    if (error.status !== 404 || !/#\d+$/.test(id)) throw error;
    return getItem(collection, id.replace(/#\d+$/, ""), { overtaken });
  });
}

function close() {
  if (!shown) return;
  const position = positionOf(shown.id);
  shown = null;
  requests.run(() => {});
  clearMedia();
  dialog.close();
  focusTile(position);
}

function drawItem(item) {
  const id = item.item ?? item.id;
  const target = item.video ? "video" : item.thumbnail || item.item ? "image" : state.target;
  const standing = [
    item.score != null && `Result ${positionOf(shown.id) + 1}, score ${item.score.toFixed(3)}`,
    item.time != null && `best at ${clock(item.time)}`,
  ];
  const nameStart = item.thumbnail ? id.lastIndexOf("/") + 1 : 0;
  byId("title").replaceChildren(element("small", {}, id.slice(0, nameStart)), id.slice(nameStart));
  byId("standing").textContent = standing.filter(Boolean).join(", ");
  byId("more").onclick = () => update({ ...NO_EXAMPLE, like: id, text: "", target, item: null });
  Object.assign(byId("original"), { hidden: !item.original, href: item.original ?? "" });
  // Without a picture, the first text takes its place.
  const captions = item.texts?.slice(item.thumbnail ? 0 : 1) ?? [];
  byId("captions").replaceChildren(...captions.map((text) => element("li", { dir: "auto" }, text)));
  byId("metadata").replaceChildren(
    ...Object.entries(item.metadata).flatMap(([field, value]) => [
      element("dt", {}, field),
      element("dd", {}, readable(value)),
    ]),
  );
  showMedia(item);
}

async function nearestTexts(collection, item, overtaken) {
  // Its own captions are listed already, and many collections repeat theirs.
  const query = { like: item.id, target: "text", k: item.texts.length + 4 * NEAREST };
  const texts = (await search(collection, query, { overtaken })).results.map(({ text }) => text);
  return [...new Set(texts)].filter((text) => !item.texts.includes(text)).slice(0, NEAREST);
}

function drawNearest(texts) {
  const entry = (text) => {
    const onclick = () => update({ ...NO_EXAMPLE, text, target: null, item: null });
    const properties = { title: "Search for these words", dir: "auto", onclick };
    return element("li", {}, element("button", properties, text));
  };
  byId("nearest").replaceChildren(...texts.map(entry));
}

function step(by) {
  const position = positionOf(state.item);
  const neighbour = position >= 0 && results()[position + by];
  if (neighbour) update({ item: neighbour.id }, "item");
}

byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("close-detail").onclick = () => dialog.close();
dialog.onclose = () => state.item && !dialog.open && revert("item", { item: null });
addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && dialog.open && !event.altKey && !event.target.matches("video")) step(by);
});
stage.onpointerdown = (down) => {
  stage.onpointerup = (up) => {
    const moved = down.clientX - up.clientX;
    const isSwipe = up.pointerType === "touch" && !up.target.matches("video");
    if (isSwipe && Math.abs(moved) > SWIPE_PIXELS) step(Math.sign(moved));
  };
};

watch(["item"], draw);
addEventListener("resultschange", draw);
