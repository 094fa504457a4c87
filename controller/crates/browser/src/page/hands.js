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

const frameAround = (element) => element.ownerDocument.defaultView.frameElement;

/** A point inside `frame`, if that is one, in this window's terms, with the frames that it passes through. */
function inWindow(frame, x, y, pass = () => {}) {
  for (; frame; frame = frameAround(frame)) {
    const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
    x += box.left + frame.clientLeft + parseFloat(style.paddingLeft);
    y += box.top + frame.clientTop + parseFloat(style.paddingTop);
    pass(frame, x, y);
  }
  return [x, y];
}

const covered = (number, cover) => `@e${number} was not clicked: ` + (cover ? `a <${cover.localName}> covers it` : "it is not visible");

function uncovered(number, frame, x, y) {
  return inWindow(frame, x, y, (frame, x, y) => {
    const top = frame.getRootNode().elementFromPoint(x, y);
    if (top !== frame) throw covered(number, top);
  });
}

/** Where to click. Until the button is down, whatever else comes under the pointer gets no events. */
function aim(number) {
  click?.guard.abort();
  const element = find(number);
  const surfaces = [element, ...(element.labels ?? [])];
  const isOurs = (node) => surfaces.some((surface) => isWithin(node, surface));
  // The middle of a clickable row may be its "Delete" button.
  const isHit = (node) => isOurs(node) && (surfaces.includes(node.closest(NESTED)) || !isOurs(node.closest(NESTED)));
  let cover = null;
  for (const surface of surfaces) {
    surface.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    for (const box of surface.getClientRects()) {
      for (const [across, down] of [[0.5, 0.5], [0.1, 0.5], [0.9, 0.5], [0.1, 0.1]]) {
        const [x, y] = [box.left + box.width * across, box.top + box.height * down];
        cover = surface.getRootNode().elementFromPoint(x, y);
        if (!cover || !isHit(cover)) continue;
        const point = uncovered(number, frameAround(surface), x, y);
        guardClick(number, element.ownerDocument.defaultView, isOurs);
        return point;
      }
    }
  }
  throw covered(number, cover);
}

/** The same for a point inside a frame of another origin. A click that arrives there is not seen here. */
async function aimThrough(number, entrance, x, y) {
  click?.guard.abort();
  // The frame's process has only asked this one to scroll.
  await rest();
  const frame = foreignFrames[entrance];
  if (!frame?.isConnected) throw covered(number, null);
  const point = uncovered(number, frame, x, y);
  guardClick(number, frame.ownerDocument.defaultView, () => false);
  return point;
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
  // The browser would drop the rest without a word, and half a password can lock an account.
  if (field.maxLength >= 0 && text.length > field.maxLength) throw `nothing was typed: @e${number} takes at most ${field.maxLength} characters`;
  if (field.type === "number" && Number.isNaN(Number(text))) throw `nothing was typed: @e${number} takes a number`;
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
  if (!root) return "";
  const parts = [root.innerText ?? root.textContent];
  for (const element of root.querySelectorAll("*")) {
    if (element.matches("input, textarea")) parts.push(contentOf(element));
    if (element.shadowRoot) parts.push(text(element.shadowRoot));
  }
  return parts.join("\n").toWellFormed();
}

function annotate(isWanted) {
  annotations?.remove();
  if (!isWanted || !references.size) return;
  annotations = document.createElement("div");
  for (const [number, { element }] of references) {
    const box = element.getBoundingClientRect();
    if (!box.width || box.bottom < 0 || box.top > innerHeight || !element.ownerDocument.defaultView) continue;
    const [x, y] = inWindow(frameAround(element), box.left, box.top);
    const label = annotations.appendChild(document.createElement("span"));
    label.textContent = `@e${number}`;
    label.style.cssText = `position: fixed; left: ${x}px; top: ${Math.max(0, y - 10)}px; z-index: 2147483647;
      font: bold 11px sans-serif; color: white; background: crimson; padding: 0 2px`;
  }
  document.documentElement.append(annotations);
}

const originOf = (number) => find(number).ownerDocument.defaultView.origin;
const frame = (number) => foreignFrames[number];

return { read, aim, aimThrough, confirmHit, fill, scroll, rest, text, annotate, originOf, frame };
