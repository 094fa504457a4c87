//! From Markdown to painted lines.

use anstyle::Style;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag};
use unicode_width::UnicodeWidthStr;

use super::table::Table;
use super::wrap::{Styled, painted, styled, wrap};
use crate::render::style::{ACCENT, BOLD, DIM, PLAIN, diff_line, paint};
use crate::render::text;

/// However deep the nesting, text gets this many columns.
const NARROWEST: usize = 10;

pub fn parse(source: &str) -> Parser<'_> {
    // No strikethrough: to an operator a tilde is a home directory.
    Parser::new_ext(source, Options::ENABLE_TABLES)
}

pub struct Page {
    pub width: usize,
    /// Something stands above, so the first block gets an empty line too.
    pub after_text: bool,
    /// Without colour, only their marks set headings and code apart.
    pub keeps_marks: bool,
}

impl Page {
    pub fn lay_out(&self, source: &str) -> Vec<String> {
        let mut layout = Layout { page: self, lines: Vec::new(), open: Vec::new(), text: Styled::new(), table: None };
        let mut events = parse(source).into_offset_iter();
        for (event, range) in &mut events {
            layout.take(event, source.get(range).unwrap_or_default());
        }
        // The text that refers to these may have been printed before they came.
        let mut definitions: Vec<_> = events.reference_definitions().iter().map(|(_, link)| &link.span).collect();
        definitions.sort_by_key(|span| span.start);
        for definition in definitions.into_iter().filter_map(|span| source.get(span.clone())) {
            layout.add(DIM, definition);
            layout.flush();
        }
        layout.lines
    }
}

/// An element that has begun.
struct Open<'a> {
    tag: Tag<'a>,
    style: Style,
    /// What it puts before its next line, and what it puts after its text.
    margin: String,
    closing: String,
}

struct Layout<'a> {
    page: &'a Page,
    lines: Vec<String>,
    open: Vec<Open<'a>>,
    /// The paragraph or cell so far.
    text: Styled,
    table: Option<Table>,
}

impl<'a> Layout<'a> {
    fn take(&mut self, event: Event<'a>, source: &str) {
        if self.open.is_empty() && (self.page.after_text || !self.lines.is_empty()) {
            self.lines.push(String::new());
        }
        match event {
            Event::Start(tag) => self.start(tag, source),
            Event::End(_) => self.end(),
            Event::Code(_) if self.page.keeps_marks => self.add(self.style(), source),
            Event::Code(code) => self.add(self.style().fg_color(ACCENT.get_fg_color()), &code),
            // Most of what parses as HTML is a placeholder, such as <host>.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.add(self.style(), &text),
            Event::SoftBreak | Event::HardBreak => self.add(PLAIN, "\n"),
            Event::Rule => {
                self.flush();
                self.line(&paint(DIM, "─".repeat(self.room())));
            }
            _ => self.add(self.style(), source),
        }
    }

    fn start(&mut self, tag: Tag<'a>, source: &str) {
        if !matches!(tag, Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. }) {
            self.flush();
        }
        let (mut style, mut margin, mut closing) = (self.style(), String::new(), String::new());
        match &tag {
            Tag::Heading { level, .. } => {
                style = if *level <= HeadingLevel::H2 { BOLD.underline() } else { BOLD };
                if self.page.keeps_marks {
                    self.add(style, &format!("{} ", "#".repeat(*level as usize)));
                }
            }
            Tag::BlockQuote(_) => margin = "│ ".to_owned(),
            Tag::CodeBlock(_) => margin = "  ".to_owned(),
            Tag::Item => margin = self.next_bullet(),
            Tag::Table(alignments) => self.table = Some(Table { alignments: alignments.clone(), rows: Vec::new() }),
            Tag::TableHead | Tag::TableRow => {
                style = if tag == Tag::TableHead { BOLD } else { style };
                self.table.iter_mut().for_each(|table| table.rows.push(Vec::new()));
            }
            // Far more often a name, such as __init__.py, than emphasis.
            Tag::Strong if source.starts_with("__") => {
                self.add(style, "__");
                closing = "__".to_owned();
            }
            Tag::Strong => style = style.bold(),
            Tag::Emphasis => style = style.italic(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                style = style.underline();
                if source.trim_matches(['<', '>']) != dest_url.as_ref() {
                    closing = format!(" ({dest_url})");
                }
            }
            _ => {}
        }
        self.open.push(Open { tag, style, margin, closing });
    }

    fn end(&mut self) {
        match self.open.last().map(|open| &open.tag) {
            Some(Tag::Emphasis | Tag::Strong | Tag::Link { .. } | Tag::Image { .. }) => {}
            Some(Tag::CodeBlock(kind)) => {
                let is_diff = matches!(kind, CodeBlockKind::Fenced(language) if &**language == "diff");
                let code: String = self.text.drain(..).map(|(letter, _)| letter).collect();
                // Not wrapped, so that it can be copied.
                code.lines().for_each(|line| self.line(&if is_diff { diff_line(line) } else { paint(ACCENT, line) }));
            }
            Some(Tag::TableCell) => {
                let row = self.table.as_mut().and_then(|table| table.rows.last_mut());
                row.into_iter().for_each(|row| row.push(std::mem::take(&mut self.text)));
            }
            Some(Tag::Table(_)) => {
                let lines = self.table.take().map(|table| table.lay_out(self.room())).unwrap_or_default();
                lines.iter().for_each(|line| self.line(line));
            }
            _ => self.flush(),
        }
        // An item with no text, such as the answer "42.", still shows its number.
        if self.open.last().is_some_and(|open| open.tag == Tag::Item && !open.margin.trim().is_empty()) {
            self.line("");
        }
        if let Some(open) = self.open.pop() {
            self.add(self.style(), &open.closing);
        }
    }

    fn next_bullet(&mut self) -> String {
        let Some(Open { tag: Tag::List(Some(number)), .. }) = self.open.last_mut() else { return "• ".to_owned() };
        let bullet = format!("{number}. ");
        *number = number.saturating_add(1);
        bullet
    }

    fn style(&self) -> Style {
        self.open.last().map_or(PLAIN, |open| open.style)
    }

    fn room(&self) -> usize {
        self.page.width.saturating_sub(self.open.iter().map(|open| open.margin.width()).sum()).max(NARROWEST)
    }

    fn add(&mut self, style: Style, text: &str) {
        // Cleaned here too, since an entity such as `&#27;` has only now become a control character.
        self.text.extend(styled(style, &text::clean(text)));
    }

    fn flush(&mut self) {
        let mut text = std::mem::take(&mut self.text);
        text.pop_if(|(letter, _)| *letter == '\n');
        if !text.is_empty() {
            wrap(&text, self.room()).iter().for_each(|line| self.line(&painted(line)));
        }
    }

    fn line(&mut self, painted: &str) {
        let margin: String = self.open.iter().map(|open| open.margin.as_str()).collect();
        let is_empty = margin.trim().is_empty() && text::clean(painted).is_empty();
        self.lines.push(if is_empty { String::new() } else { paint(DIM, margin) + painted });
        for item in self.open.iter_mut().filter(|open| open.tag == Tag::Item) {
            item.margin = " ".repeat(item.margin.width());
        }
    }
}
