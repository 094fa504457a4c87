// The snapshot: a page's text and controls by their accessible roles and names. It is made in the page because the
// browser's own tree is many times larger, and slower to fetch. Nothing is cut short: half a secret cannot be masked.

const MOST_CHARACTERS = 2_000_000;
/** How much of a row's text tells it from the other rows. */
const ROW_CHARACTERS = 120;

const words = (text) => new Set(text.split(" "));
const TAG_ROLES = new Map(Object.entries({
  button: "button", summary: "button", select: "combobox", textarea: "textbox", img: "image", nav: "navigation",
  main: "main", form: "form", dialog: "dialog", table: "table", tr: "row", li: "listitem", fieldset: "group",
  iframe: "frame", frame: "frame", progress: "progressbar", meter: "meter", canvas: "canvas",
  h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading", h6: "heading",
}));
const INPUT_ROLES = new Map(Object.entries({
  button: "button", submit: "button", reset: "button", image: "button", file: "button",
  checkbox: "checkbox", radio: "radio", range: "slider", number: "spinbutton", search: "searchbox",
}));
const FIELDS = words("textbox searchbox combobox spinbutton slider");
const CONTROLS = words("link button checkbox radio switch tab option menuitem menuitemcheckbox menuitemradio treeitem clickable");
const REGIONS = words("navigation main form dialog alertdialog alert status table grid menu tablist listbox tree group frame");
const PICTURES = words("image img canvas progressbar meter");
const UNSEEN = words("script style noscript template head datalist");
const CELLS = "td, th, [role=cell], [role=gridcell], [role=columnheader], [role=rowheader]";
const NESTED = "a[href], button, input, select, textarea, [role=button], [role=link], [role=treeitem], [role=menuitem]";

/** By number: the element, and what it was when the agent saw it. */
let references = new Map();
let lastReference = 0;
/** The frames that only the controller can look into. */
let foreignFrames = [];
const numbers = new WeakMap();
const secretFields = new WeakSet();

const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
const quote = (text) => JSON.stringify(text);

function childrenOf(node) {
  const assigned = node.localName === "slot" ? node.assignedNodes() : [];
  return assigned.length ? assigned : (node.shadowRoot ?? node).childNodes;
}

function roleOf(element) {
  const stated = element.getAttribute("role")?.trim().split(" ")[0];
  if (stated && stated !== "none" && stated !== "presentation") return stated;
  if (element.localName === "a") return element.hasAttribute("href") ? "link" : "";
  if (element.localName === "input") return INPUT_ROLES.get(element.type) ?? "textbox";
  if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
  return TAG_ROLES.get(element.localName) ?? "";
}

/** A label's text, without that of the field inside it. */
function labelText(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  return node.matches?.("select, textarea, script, style") ? "" : [...node.childNodes].map(labelText).join("");
}

function statedName(element) {
  const sources = element.ariaLabelledByElements ?? [];
  return tidy(sources.map(labelText).join(" ")) || tidy(element.getAttribute("aria-label"));
}

/** `memo` keeps what one reading has worked out, by node. `element.labels` would search the document each time. */
function labelsOf(element, memo) {
  const root = element.getRootNode();
  if (!memo.has(root)) memo.set(root, Map.groupBy(root.querySelectorAll("label"), (label) => label.control));
  return memo.get(root).get(element) ?? [];
}

function nameOf(element, role, memo = new Map()) {
  const own = () => {
    if (FIELDS.has(role)) return element.getAttribute("placeholder");
    if (element.localName === "input") return role === "button" ? element.value || element.alt || element.type : "";
    const picture = () => element.querySelector("[alt], [aria-label], title");
    return tidy(element.innerText ?? element.textContent) || tidy(element.shadowRoot && labelText(element.shadowRoot)) ||
      tidy(element.querySelector("slot")?.assignedNodes().map(labelText).join("")) ||
      picture()?.alt || picture()?.ariaLabel || picture()?.textContent;
  };
  return statedName(element) || tidy(labelsOf(element, memo).map(labelText).join(" ")) || tidy(own()) ||
    tidy(element.getAttribute("title") ?? element.getAttribute("name"));
}

