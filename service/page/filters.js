// The filter panel, with an editor for each of the collection's fields, and the chips of those set.

import { byId, chip, element } from "./dom.js";
import { about, state, update, watch } from "./state.js";
import { describeCondition, readable } from "./wording.js";

const DATE = /^\d{4}-\d\d-\d\d(T|$)/;
// Up to this many numbers, such as ratings, are ticked and not given as a range.
const FEW = 10;

const conditions = () => new Map(Object.entries(state.filter ?? {}));

function setCondition(field, condition) {
  const all = conditions().set(field, condition);
  if (!condition) all.delete(field);
  update({ filter: all.size ? Object.fromEntries(all) : null }, "filtering");
}

function editor(field, { types, values, minimum, maximum }, condition) {
  const set = (changed) => setCondition(field, changed);
  if (DATE.test(minimum) && DATE.test(maximum)) return range("date", [], condition, set);
  if (types.join() === "number" && !(values?.length <= FEW)) {
    return range("number", [minimum, maximum], condition, set);
  }
  return values ? choices(values, condition, set) : contains(condition, set);
}

function choices(values, condition, set) {
  const ticked = [condition?.in ?? condition].flat();
  const onchange = () => {
    const chosen = values.filter((_, index) => boxes[index].checked);
    set(chosen.length ? { in: chosen } : null);
  };
  const boxes = values.map((value) =>
    element("input", { type: "checkbox", checked: ticked.includes(value), onchange }),
  );
  const label = (box, index) =>
    element("label", { className: "choice" }, box, element("span", {}, readable(values[index])));
  return element("div", { className: "choices" }, ...boxes.map(label));
}

function range(type, limits, condition, set) {
  const onchange = () => {
    const read = (input) => (type === "number" ? input.valueAsNumber : input.value);
    const given = inputs.filter((input) => input.value).map((input) => [input.name, read(input)]);
    set(given.length ? Object.fromEntries(given) : null);
  };
  const inputs = ["gte", "lte"].map((name, end) => {
    const [value, placeholder] = [condition?.[name] ?? "", limits[end] ?? ""];
    return element("input", { type, name, value, placeholder, step: "any", onchange });
  });
  const label = (input, end) => element("label", {}, end ? "Up to" : "From", input);
  return element("div", { className: "inputs" }, ...inputs.map(label));
}

function contains(condition, set) {
  const input = element("input", { type: "text", value: condition?.contains ?? "" });
  input.onchange = () => set(input.value ? { contains: input.value } : null);
  return element("div", { className: "inputs" }, element("label", {}, "Contains", input));
}

/** Drawn as the panel opens, and left alone while it is in use. */
function drawPanel() {
  const set = conditions();
  const sections = Object.entries(about?.fields ?? {}).map(([field, summary]) =>
    element(
      "details",
      { open: set.has(field) },
      element("summary", {}, field),
      editor(field, summary, set.get(field)),
    ),
  );
  byId("fields").replaceChildren(...sections);
  byId("collapse").checked = state.collapse;
}

function drawChips() {
  function labelled(label, remove) {
    const onclick = () => {
      byId("open-filters").focus(); // The chip is about to go, and would take the focus with it.
      remove();
    };
    return chip(label, onclick, element("span", {}, label));
  }
  const chips = [...conditions()].map(([field, condition]) =>
    labelled(describeCondition(field, condition), () => setCondition(field, null)),
  );
  if (state.collapse) chips.push(labelled("no near-duplicates", () => update({ collapse: false })));
  byId("conditions").replaceChildren(...chips);
  byId("open-filters").hidden = !about.items;
}

byId("filters").onbeforetoggle = (event) => event.newState === "open" && drawPanel();
byId("collapse").onchange = (event) => update({ collapse: event.target.checked }, "filtering");
watch(["filter", "collapse"], (isReturn) => {
  drawChips();
  if (isReturn) drawPanel();
});
