// Builds the page. Text only ever becomes text nodes, so no name is read as markup.

/** @typedef {Node | string | false} Content */

/**
 * @template {Element} E
 * @param {E} parent
 * @param {Content[]} children
 */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
  return parent;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  return fill(made, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Content[]} children
 */
function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return fill(made, children);
}

/**
 * @param {string} className
 * @param {() => void} onclick
 * @param {Content[]} children
 */
function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * What a view shows when it has nothing to show.
 * @param {string} title
 * @param {string} advice
 */
function emptyView(title, advice) {
  return element("div", "empty", element("strong", "", title), advice);
}

/** @param {Content[]} parts The line under the view. */
function showStatus(...parts) {
  fill(
    byId("status"),
    parts.filter(Boolean).map((part) => element("span", "", part)),
  );
}
