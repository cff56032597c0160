// Brings a part of the page up to date in place. A node that stays keeps the keyboard's focus, a
// click that has begun on it, its selected text and its scroll position.

/** A pointer that has moved this far since it was pressed no longer means a click. */
const DRAG_PIXELS = 5;

/** @type {{ element: Element, x: number, y: number } | null} The button or link that is held down. */
let pressed = null;

// An update can move a button or a link from under the pointer that presses it. So the element
// captures the pointer, and gets the click unless the user drags away.
addEventListener("pointerdown", ({ target, button, pointerId, x, y }) => {
  const element = target instanceof Element && !button && target.closest("button:enabled, a");
  pressed = element ? { element, x, y } : null;
  pressed?.element.setPointerCapture(pointerId);
});
addEventListener("pointermove", ({ pointerId, x, y }) => {
  const isDrag = pressed && Math.hypot(x - pressed.x, y - pressed.y) > DRAG_PIXELS;
  if (isDrag) pressed?.element.releasePointerCapture(pointerId);
});
for (const name of ["pointerup", "pointercancel"]) {
  addEventListener(name, () => {
    pressed = null;
  });
}

/**
 * Makes the container's content equal to `children`, which are used up. An element continues the
 * old one with the same tag and `data-key`. Without a key, it continues the next one with the same
 * tag and class. Of its event handlers, only `onclick` is carried over.
 * @param {Element} container
 * @param {import("./dom.js").Child[]} children
 */
export function paint(container, ...children) {
  const fresh = document.createDocumentFragment();
  fresh.append(...children.filter((child) => child !== null && child !== false));
  updateChildren(container, fresh);
}

/**
 * Says whether the user is pressing something in the element, has selected text in it, or has the
 * keyboard's focus in it. A list should then neither drop its rows nor sort them anew.
 * @param {Element} element
 */
export function isInUse(element) {
  return element.matches(":active, :has(:focus-visible)") || hasSelection(element);
}

/** @param {Node} node */
function hasSelection(node) {
  const selection = getSelection();
  return !!selection && !selection.isCollapsed && node.contains(selection.anchorNode);
}

/** @param {Node} node */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.getAttribute("class")}`;
}

/** @param {Node} parent @param {Node} fresh */
function updateChildren(parent, fresh) {
  const unused = Map.groupBy([...parent.childNodes].reverse(), identity);
  const wanted = [...fresh.childNodes].map((child) => {
    const old = unused.get(identity(child))?.pop();
    if (old) update(old, child);
    return old ?? child;
  });
  for (const old of [...unused.values()].flat()) {
    // What the user is pressing goes with a later update, because the click would be lost.
    if (!old.contains(pressed?.element ?? null)) old.remove();
  }
  let next = parent.firstChild;
  for (const node of wanted) {
    // A node that moves loses its focus and its selection, so the others move around such a node.
    const stays =
      node === next ||
      (node.parentNode === parent && (node.contains(document.activeElement) || hasSelection(node)));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} old @param {Node} fresh */
function update(old, fresh) {
  if (old instanceof Text && fresh instanceof Text) updateText(old, fresh.data);
  if (!(old instanceof Element && fresh instanceof Element)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // The old handler has closed over the old data.
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) old.onclick = fresh.onclick;
  updateChildren(old, fresh);
}

/**
 * Replaces only the part that differs, so that a selection in the rest stays.
 * @param {Text} node
 * @param {string} text
 */
function updateText(node, text) {
  const old = node.data;
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}
