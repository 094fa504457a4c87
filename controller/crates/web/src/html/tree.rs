//! Tags into a tree of bounded depth, in time that is linear in the page. A browser's algorithm promises neither.

use html5gum::{DefaultEmitter, Token, Tokenizer};

/// Deeper elements give their text to their parent.
const MAX_DEPTH: usize = 200;
const KEPT_ATTRIBUTES: [&str; 14] = [
    "alt",
    "aria-hidden",
    "charset",
    "class",
    "colspan",
    "content",
    "hidden",
    "href",
    "http-equiv",
    "role",
    "rowspan",
    "src",
    "start",
    "style",
];

pub enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default)]
pub struct Element {
    pub name: String,
    attributes: Vec<(&'static str, String)>,
    pub children: Vec<Node>,
    /// It holds a heading, a table or a block of code, and so cannot go on one line.
    pub has_structure: bool,
    /// It holds a block of any kind.
    pub has_block: bool,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_str())
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.attribute("class").unwrap_or_default().split_ascii_whitespace()
    }

    pub fn has_class(&self, name: &str) -> bool {
        self.classes().any(|class| class == name)
    }

    pub fn elements(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter_map(|child| if let Node::Element(element) = child { Some(element) } else { None })
    }

    /// The outermost elements inside it that are wanted.
    pub fn all(&self, wanted: &dyn Fn(&Self) -> bool) -> Vec<&Self> {
        self.elements().flat_map(|child| if wanted(child) { vec![child] } else { child.all(wanted) }).collect()
    }

    /// With its spaces and lines as they are.
    pub fn text(&self) -> String {
        let mut text = String::new();
        self.append_text(&mut text);
        text
    }

    pub fn line(&self) -> String {
        self.text().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn append_text(&self, text: &mut String) {
        for child in &self.children {
            match child {
                Node::Text(part) => text.push_str(part),
                Node::Element(element) if matches!(element.name.as_str(), "script" | "style" | "button") => {}
                Node::Element(element) => {
                    element.append_text(text);
                    if element.name == "br" || (element.is_block() && !text.ends_with('\n')) {
                        text.push('\n');
                    }
                }
            }
        }
    }

    pub fn is_block(&self) -> bool {
        self.is_structure()
            || matches!(
                self.name.as_str(),
                "address" | "article" | "aside" | "blockquote" | "caption" | "center" | "dd" | "details" | "div"
            )
            || matches!(self.name.as_str(), "dl" | "dt" | "fieldset" | "figcaption" | "figure" | "footer" | "form")
            || matches!(self.name.as_str(), "header" | "hr" | "li" | "main" | "nav" | "ol" | "p" | "section")
            || matches!(self.name.as_str(), "summary" | "td" | "th" | "tr" | "ul")
    }

    fn is_structure(&self) -> bool {
        matches!(self.name.as_str(), "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "pre" | "table")
    }
}

/// The elements that are open, outermost first.
#[derive(Default)]
struct Builder {
    root: Element,
    open: Vec<Element>,
}

pub fn parse(html: &str) -> Element {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut builder = Builder::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => {
                let attributes = tag.attributes.iter().filter_map(|(key, value)| {
                    Some((KEPT_ATTRIBUTES.into_iter().find(|kept| kept.as_bytes() == key.as_slice())?, text(value)))
                });
                let element = Element { name: text(&tag.name), attributes: attributes.collect(), ..Element::default() };
                builder.start(element, tag.self_closing);
            }
            Token::EndTag(tag) => builder.end(&text(&tag.name)),
            Token::String(string) => builder.current().children.push(Node::Text(text(&string))),
            _ => {}
        }
    }
    builder.close_from(0);
    builder.root
}

impl Builder {
    fn current(&mut self) -> &mut Element {
        self.open.last_mut().unwrap_or(&mut self.root)
    }

    fn start(&mut self, element: Element, self_closing: bool) {
        // End tags that may be left out.
        match element.name.as_str() {
            "html" | "head" | "body" => return,
            "li" => self.close(&["li"], &["ul", "ol", "table"]),
            "dt" | "dd" => self.close(&["dt", "dd"], &["dl", "table"]),
            "td" | "th" => self.close(&["td", "th"], &["tr", "table"]),
            "tr" => self.close(&["tr"], &["table"]),
            "tbody" | "tfoot" => self.close(&["thead", "tbody"], &["table"]),
            "a" => self.close(&["a"], &["table"]),
            _ => {}
        }
        if element.is_block() && self.current().name == "p" {
            self.close(&["p"], &[]);
        }
        let name = element.name.as_str();
        let is_void = matches!(name, "area" | "base" | "br" | "col" | "embed" | "hr" | "img" | "input" | "link")
            || matches!(name, "frame" | "meta" | "param" | "source" | "track" | "wbr");
        // What a script holds is not text, however deep it is.
        let is_too_deep = self.open.len() >= MAX_DEPTH && !matches!(name, "script" | "style");
        self.open.push(element);
        if is_void || self_closing || is_too_deep {
            self.close_from(self.open.len() - 1);
        }
    }

    /// A stray end tag does not reach out of its table.
    fn end(&mut self, name: &str) {
        let is_heading = matches!(name.as_bytes(), [b'h', b'1'..=b'6']);
        if is_heading {
            self.close(&["h1", "h2", "h3", "h4", "h5", "h6"], &["table"])
        } else {
            self.close(&[name], &["table"])
        }
    }

    /// Closes the innermost of `names`, unless a barrier is further in.
    fn close(&mut self, names: &[&str], barriers: &[&str]) {
        for (depth, open) in self.open.iter().enumerate().rev() {
            if names.contains(&open.name.as_str()) {
                return self.close_from(depth);
            }
            if barriers.contains(&open.name.as_str()) {
                return;
            }
        }
    }

    fn close_from(&mut self, depth: usize) {
        while self.open.len() > depth
            && let Some(element) = self.open.pop()
        {
            let parent = self.current();
            parent.has_structure |= element.has_structure || element.is_structure();
            parent.has_block |= element.has_block || element.is_block();
            parent.children.push(Node::Element(element));
        }
    }
}
