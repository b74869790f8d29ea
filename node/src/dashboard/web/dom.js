// Builds elements, and brings a page up to date with them. A string only ever becomes a text node
// or an attribute's value, so nothing that a peer says can become markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

const SVG_TAGS = new Set(['svg', 'g', 'rect', 'line', 'title']);
const HANDLERS = /** @type {const} */ (['onclick', 'oninput', 'onsubmit']);

/**
 * @param {string} name A tag, and its classes after dots: `button.primary`.
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElement}
 */
export function h(name, attributes = {}, ...children) {
  const [tag = 'div', ...classes] = name.split('.');
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === 'function') Reflect.set(element, key, value);
    else if (value === true) element.setAttribute(key, '');
    else if (value !== false && value !== undefined) element.setAttribute(key, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return /** @type {HTMLElement} */ (element);
}

/**
 * Makes `shown` like `wanted`, keeping each element that is still there, and so its focus,
 * its selection and a click that has begun on it. Siblings that come and go need a `data-key`.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function patch(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const handler of HANDLERS) Reflect.set(shown, handler, Reflect.get(wanted, handler));

  const [before, after] = [keyed(shown), keyed(wanted)];
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  let next = shown.firstChild;
  for (const [key, child] of after) {
    const kept = before.get(key);
    if (kept) patch(kept, child);
    if (kept === next) next = next.nextSibling;
    else shown.insertBefore(kept ?? child, next);
  }
}

/**
 * @param {Element} parent
 * @returns {Map<string, ChildNode>}
 */
function keyed(parent) {
  const children = new Map();
  for (const child of parent.childNodes) {
    let key = `${child.nodeName} ${child instanceof Element ? child.getAttribute('data-key') : ''}`;
    while (children.has(key)) key += '+';
    children.set(key, child);
  }
  return children;
}
