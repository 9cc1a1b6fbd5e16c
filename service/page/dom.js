// Building elements. Users' text only ever becomes text nodes and properties, never markup.

export const byId = (id) => document.getElementById(id);

/** Children are nodes or strings; falsy ones are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function icon(name) {
  return svg("svg", { class: "icon", "aria-hidden": true }, svg("use", { href: `#icon-${name}` }));
}

/** A part of the query, which a click takes out of it. */
export function chip(name, remove, ...content) {
  const label = `Remove ${name}`;
  const properties = { type: "button", className: "chip", title: label, ariaLabel: label };
  return element("button", { ...properties, onclick: remove }, ...content, icon("close"));
}

export const isTyping = (event) => event.target.matches("input, select");
