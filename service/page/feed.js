// Keeps the results in step with the query, and adds pages as the end comes into view.

import { NewestOnly, listItems, search } from "./api.js";
import { byId } from "./dom.js";
import { addTiles, showTiles } from "./grid.js";
import {
  clearNotice,
  showBusy,
  showFailure,
  showLoading,
  showNotice,
  showStatus,
} from "./notices.js";
import {
  about,
  counts,
  hasExample,
  hasQuery,
  state,
  target,
  targets,
  update,
  watch,
} from "./state.js";
import { counted } from "./wording.js";

const PAGE = 40;
const NOUNS = { image: "picture", video: "video", text: "text" };
// Back returns to the same place in a list, unless its links may have expired.
const KEPT_LISTS = 30;
const KEPT_MS = 30 * 60_000;

const requests = new NewestOnly();
const kept = new Map();
/** On screen: `key`, `fetchPage`, `results`, `cursor`, the first page's `answer`, and `scroll`. */
let list = null;
let isIdle = false;

export const results = () => list?.results ?? [];
export const hasMore = () => Boolean(list?.cursor);
export const isSettled = () => isIdle;

export function loadMore() {
  if (!isIdle || !hasMore()) return;
  load(async (options) => {
    const page = await list.fetchPage(list.cursor, options);
    list.results.push(...page.results);
    list.cursor = page.next_cursor;
    addTiles(page.results);
    describeList();
  }, "No more results could be loaded");
}

/** Stops loading, for a collection that is being left. */
export function abandon() {
  isIdle = false;
  showLoading(true);
  requests.run(() => {});
}

function currentQuery() {
  const text = state.text.trim();
  return {
    text,
    like: state.like,
    sketch: state.sketch,
    ...(state.file && { [state.file.kind]: state.file.blob }),
    text_weight: text && hasExample() && state.weight,
    target: target(),
    filter: state.filter,
    collapse: state.collapse,
  };
}

function refresh(isReturn) {
  const { collection, filter } = state;
  const query = hasQuery() && currentQuery();
  const key = JSON.stringify([collection, filter, query, state.file?.number]);
  if (key === list?.key && isIdle) return;
  const before = kept.get(key);
  if (isReturn && Date.now() - before?.time < KEPT_MS) return load(() => show(before));

  async function fetchPage(cursor, options) {
    if (query) return search(collection, { ...query, k: PAGE, cursor }, options);
    const page = await listItems(collection, { filter, limit: PAGE, cursor }, options);
    return { ...page, results: page.items };
  }
  const layout = (query ? query.target : targets()[0]) === "text" ? "texts" : "rows";
  load(async (options) => {
    try {
      const answer = await fetchPage(null, options);
      const { results, next_cursor: cursor } = answer;
      show({ key, fetchPage, layout, answer, results, cursor, scroll: 0, time: Date.now() });
    } catch (error) {
      options.overtaken.throwIfAborted();
      list = null;
      showTiles([]);
      throw error;
    }
  }, "The search failed");
}

/** After a failure the feed stays stopped, or a visible end would ask again and again. */
function load(job, failure) {
  isIdle = false;
  showLoading(true);
  requests.run(async (overtaken) => {
    try {
      await job({ overtaken, onBusy: showBusy });
      overtaken.throwIfAborted();
      isIdle = true;
      showLoading(false);
      dispatchEvent(new Event("resultschange"));
      // Observing afresh reports an end that is still in view.
      nearEnd.disconnect();
      nearEnd.observe(byId("end"));
    } catch (error) {
      overtaken.throwIfAborted();
      // A cursor from before a change of model is of no more use.
      if (error.status === 410 && hasMore()) refresh(false);
      else showFailure(failure, error, () => load(job, failure));
    }
  });
}

function show(next) {
  if (list) list.scroll = scrollY;
  list = next;
  kept.delete(list.key);
  kept.set(list.key, list);
  if (kept.size > KEPT_LISTS) kept.delete(kept.keys().next().value);
  showTiles(list.results, list.layout);
  describeList();
  scrollTo(0, list.scroll);
}

function describeList() {
  clearNotice();
  if (!list.results.length) {
    showStatus("");
    explainEmptiness();
  } else if (!hasQuery()) {
    const held = targets().map((kind) => counted(counts()[kind], NOUNS[kind]));
    const passing = `${counted(list.results.length, "item")}${hasMore() ? " so far" : ""}`;
    showStatus(state.filter ? passing : held.join(" · "));
  } else {
    const warnings = [
      list.answer.weak_match && "Nothing matches well. These are the nearest.",
      list.answer.truncated && "Only the start of the text was read.",
    ].filter(Boolean);
    showStatus(warnings.join(" ") || "Best matches first", warnings.length > 0);
  }
}

function explainEmptiness() {
  if (state.filter) {
    const action = { textContent: "Clear the filters", onclick: () => update({ filter: null }) };
    showNotice("filter", "Nothing passes these filters", "Loosen one, or clear them all.", action);
  } else if (about.items) {
    showNotice("search", "Nothing found", `There are no other ${NOUNS[target()]}s to compare.`);
  } else {
    showNotice(
      "picture",
      "This collection is empty",
      "Fill it with “crosslens index”, then reload.",
    );
  }
}

const nearEnd = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && loadMore(), {
  rootMargin: "50%",
});

watch(["text", "like", "sketch", "file", "weight", "target", "filter", "collapse"], refresh);
