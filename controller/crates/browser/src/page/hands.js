// Acting on the elements of a snapshot. This follows tree.js in one function body. What it throws, the agent reads.

const REST_MS = 150;
const MOST_REST_MS = 1500;
const POINTER_EVENTS = ["pointerdown", "mousedown", "pointerup", "mouseup", "click"];
const TYPED_INPUTS = words("text password email search tel url number");

let click = null;
let annotations = null;

function find(number) {
  const { element, role, identity, isLeaf } = references.get(number) ?? {};
  const name = () => (isLeaf ? nameOf(element, role) : statedName(element));
  if (!element?.isConnected || !element.ownerDocument.defaultView || identityOf(element, role, name()) !== identity) {
    throw `@e${number} is stale: its element is gone or has changed, and nothing was done; take a new browser_snapshot`;
  }
  if (isDisabled(element)) throw `@e${number} is disabled`;
  return element;
}

function isWithin(node, ancestor) {
  while (node && node !== ancestor) node = node.assignedSlot ?? node.parentNode ?? node.host;
  return Boolean(node);
}

/** A point of the element's document in the top window's terms, with the frames that it passes through. */
function inWindow(element, x, y, pass = () => {}) {
  for (let frame; (frame = element.ownerDocument.defaultView.frameElement); element = frame) {
    const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
    x += box.left + frame.clientLeft + parseFloat(style.paddingLeft);
    y += box.top + frame.clientTop + parseFloat(style.paddingTop);
    pass(frame, x, y);
  }
  return [x, y];
}

/** Where to click. Until the button is down, whatever else comes under the pointer gets no events. */
function aim(number) {
  click?.guard.abort();
  const element = find(number);
  const surfaces = [element, ...(element.labels ?? [])];
  const isOurs = (node) => surfaces.some((surface) => isWithin(node, surface));
  // The middle of a clickable row may be its "Delete" button.
  const isHit = (node) => isOurs(node) && (surfaces.includes(node.closest(NESTED)) || !isOurs(node.closest(NESTED)));
  const covered = (cover) => `@e${number} was not clicked: ` + (cover ? `a <${cover.localName}> covers it` : "it is not visible");
  let cover = null;
  for (const surface of surfaces) {
    surface.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    for (const box of surface.getClientRects()) {
      for (const [across, down] of [[0.5, 0.5], [0.1, 0.5], [0.9, 0.5], [0.1, 0.1]]) {
        const [x, y] = [box.left + box.width * across, box.top + box.height * down];
        cover = surface.getRootNode().elementFromPoint(x, y);
        if (!cover || !isHit(cover)) continue;
        const point = inWindow(surface, x, y, (frame, x, y) => {
          const top = frame.getRootNode().elementFromPoint(x, y);
          if (top !== frame) throw covered(top);
        });
        guardClick(number, element.ownerDocument.defaultView, isOurs);
        return point;
      }
    }
  }
  throw covered(cover);
}

function guardClick(number, view, isOurs) {
  const state = (click = { number, guard: new AbortController(), hasMissed: false });
  const isCurrent = () => {
    try {
      return Boolean(find(number));
    } catch {
      return false;
    }
  };
  const check = (event) => {
    if (!event.isTrusted) return;
    if (!state.hasMissed && isOurs(event.composedPath()[0]) && isCurrent()) return state.guard.abort();
    state.hasMissed = true;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const type of POINTER_EVENTS) view.addEventListener(type, check, { capture: true, signal: state.guard.signal });
}

function confirmHit() {
  const last = click;
  click = null;
  last?.guard.abort();
  if (last?.hasMissed) throw `@e${last.number} moved or changed under the pointer, and nothing was clicked; take a new browser_snapshot`;
}

