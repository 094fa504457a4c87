//! What each element becomes.

use url::Url;

use super::{
    tree::{Element, Node},
    writer::Writer,
};
use crate::{WebError, fetch::MAX_BYTES};

/// How far a cell may span, and in how many columns one may span rows.
const MAX_SPAN: usize = 64;

struct Markdown<'a> {
    writer: Writer,
    base: &'a Url,
    /// Whether menus and footers are left out.
    trims: bool,
    in_item: bool,
    overflowed: bool,
}

pub fn render(element: &Element, base: &Url, trims: bool) -> Result<String, WebError> {
    let mut markdown = Markdown { writer: Writer::default(), base, trims, in_item: false, overflowed: false };
    markdown.children(element);
    if markdown.is_full() { Err(WebError::TooLarge(MAX_BYTES)) } else { Ok(markdown.writer.out) }
}

impl Markdown<'_> {
    fn children(&mut self, parent: &Element) {
        for child in &parent.children {
            match child {
                Node::Text(text) => self.writer.text(text),
                Node::Element(element) => self.element(element),
            }
        }
    }

    /// Links and indents can make the text far longer than its page.
    fn is_full(&self) -> bool {
        self.overflowed || self.writer.out.len() > MAX_BYTES
    }

    fn element(&mut self, element: &Element) {
        if self.is_full() || is_unseen(element) || (self.trims && is_furniture(element)) {
            return;
        }
        let breaks = match element.name.as_str() {
            "li" | "br" => 1,
            "ul" | "ol" if self.in_item => 1,
            _ if element.is_block() => 2,
            _ => return self.inline(element),
        };
        self.writer.separate(breaks);
        self.block(element);
        self.writer.separate(breaks);
    }

    fn block(&mut self, element: &Element) {
        match element.name.as_bytes() {
            _ if self.writer.flat => self.children(element),
            [b'h', level @ b'1'..=b'6'] if !element.has_structure => {
                self.marked(element, &format!("{} ", "#".repeat(usize::from(level - b'0'))), "");
            }
            b"pre" => self.code_block(element),
            b"ul" | b"ol" => self.list(element),
            b"li" => self.item(element, "- "),
            b"blockquote" => {
                self.writer.indent("> ", "> ");
                self.children(element);
                self.writer.outdent(2);
            }
            b"hr" => self.writer.word("---"),
            // Any other table only lays the page out.
            b"table" if !element.has_structure => self.table(element),
            _ => self.children(element),
        }
    }

    fn inline(&mut self, element: &Element) {
        match element.name.as_str() {
            "a" => match self.address(element, "href") {
                Some(url) if !element.has_structure => self.marked(element, "[", &format!("]({url})")),
                Some(url) => {
                    self.children(element);
                    self.writer.text(&format!(" <{url}> "));
                }
                None => self.children(element),
            },
            "img" => match (element.attribute("alt").unwrap_or_default().trim(), self.address(element, "src")) {
                ("", _) => {}
                (alt, Some(url)) => self.writer.text(&format!("![{alt}]({url})")),
                (alt, None) => self.writer.text(alt),
            },
            "frame" => {
                self.address(element, "src").iter().for_each(|url| self.writer.text(&format!(" [frame]({url}) ")))
            }
            _ if element.has_block => self.children(element),
            "b" | "strong" => self.marked(element, "**", "**"),
            "i" | "em" => self.marked(element, "*", "*"),
            "s" | "del" => self.marked(element, "~~", "~~"),
            "sup" => self.marked(element, "^", ""),
            "code" | "kbd" | "samp" | "tt" => {
                let code = element.text();
                let (fence, pad) = (fence(&code, 1), if code.contains('`') { " " } else { "" });
                let opened = self.writer.open(&format!("{fence}{pad}"));
                self.writer.text(&code);
                self.writer.close(opened, &format!("{pad}{fence}"));
            }
            _ => self.children(element),
        }
    }

    fn marked(&mut self, element: &Element, before: &str, after: &str) {
        let (opened, flat) = (self.writer.open(before), std::mem::replace(&mut self.writer.flat, true));
        self.children(element);
        self.writer.flat = flat;
        self.writer.close(opened, after);
    }

    /// None for a place in the same page, a script or inline data.
    fn address(&self, element: &Element, attribute: &str) -> Option<String> {
        let url = self.base.join(element.attribute(attribute).filter(|address| !address.starts_with('#'))?).ok()?;
        (!matches!(url.scheme(), "javascript" | "data")).then(|| url.as_str().replace('(', "%28").replace(')', "%29"))
    }

    fn code_block(&mut self, pre: &Element) {
        let code = pre.text();
        let mut classes = pre.classes().chain(pre.elements().take(1).flat_map(Element::classes));
        let language = classes.find_map(|class| class.strip_prefix("language-").or(class.strip_prefix("lang-")));
        let fence = fence(&code, 3);
        self.writer.word(&format!("{fence}{}", language.unwrap_or_default()));
        for line in code.trim_start_matches('\n').trim_end().lines() {
            if !self.is_full() {
                self.writer.line(line);
            }
        }
        self.writer.line(&fence);
    }

    fn list(&mut self, list: &Element) {
        let mut number: i64 = list.attribute("start").and_then(|start| start.parse().ok()).unwrap_or(1);
        for child in &list.children {
            match child {
                Node::Element(item) if list.name == "ol" && item.name == "li" && !is_unseen(item) => {
                    self.writer.separate(1);
                    self.item(item, &format!("{number}. "));
                    self.writer.separate(1);
                    number = number.saturating_add(1);
                }
                Node::Element(element) => self.element(element),
                Node::Text(text) => self.writer.text(text),
            }
        }
    }

    fn item(&mut self, item: &Element, bullet: &str) {
        self.writer.indent(bullet, &" ".repeat(bullet.len()));
        let in_item = std::mem::replace(&mut self.in_item, true);
        self.children(item);
        self.in_item = in_item;
        self.writer.outdent(bullet.len());
    }

    fn table(&mut self, table: &Element) {
        table.elements().filter(|child| child.name == "caption").for_each(|caption| self.element(caption));
        let (mut rows, mut covered, mut bytes) = (Vec::new(), [0_usize; MAX_SPAN], self.writer.out.len());
        for row in table.all(&|element| element.name == "tr").into_iter().filter(|row| !is_unseen(row)) {
            let mut cells = Vec::new();
            for cell in row.all(&|element| matches!(element.name.as_str(), "td" | "th")) {
                if bytes > MAX_BYTES {
                    self.overflowed = true;
                    return;
                }
                // Spanned places stay empty, so that every cell is under its heading.
                let (start, skipped) =
                    (cells.len(), covered.iter().skip(cells.len()).take_while(|rows| **rows > 0).count());
                let span = |name| cell.attribute(name).and_then(|span| span.parse().ok()).unwrap_or(1_usize).max(1);
                let width = span("colspan").min(MAX_SPAN);
                covered.iter_mut().skip(start + skipped).take(width).for_each(|rows| *rows = span("rowspan"));
                let text = self.cell(cell);
                bytes += text.len() + 3 * (skipped + width);
                cells.resize(start + skipped, String::new());
                cells.push(text);
                cells.resize(start + skipped + width, String::new());
            }
            covered.iter_mut().for_each(|rows| *rows = rows.saturating_sub(1));
            if cells.iter().any(|cell| !cell.is_empty()) {
                rows.push((cells.len(), format!("| {} |", cells.join(" | "))));
            }
        }
        let columns = rows.iter().map(|(cells, _)| *cells).max().unwrap_or_default();
        for (place, (cells, row)) in rows.iter().enumerate() {
            if place == 0 {
                self.writer.line(&format!("{row}{}", "  |".repeat(columns - cells)));
                self.writer.line(&format!("|{}", " --- |".repeat(columns)));
            } else if !self.is_full() {
                self.writer.line(row);
            }
        }
    }

    fn cell(&self, cell: &Element) -> String {
        let mut inner = Markdown { writer: Writer::default(), ..*self };
        inner.marked(cell, "", "");
        inner.writer.out.replace('|', "\\|")
    }
}

/// More backticks than the code has in a row.
fn fence(code: &str, least: usize) -> String {
    "`".repeat(code.split(|letter| letter != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn is_unseen(element: &Element) -> bool {
    let name = element.name.as_str();
    matches!(name, "script" | "style" | "title" | "template" | "noscript" | "svg" | "iframe" | "select" | "canvas")
        || element.attribute("hidden").is_some_and(|hidden| hidden != "until-found")
        || element.attribute("aria-hidden") == Some("true")
        || element.attribute("style").is_some_and(|style| style.replace(' ', "").contains("display:none"))
        || element.has_class("headerlink")
}

fn is_furniture(element: &Element) -> bool {
    matches!(element.name.as_str(), "nav" | "footer")
        || matches!(element.attribute("role"), Some("navigation" | "search" | "banner" | "contentinfo"))
}
