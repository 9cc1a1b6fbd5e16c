// Starts the page, and opens the collection that the state names.

import { NewestOnly, describe, listCollections } from "./api.js";
import "./bar.js";
import "./detail.js";
import { byId, element } from "./dom.js";
import { abandon } from "./feed.js";
import "./files.js";
import "./filters.js";
import { showTiles } from "./grid.js";
import { showBusy, showFailure } from "./notices.js";
import "./pad.js";
import { setAbout, state, update } from "./state.js";

const picker = byId("collection");
const requests = new NewestOnly();

function openCollection() {
  abandon();
  requests.run(async (overtaken) => {
    const options = { overtaken, onBusy: showBusy };
    try {
      const names = (await listCollections(options)).collections.map(({ name }) => name);
      picker.replaceChildren(...names.map((name) => element("option", { value: name }, name)));
      picker.value = state.collection ?? names[0];
      picker.hidden = names.length === 1 && picker.value !== "";
      setAbout(await describe(state.collection ?? names[0], options));
    } catch (error) {
      overtaken.throwIfAborted();
      showTiles([]);
      showFailure("The collection did not open", error, openCollection);
    }
  });
}

// Words, drawings and files mean the same everywhere; ids and fields do not.
picker.onchange = () =>
  update({ collection: picker.value, like: null, target: null, filter: null, item: null });

addEventListener("collectionchange", openCollection);
openCollection();