/** Only a secret comes with the origin that may have it. */
function fill(number, text, secretOrigin) {
  const field = find(number);
  const page = field.ownerDocument;
  const isInput = field.localName === "input" && FIELDS.has(references.get(number).role);
  const isTyped = field.isContentEditable || field.localName === "textarea" || (isInput && TYPED_INPUTS.has(field.type));
  if (!isTyped && (secretOrigin || !(isInput || field.localName === "select"))) throw `@e${number} is not a field to type in`;
  if (field.readOnly) throw `@e${number} is read-only`;
  if (secretOrigin) {
    if (page.defaultView.origin !== secretOrigin) throw `nothing was typed: the page is no longer of ${secretOrigin}`;
    secretFields.add(field);
    field.style.setProperty("-webkit-text-security", "disc", "important");
  }
  field.focus();
  if (isTyped) {
    if (field.getRootNode().activeElement !== field) throw `nothing was typed: @e${number} does not take the focus`;
    if (field.select) field.select();
    else page.getSelection().selectAllChildren(field);
    // Unlike setting the value, this is input to the page, as the user's is.
    page.execCommand(text ? "insertText" : "delete", false, text);
    field.dispatchEvent(new KeyboardEvent("keyup", { bubbles: true, composed: true }));
  } else {
    choose(field, text, `@e${number} does not take ${quote(text)}`);
    field.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  }
  // A typed field says so itself, when the focus leaves it.
  if (!isTyped) field.dispatchEvent(new Event("change", { bubbles: true }));
}

function choose(field, text, refusal) {
  if (field.localName === "select") {
    const options = [...field.options].filter((option) => !option.disabled);
    const option = options.find((option) => option.label === text) ?? options.find((option) => option.value === text);
    if (!option) throw `${refusal}: it is none of its options`;
    field.selectedIndex = option.index;
    return;
  }
  const before = field.value;
  field.value = text;
  if (field.value.toLowerCase() !== text.toLowerCase()) {
    field.value = before;
    throw `${refusal}: it is a ${field.type} field`;
  }
}

/** Many pages scroll a pane and not the window. */
function scroll(windows) {
  const scrolls = (pane) => pane.scrollHeight > pane.clientHeight && /auto|scroll/.test(getComputedStyle(pane).overflowY);
  let pane = document.elementFromPoint(innerWidth / 2, innerHeight / 2);
  while (pane && !scrolls(pane)) pane = pane.parentElement;
  for (const target of [pane, document.scrollingElement].filter(Boolean)) {
    const before = target.scrollTop;
    target.scrollBy({ top: windows * Math.min(target.clientHeight, innerHeight), behavior: "instant" });
    if (target.scrollTop !== before) return;
  }
}

/** Waits until the document has stopped changing. Says whether it has been read to its end. */
function rest() {
  return new Promise((resolve) => {
    const done = () => {
      observer.disconnect();
      resolve(document.readyState !== "loading");
    };
    let timer = setTimeout(done, REST_MS);
    const observer = new MutationObserver(() => {
      clearTimeout(timer);
      timer = setTimeout(done, REST_MS);
    });
    observer.observe(document, { subtree: true, childList: true, characterData: true });
    setTimeout(done, MOST_REST_MS);
  });
}

function text(root = document.documentElement) {
  const parts = [root.innerText ?? root.textContent];
  for (const element of root.querySelectorAll("*")) {
    if (element.matches("input, textarea")) parts.push(contentOf(element));
    const inner = element.shadowRoot ?? element.contentDocument?.documentElement;
    if (inner) parts.push(text(inner));
  }
  return parts.join("\n").toWellFormed();
}

function annotate(isWanted) {
  annotations?.remove();
  if (!isWanted) return;
  annotations = document.createElement("div");
  for (const [number, { element }] of references) {
    const box = element.getBoundingClientRect();
    if (!box.width || box.bottom < 0 || box.top > innerHeight || !element.ownerDocument.defaultView) continue;
    const [x, y] = inWindow(element, box.left, box.top);
    const label = annotations.appendChild(document.createElement("span"));
    label.textContent = `@e${number}`;
    label.style.cssText = `position: fixed; left: ${x}px; top: ${Math.max(0, y - 10)}px; z-index: 2147483647;
      font: bold 11px sans-serif; color: white; background: crimson; padding: 0 2px`;
  }
  document.documentElement.append(annotations);
}

return { read, aim, confirmHit, fill, scroll, rest, text, annotate, origin: () => origin };
