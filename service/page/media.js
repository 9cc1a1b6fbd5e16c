// What stands on the detail view's stage: a picture, a playing video, or a text.

import { byId, element, icon } from "./dom.js";

const media = byId("media");
// There is only one, so that leafing through pictures calls off the previews of those passed.
const previewLoader = new Image();
let shownLink = null;

export function showMedia(item) {
  const link = item.video ?? item.thumbnail;
  if (link && link === shownLink) return;
  shownLink = link;
  const text = item.texts?.[0] ?? item.text;
  if (item.video) media.replaceChildren(player(item));
  else if (item.thumbnail) media.replaceChildren(picture(item));
  else media.replaceChildren(text ? element("blockquote", { dir: "auto" }, text) : icon("picture"));
}

export function clearMedia() {
  shownLink = null;
  previewLoader.removeAttribute("src");
  // Or a video would go on downloading after it has left the page.
  const video = media.querySelector("video");
  video?.removeAttribute("src");
  video?.load();
  media.replaceChildren();
}

/** The thumbnail, which the browser has, stands in until the preview has come. */
function picture({ thumbnail, preview }) {
  const shown = element("img", { src: thumbnail, alt: "", draggable: false });
  previewLoader.onload = () => (shown.src = preview);
  if (preview) previewLoader.src = preview;
  return shown;
}

function player({ video: link, time, thumbnail }) {
  const source = { src: `${link}#t=${time ?? 0}`, poster: thumbnail };
  const video = element("video", { ...source, controls: true, autoplay: true, playsInline: true });
  video.onerror = () =>
    video.replaceWith(picture({ thumbnail }), element("p", {}, "The video cannot be played here."));
  return video;
}
