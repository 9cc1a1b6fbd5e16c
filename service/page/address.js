// The query in the URL's fragment, which browsers send to no server or proxy.

/** A dropped `file` is too large for a URL, so it lasts only as long as the page. */
export function readAddress(fragment) {
  const given = new URLSearchParams(fragment.slice(1));
  const weight = Number(given.get("weight"));
  return {
    collection: given.get("collection") || null,
    text: given.get("text") ?? "",
    like: given.get("like"),
    sketch: readSketch(given.get("sketch") ?? ""),
    file: null,
    weight: weight > 0 && weight < 1 ? weight : null,
    target: given.get("target"),
    filter: readFilter(given.get("filter")),
    collapse: given.has("collapse"),
    item: given.get("item"),
  };
}

export function writeAddress(state) {
  const { collection, text, like, weight, target, collapse, item } = state;
  const filter = state.filter && JSON.stringify(state.filter);
  const sketch = state.sketch && writeSketch(state.sketch);
  const fields = { collection, text, like, weight, target, filter, collapse, item, sketch };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
}

/** Each stroke is its xs and then its ys, at two base-36 digits a number. */
function writeSketch(strokes) {
  const digits = (number) => number.toString(36).padStart(2, "0");
  return strokes.map((stroke) => stroke.flat().map(digits).join("")).join("-");
}

function readSketch(written) {
  const strokes = written
    .split("-")
    .filter((stroke) => /^([0-9a-z]{4})+$/.test(stroke))
    .map((stroke) => stroke.match(/../g).map((digits) => parseInt(digits, 36)))
    .map((numbers) => [numbers.slice(0, numbers.length / 2), numbers.slice(numbers.length / 2)]);
  return strokes.length ? strokes : null;
}

/** A link that was cut short loses its filter, and the page shows that none is set. */
function readFilter(written) {
  try {
    const filter = JSON.parse(written);
    return Object.getPrototypeOf(filter) === Object.prototype ? filter : null;
  } catch {
    return null;
  }
}
