// A picture or a clip as the query: dropped, pasted or chosen.

import { byId } from "./dom.js";
import { NO_EXAMPLE, state, update } from "./state.js";

// A query goes up again with each word and each page, so a large photo is first cut down to about
// what the server would reduce it to.
const LARGE_BYTES = 500_000;
const SHORT_SIDE = 512;

const zone = byId("drop-zone");
let filesTaken = 0;

async function take(file) {
  const number = ++filesTaken;
  const isVideo = file.type.startsWith("video/") || /\.(mkv|mov)$/i.test(file.name);
  const content = isVideo ? { kind: "video", blob: file } : await readPicture(file);
  if (number !== filesTaken) return;
  const target = isVideo ? "video" : state.target;
  update({ ...NO_EXAMPLE, file: { ...content, name: file.name, number }, target, item: null });
}

/** What the browser cannot decode, such as HEIC or TIFF, is left to the server. */
async function readPicture(file) {
  const pixels = await createImageBitmap(file).catch(() => null);
  if (!pixels) return { kind: "image", blob: file };
  // The server picks the best frame of an animation, and a canvas would keep only the first.
  const isLarge = file.size > LARGE_BYTES && file.type !== "image/gif";
  const blob = isLarge ? await shrunk(pixels) : file;
  pixels.close();
  return { kind: "image", blob, preview: URL.createObjectURL(blob) };
}

function shrunk(pixels) {
  const scale = Math.min(SHORT_SIDE / Math.min(pixels.width, pixels.height), 1);
  const [width, height] = [pixels.width, pixels.height].map((side) => Math.round(side * scale));
  const canvas = new OffscreenCanvas(width, height);
  const pen = canvas.getContext("2d");
  Object.assign(pen, { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, width, height);
  pen.drawImage(pixels, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 });
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target: chooser }) => {
  if (chooser.files.length) take(chooser.files[0]);
  chooser.value = ""; // Or choosing the same file again would do nothing.
};

addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Office programs add a picture of the text that was copied.
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  take(files[0]);
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  zone.hidden = false;
});
addEventListener("dragleave", (event) => {
  if (!event.relatedTarget) zone.hidden = true;
});
addEventListener("drop", (event) => {
  zone.hidden = true;
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
