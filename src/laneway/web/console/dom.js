// Building the page. Text only ever becomes a text node, so nothing in it can become markup.

/** An element, named as in "a.button.primary". Props that start with "on" are its handlers. */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  const { class: more, style, ...rest } = props ?? {};
  if (classes.length || more) element.className = [...classes, more].filter(Boolean).join(" ");
  if (style) element.style.cssText = style;
  for (const [key, value] of Object.entries(rest)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value || value === 0) element.setAttribute(key, value === true ? "" : value);
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/**
 * Make these the children, changing as little as possible, so that a live update takes away
 * neither the focus nor a selection. A `data-key` says which element is which.
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, nodes(children));
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

function reconcile(parent, wanted) {
  const old = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => update(old.get(identity(node))?.shift(), node));
  for (const unused of [...old.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key}`;

function update(old, fresh) {
  if (!old || old === fresh) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  reconcile(old, [...fresh.childNodes]);
  return old;
}
