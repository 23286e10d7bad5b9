// Changes a part of the page to match a newer copy of it. The nodes that remain are kept, and with them the focus, the selection,
// how far each is scrolled, and what was typed or unfolded.

/**
 * Returns what a node shares with its newer copy. Siblings with the same key are paired in order.
 * @param {Node} node
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const row = node instanceof HTMLTableRowElement ? (node.dataset.key ?? node.cells[0]?.textContent) : "";
  // A tile is known by its title, and a card or the like by its first class.
  const title = node.matches("dl > div") ? node.firstElementChild?.textContent : "";
  return [node.nodeName, node.getAttribute("id"), node.getAttribute("name"), node.classList[0], row, title].join(" ");
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function copyAttributes(old, fresh) {
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && name !== "open") old.setAttribute(name, value);
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
}

/**
 * Pairs each child of fresh with the child of old that it is a copy of, if there is one.
 * @param {Node} old
 * @param {Node} fresh
 */
function pairChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unpaired = new Map();
  for (const child of old.childNodes) {
    const key = keyOf(child);
    unpaired.set(key, [...(unpaired.get(key) ?? []), child]);
  }
  const pairs = [...fresh.childNodes].map((copy) => ({ copy, child: unpaired.get(keyOf(copy))?.shift() }));
  return { pairs, gone: [...unpaired.values()].flat() };
}

/**
 * Makes old look like fresh, and takes nodes out of fresh to do so.
 * @param {Node} old
 * @param {Node} fresh
 * @param {boolean} gently Whether to leave what has the focus or is selected, even if it is out of date.
 */
export function morph(old, fresh, gently) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (!gently || !isSelected(old)) old.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(old, fresh);
  const { pairs, gone } = pairChildren(old, fresh);
  for (const child of gone) {
    if (!gently || !isInUse(child)) child.remove();
  }
  let next = old.firstChild;
  for (const { copy, child } of pairs) {
    while (next && gone.includes(next)) next = next.nextSibling;
    if (child) morph(child, copy, gently);
    // A node that is moved loses the focus and the selection, so the others move around it.
    if (child && (child === next || isInUse(child))) {
      next = child.nextSibling;
    } else {
      old.insertBefore(child ?? copy, next);
    }
  }
}