/** Pages reuse a row's elements for other data, so a "Delete" is the same only while its row is. */
function identityOf(element, role, name, memo = new Map()) {
  const row = FIELDS.has(role) ? null : element.closest("tr, li, [role=row], [role=listitem]");
  if (row && !memo.has(row)) memo.set(row, tidy(row.textContent).slice(0, ROW_CHARACTERS));
  return [role, name, element.getAttribute("href"), memo.get(row)].join("\n");
}

function contentOf(field) {
  if (field.localName === "select") return [...field.selectedOptions].map((option) => option.label).join(", ");
  const content = String(field.value ?? field.ariaValueNow ?? field.innerText ?? "");
  return content && (field.type === "password" || secretFields.has(field)) ? "(hidden)" : content;
}

const isShown = (element) => element.checkVisibility({ visibilityProperty: true }) && element.ariaHidden !== "true";
const isDisabled = (element) => element.matches(":disabled, [aria-disabled=true]");

function statesOf(element, role, full) {
  const states = [];
  if (FIELDS.has(role) && contentOf(element)) states.push(`value=${quote(contentOf(element))}`);
  if (element.localName === "select") states.push(`options=${quote([...element.options].map((option) => option.label))}`);
  if ((element.control ?? element).checked || element.ariaChecked === "true" || element.ariaPressed === "true") states.push("checked");
  if (element.ariaSelected === "true") states.push("selected");
  if (element.ariaExpanded === "true" || element.matches("details[open] > summary")) states.push("expanded");
  if (isDisabled(element)) states.push("disabled");
  if (full && role === "link" && typeof element.href === "string") states.push(element.href);
  return states;
}

/** Whether it has controls or cells of its own, and so is more than its name. */
function holdsMore(element) {
  const isMore = (inner) => inner !== element.control && (inner.shadowRoot?.querySelector(NESTED) || inner.matches(`${NESTED}, ${CELLS}`));
  return [...element.querySelectorAll("*")].some(isMore);
}

