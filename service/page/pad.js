// The drawing pad. A sketch is a list of strokes, each [xs, ys], as the server takes it.

import { byId, isTyping } from "./dom.js";
import { NO_EXAMPLE, state, update, watch } from "./state.js";

// Finer steps would lengthen the URL, and the model would not see them.
const SHORTEST_STEP = 8;

const [pad, paper] = [byId("pad"), byId("paper")];
const side = paper.viewBox.baseVal.width;
/** The stroke under the pen, and which pointer draws it. */
let wet = null;
/** Undo brings back a drawing that was cleared or removed. */
let lastDrawing = null;

/** An SVG path. Each stroke repeats its first point, so that a lone dot shows. */
export function outline(strokes) {
  const points = ([xs, ys]) => xs.map((x, index) => `${x} ${ys[index]}`);
  return strokes
    .map(points)
    .map((each) => `M${each[0]} ${each.join(" ")}`)
    .join("");
}

function setOpen(isOpen) {
  pad.hidden = !isOpen;
  byId("draw").ariaExpanded = isOpen;
}

function setStrokes(strokes) {
  update({ ...NO_EXAMPLE, sketch: strokes.length ? strokes : null }, "drawing");
}

function undo() {
  const strokes = state.sketch?.slice(0, -1) ?? lastDrawing;
  lastDrawing = null;
  if (strokes) setStrokes(strokes);
}

function extend(event, shortestStep) {
  const box = paper.getBoundingClientRect();
  const onPaper = (share) => Math.round(side * Math.min(Math.max(share, 0), 1));
  const x = onPaper((event.clientX - box.left) / box.width);
  const y = onPaper((event.clientY - box.top) / box.height);
  const [xs, ys] = wet.stroke;
  if (Math.hypot(x - xs.at(-1), y - ys.at(-1)) < shortestStep) return;
  xs.push(x);
  ys.push(y);
  byId("wet-ink").setAttribute("d", outline([wet.stroke]));
}

function lift() {
  wet = null;
  byId("wet-ink").removeAttribute("d");
}

paper.onpointerdown = (event) => {
  // A hand that rests on the screen yields to the pen, and never interrupts it.
  if (event.button !== 0 || (wet && event.pointerType !== "pen")) return;
  paper.setPointerCapture(event.pointerId);
  wet = { pointer: event.pointerId, stroke: [[], []] };
  extend(event, 0);
};
paper.onpointermove = (event) => {
  if (event.pointerId !== wet?.pointer) return;
  // Browsers give the points between two frames only to secure pages.
  for (const each of event.getCoalescedEvents?.() ?? [event]) extend(each, SHORTEST_STEP);
};
paper.onpointerup = (event) => {
  if (event.pointerId !== wet?.pointer) return;
  extend(event, 1);
  setStrokes([...(state.sketch ?? []), wet.stroke]);
  lift();
};
paper.onpointercancel = (event) => event.pointerId === wet?.pointer && lift();

byId("draw").onclick = () => setOpen(pad.hidden);
byId("undo").onclick = undo;
byId("clear").onclick = () => setStrokes([]);
byId("close-pad").onclick = () => {
  setOpen(false);
  byId("draw").focus();
};
addEventListener("keydown", (event) => {
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey);
  if (isUndo && !pad.hidden && !state.item && !isTyping(event)) {
    event.preventDefault();
    undo();
  }
});

watch(["sketch", "like", "file"], () => {
  if (state.sketch) byId("ink").setAttribute("d", outline(state.sketch));
  else byId("ink").removeAttribute("d");
  lastDrawing = state.sketch ?? lastDrawing;
  byId("undo").disabled = !lastDrawing;
  byId("clear").disabled = !state.sketch;
  if (state.like || state.file) setOpen(false);
});
setOpen(Boolean(state.sketch));
