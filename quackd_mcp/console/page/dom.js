// Everything reaches the page as text. The content security policy refuses markup from a script.

export const byId = (id) => document.getElementById(id);

// Invisible characters and direction overrides could make a call read as another.
const spelledOut = (text) =>
  String(text).replace(/[^\P{C}\n]/gu, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);

export function write(node, text) {
  const shown = spelledOut(text);
  if (node.textContent !== shown) node.textContent = shown;
}

// `kind` is a tag, or tag.class.
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.map((child) => (child instanceof Node ? child : spelledOut(child))));
  return node;
}

// A copy of a template's element, and a function that finds its parts.
export function fromTemplate(id) {
  const node = byId(id).content.firstElementChild.cloneNode(true);
  return [node, (selector) => node.querySelector(selector)];
}

// Nodes that have not changed are left alone, so that text in them can be selected.
export function fill(parent, children) {
  const same = parent.children.length === children.length && children.every((node, at) => node.isEqualNode(parent.children[at]));
  if (!same) parent.replaceChildren(...children);
}

// One node for each item, kept for as long as its id is listed, so that a press on it survives a redraw.
export function keep(parent, items, create, update) {
  const ids = new Set(items.map((item) => String(item.id)));
  const nodes = new Map([...parent.children].map((node) => [node.dataset.id, node]));
  for (const [id, node] of nodes) if (!ids.has(id)) node.remove();
  for (const item of items) {
    const node = nodes.get(String(item.id)) ?? parent.appendChild(create(item));
    node.dataset.id = item.id;
    update?.(node, item);
  }
}

const STEADY_MS = 800;
const WATCH_MS = 50;

// A button that answers for the operator. It takes only a press that began after it had stayed in one place, with one
// meaning, for STEADY_MS. `meaning` gives null while the button may not be used.
export function guard(button, meaning, act) {
  let seen, since, pressedAt;
  function ready() {
    const { x, y, width, height } = button.getBoundingClientRect();
    // A notice that vanishes from over it has the same effect as a move.
    const uncovered = [y + 1, y + height - 1].map((at) => document.elementFromPoint(x + width / 2, at) === button);
    const meant = meaning();
    const now = JSON.stringify([x, y, width, uncovered, meant]);
    if (now !== seen || meant === null || document.hidden) [seen, since] = [now, performance.now()];
    const steady = performance.now() - since >= STEADY_MS;
    button.setAttribute("aria-disabled", !steady);
    return steady;
  }
  const timer = setInterval(() => (button.isConnected ? ready() : clearInterval(timer)), WATCH_MS);
  button.setAttribute("aria-disabled", true);
  button.addEventListener("pointerdown", () => (pressedAt = performance.now()));
  button.addEventListener("click", (event) => {
    const byKey = event.detail === 0;
    if (!ready() || !(byKey || pressedAt - since >= STEADY_MS)) return;
    seen = undefined;
    button.blur();
    act();
  });
}
