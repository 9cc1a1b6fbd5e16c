// The search box, the example beside the words, and the choice of what to look for.

import { readAddress } from "./address.js";
import { NewestOnly, getItem } from "./api.js";
import { byId, chip, element, icon, isTyping, svg } from "./dom.js";
import { focusTile } from "./grid.js";
import { outline } from "./pad.js";
import {
  NO_EXAMPLE,
  endGesture,
  hasExample,
  hasQuery,
  state,
  target,
  targets,
  update,
  watch,
} from "./state.js";

// Just longer than the gap between a quick typist's keys, so that half-words do not flash by.
const TYPING_PAUSE_MS = 120;

const words = byId("words");
const hasKeyboard = matchMedia("(pointer: fine)").matches;
const requests = new NewestOnly();
const invitation = words.placeholder;
let typing = null;

function takeWords() {
  clearTimeout(typing);
  typing = null;
  update({ text: words.value }, "typing");
}

function removeExample() {
  update(NO_EXAMPLE);
  if (hasKeyboard) words.focus();
}

function drawExample() {
  const { collection, like, sketch, file } = state;
  const [kind, name] = sketch ? ["Drawing", "the drawing"] : ["Example", file?.name ?? like];
  let face = icon(file?.kind === "video" ? "play" : "picture");
  if (sketch) face = svg("svg", { viewBox: "0 0 1000 1000" }, svg("path", { d: outline(sketch) }));
  if (file?.preview) face = element("img", { src: file.preview, alt: "" });
  byId("example").replaceChildren(hasExample() ? chip(name, removeExample, face) : "");
  byId("example-kind").textContent = kind;
  words.placeholder = hasExample() ? "Add words" : invitation;
  if (!like) return;
  requests.run(async (overtaken) => {
    // If this fails, the search does too, and says why.
    const item = await getItem(collection, like, { overtaken }).catch(() => null);
    const src = item?.thumbnail;
    if (item) face.replaceWith(src ? element("img", { src, alt: "" }) : icon("text"));
  });
}

function drawTools() {
  byId("targets").hidden = !hasQuery() || targets().length < 2;
  for (const button of byId("targets").children) {
    button.hidden = !targets().includes(button.value);
    button.ariaPressed = button.value === target();
  }
  byId("balance").hidden = !(hasExample() && state.text.trim());
  byId("weight").value = state.weight ?? 0.5;
}

watch(["like", "sketch", "file"], drawExample);
watch(["text", "like", "sketch", "file", "target", "weight"], drawTools);
watch(["text"], () => {
  if (!typing && words.value !== state.text) words.value = state.text;
});

words.value = state.text;
words.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(takeWords, TYPING_PAUSE_MS);
};
words.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Backspace" && !words.value && !event.repeat) update(NO_EXAMPLE);
  if (event.key === "ArrowDown") {
    event.preventDefault();
    focusTile(0);
  }
};
byId("search").onsubmit = (event) => {
  event.preventDefault();
  takeWords();
  endGesture();
  if (!hasKeyboard) words.blur(); // Puts a phone's keyboard away.
};
byId("targets").onclick = (event) => event.target.value && update({ target: event.target.value });
byId("weight").oninput = (event) => update({ weight: event.target.valueAsNumber }, "weighing");
byId("home").onclick = (event) => {
  event.preventDefault();
  update({ ...readAddress(""), collection: state.collection });
};
addEventListener("keydown", (event) => {
  if (event.key !== "/" || isTyping(event)) return;
  event.preventDefault();
  words.focus();
  words.select();
});
if (hasKeyboard) words.focus();