function read(lastGivenOut, full) {
  lastReference = Math.max(lastReference, lastGivenOut);
  const [lines, found, gaps, memo] = [[], new Map(), [], new Map()];
  foreignFrames = [];
  let [line, prefix, depth, size, cells] = ["", "", 0, 0, 0];

  const endLine = () => {
    // Whatever is in a cell stays on its row's line.
    if (cells) return void (line += " ");
    const text = line.replace(/ {2,}/g, " ").trim();
    if (text) {
      size += lines[lines.push(`${" ".repeat(depth)}${prefix}${text}\n`) - 1].length;
      prefix = "";
    }
    line = "";
  };

  const control = (element, role, isLeaf) => {
    const name = isLeaf ? nameOf(element, role, memo) : statedName(element);
    const identity = identityOf(element, role, name, memo);
    const known = references.get(numbers.get(element))?.identity === identity;
    const number = known ? numbers.get(element) : ++lastReference;
    numbers.set(element, number);
    found.set(number, { element, role, identity, isLeaf });
    line += ` [${[role, name && quote(name), `@e${number}`, ...statesOf(element, role, full)].filter(Boolean).join(" ")}] `;
  };

  const region = (element, role, style) => {
    const outerCells = cells;
    cells = 0;
    endLine();
    line = [role, statedName(element) && quote(statedName(element))].filter(Boolean).join(" ") + ":";
    const isForeign = role === "frame" && !element.contentDocument;
    if (isForeign) line += ` ${full ? element.src : (URL.parse(element.src)?.host ?? "")}`;
    endLine();
    depth++;
    if (isForeign && element.clientWidth > 1) gaps.push({ element: foreignFrames.push(element) - 1, line: lines.length, depth });
    if (role !== "frame") visitChildren(element, style);
    else if (!isForeign && element.contentDocument.body) visit(element.contentDocument.body, style);
    endLine();
    depth--;
    cells = outerCells;
  };

  const visitChildren = (element, style) => {
    const isFolded = element.localName === "details" && !element.open;
    for (const child of childrenOf(element)) if (!isFolded || child.localName === "summary") visit(child, style);
  };

  const visitText = (text, style) => {
    if (style.visibility !== "visible") return;
    if (!text.includes("\n") || style.whiteSpaceCollapse === "collapse") return void (line += text.replace(/\s+/g, " "));
    text.split("\n").forEach((part, index) => {
      if (index) endLine();
      // Code and configuration keep their indents.
      if (index && !cells) prefix = /^[ \t]*/.exec(part)[0];
      line += part;
    });
  };

  const visit = (node, outer) => {
    if (size + line.length > MOST_CHARACTERS) return;
    if (node.nodeType === Node.TEXT_NODE) return visitText(node.data, outer);
    if (node.nodeType !== Node.ELEMENT_NODE || UNSEEN.has(node.localName) || node.ariaHidden === "true") return;
    const style = getComputedStyle(node);
    const display = style.display;
    if (display === "none") return;
    let role = roleOf(node);
    const isVisible = style.visibility === "visible";
    // A label stands in for a box that the page has hidden behind it.
    const isPointed = () =>
      node.localName === "label" && node.control ? !isShown(node.control) : style.cursor === "pointer" && outer.cursor !== "pointer";
    const isClickable = !CONTROLS.has(role) && !FIELDS.has(role) && (node.hasAttribute("onclick") || isPointed());

    if (REGIONS.has(role) && isVisible && (role === "frame" || node.hasChildNodes())) return region(node, role, style);
    const isCell = node.matches(CELLS);
    const isBlock = !isCell && (node.localName === "br" || !/^(inline|contents)/.test(display));
    if (isBlock) endLine();
    if (isCell && node.previousElementSibling) line += " | ";
    if (!cells && role === "heading") prefix = "#".repeat(Math.min(6, Number(node.ariaLevel ?? node.localName[1]) >>> 0 || 2)) + " ";
    if (!cells && role === "listitem") prefix = "* ";
    cells += isCell;

    if (isVisible && (isClickable || CONTROLS.has(role) || FIELDS.has(role))) {
      if (isClickable) role = "clickable";
      const isLeaf = !node.firstElementChild || node.localName === "select" || !holdsMore(node);
      control(node, role, isLeaf);
      if (!isLeaf) visitChildren(node, style);
      else if (full) node.querySelectorAll("img").forEach((image) => visit(image, style));
    } else if (isVisible && PICTURES.has(role)) {
      const name = statedName(node) || tidy(node.alt ?? String(node.value ?? node.ariaValueNow ?? ""));
      const source = full && /^https?:/.test(node.currentSrc) ? ` ${node.currentSrc}` : "";
      if (name || source || role === "canvas") line += ` [${role} ${quote(name)}${source}] `;
    } else {
      visitChildren(node, style);
    }

    cells -= isCell;
    if (isBlock) endLine();
    if (role === "heading" || role === "listitem") prefix = "";
  };

  const root = document.body ?? document.documentElement;
  if (document.contentType === "application/pdf") line = "(a PDF: web_extract reads its text, and browser_vision shows it)";
  else if (root) visit(root, getComputedStyle(root));
  endLine();
  references = found;
  const room = root ? document.documentElement.scrollHeight - innerHeight : 0;
  return {
    url: location.href,
    title: String(document.title).toWellFormed(),
    document: performance.timeOrigin,
    tree: lines.join("").toWellFormed(),
    isCut: size > MOST_CHARACTERS,
    scrolled: room > 0 ? Math.max(0, Math.min(100, Math.round((100 * scrollY) / room))) : null,
    references: [...found.keys()],
    gaps,
    lastReference,
  };
}
