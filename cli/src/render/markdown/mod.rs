//! The model's Markdown on a terminal, laid out while it is still arriving.
//!
//! What is printed cannot be taken back, so the end of the text stays among the live lines for as long as
//! what follows could change its layout.

mod blocks;
mod table;
mod wrap;

use std::time::{Duration, Instant};

use pulldown_cmark::{Event, Tag};

use self::blocks::Page;
use super::screen::{LiveLine, STDOUT};
use super::style::PLAIN;
use crate::error::Result;

/// How many lines of an unfinished block stay live.
const LIVE_LINES: usize = 8;
/// A long block is laid out afresh each time, so that is not done for every piece.
const LAYOUT_INTERVAL: Duration = Duration::from_millis(30);
/// Longer lines are hard to read.
const WIDEST: usize = 120;

/// One reply.
pub struct Markdown {
    /// The text from the first block that is not wholly printed.
    source: String,
    /// How many lines of its layout have been printed.
    printed: usize,
    page: Page,
    laid_out: Option<Instant>,
}

impl Markdown {
    /// With `after_text`, an empty line comes first.
    pub fn new(after_text: bool) -> Self {
        let width = STDOUT.columns().unwrap_or(WIDEST).saturating_sub(1).min(WIDEST);
        let page = Page { width, after_text, keeps_marks: !STDOUT.colour };
        Self { source: String::new(), printed: 0, page, laid_out: None }
    }

    pub fn push(&mut self, clean: &str) -> Result<()> {
        self.source.push_str(clean);
        if self.laid_out.is_some_and(|time| time.elapsed() < LAYOUT_INTERVAL) {
            return Ok(());
        }
        let settled = self.take_settled();
        self.laid_out = Some(Instant::now());
        print(&settled)
    }

    pub fn finish(self) -> Result<()> {
        print(&self.unprinted(&self.source))
    }

    pub fn live(&self) -> Vec<LiveLine> {
        let lines = self.unprinted(&self.source);
        let hidden = lines.len().saturating_sub(2 * LIVE_LINES);
        lines.into_iter().skip(hidden).map(|line| (PLAIN, line)).collect()
    }

    fn unprinted(&self, source: &str) -> Vec<String> {
        self.page.lay_out(source).into_iter().skip(self.printed).collect()
    }

    /// The lines that no further text can change.
    fn take_settled(&mut self) -> Vec<String> {
        let mut settled = Vec::new();
        let (start, has_table) = last_block(&self.source);
        let finished: String = self.source.drain(..start).collect();
        if !finished.trim().is_empty() {
            let lines = self.page.lay_out(&finished);
            let printed = self.printed;
            self.printed = printed.saturating_sub(lines.len());
            self.page.after_text |= !lines.is_empty();
            settled.extend(lines.into_iter().skip(printed));
        }
        // Any row can widen a table's columns.
        if !has_table {
            let mut lines = self.unprinted(&self.source);
            lines.truncate(lines.len().saturating_sub(LIVE_LINES));
            self.printed += lines.len();
            settled.extend(lines);
        }
        settled
    }
}

/// Where the line is that starts the last block, and whether that block holds a table. An unfinished line
/// starts nothing: it may yet turn out to belong to the block before.
fn last_block(source: &str) -> (usize, bool) {
    let line_start = |at: usize| source.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
    let unfinished = line_start(source.len());
    let (mut depth, mut start, mut has_table) = (0_usize, 0, false);
    for (event, range) in blocks::parse(source).into_offset_iter() {
        if depth == 0 && range.start < unfinished {
            (start, has_table) = (line_start(range.start), false);
        }
        has_table |= matches!(event, Event::Start(Tag::Table(_)));
        match event {
            Event::Start(_) => depth += 1,
            Event::End(_) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    (start, has_table)
}

fn print(lines: &[String]) -> Result<()> {
    if lines.is_empty() { Ok(()) } else { STDOUT.line(&lines.join("\n")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::text::clean;

    const REPLY: &str = "# Disks\nTwo hosts are **nearly full**, and `__init__.py` is __not__ why.\n\n\
        9. web01\n   - logs, which nobody has rotated\n\n10. see [the guide](https://x.example/g)\n\n\
        > careful\n\n```sh\ndu -sh /var/log/* | sort -h | tail -n 3\n\n# &#27;\n```\n\
        | host | used |\n|---|--:|\n| web01 | 9% |\n| database | 100% |\n\n---\n- [x] done&#27;[2J\n";

    fn page(width: usize) -> Page {
        Page { width, after_text: false, keeps_marks: false }
    }

    fn shown(source: &str, width: usize) -> String {
        clean(page(width).lay_out(source).join("\n"))
    }

    #[test]
    fn every_kind_of_block_is_laid_out() {
        let expected = "Disks\n\nTwo hosts are nearly full, and\n__init__.py is __not__ why.\n\n\
            9. web01\n   • logs, which nobody has\n     rotated\n10. see the guide\n    (https://x.example/g)\n\n\
            │ careful\n\n  du -sh /var/log/* | sort -h | tail -n 3\n\n  # &#27;\n\n\
            host      used\n────────  ────\nweb01       9%\ndatabase  100%\n\n\
            ──────────────────────────────\n\n• [x] done[2J";
        assert_eq!(shown(REPLY, 30), expected);
    }

    #[test]
    fn a_wide_table_wraps_its_cells_and_then_becomes_records() {
        let table = "| host | finding |\n|-|-|\n| web01 | the disk is full |\n| db | fine |";
        assert_eq!(shown(table, 16), "host   finding\n─────  ─────────\nweb01  the disk\n       is full\ndb     fine");
        assert_eq!(shown(table, 13), "host: web01\nfinding: the\ndisk is full\n\nhost: db\nfinding: fine");
    }

    #[test]
    fn the_layout_is_the_same_however_the_text_arrives() {
        let long = format!("{REPLY}\n{}\n\n{}\n{REPLY}", "žluť ".repeat(90), "- item\n".repeat(20));
        let letters: Vec<char> = long.chars().collect();
        for size in [1, 7, 64] {
            let mut markdown = Markdown { page: page(30), ..Markdown::new(false) };
            let mut lines = Vec::new();
            for piece in letters.chunks(size) {
                markdown.source.extend(piece);
                lines.extend(markdown.take_settled());
            }
            let rest = markdown.unprinted(&markdown.source);
            assert!(rest.len() <= LIVE_LINES);
            assert_eq!([lines, rest].concat(), page(30).lay_out(&long), "pieces of {size}");
        }
    }
}
