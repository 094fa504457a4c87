//! Searching one file.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use posel_proto::{LineRole, Quote};

use crate::files::quote::{Line, Quoter};
use crate::files::{FileError, Task, text};

/// A file with a longer line is reported as unreadable.
const MAX_LINE_BYTES: usize = 64 << 20;

pub(super) struct Pattern {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
}

pub(super) struct Quoted {
    pub quote: Quote,
    /// The first wanted match for which the page had no room.
    pub first_left_out: Option<u64>,
}

impl Pattern {
    /// Binary files are passed over, unless one was `named`: a log often holds a few zeros after a crash.
    pub fn new(pattern: &str, named: bool) -> Result<Self, FileError> {
        let matcher =
            RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(pattern)?;
        let binary = if named { BinaryDetection::none() } else { BinaryDetection::quit(0) };
        let mut searcher = SearcherBuilder::new();
        searcher.binary_detection(binary).heap_limit(Some(MAX_LINE_BYTES));
        Ok(Self { matcher, searcher })
    }

    pub fn counter<'a>(&self, first_only: bool, task: &'a Task) -> Counter<'a> {
        let searcher = self.searcher.clone().line_number(false).build();
        // A clone has its own scratch space, for which threads would otherwise contend.
        Counter { matcher: self.matcher.clone(), searcher, first_only, task }
    }

    /// Quotes the file's matching lines that are `wanted`, counting from zero.
    pub fn quote(
        &self,
        path: &Path,
        wanted: Range<u64>,
        context: u32,
        quoter: &mut Quoter,
    ) -> Result<Quoted, FileError> {
        let text = text::open(path)?.text;
        let lines = context as usize;
        let mut searcher = self.searcher.clone().bom_sniffing(false).before_context(lines).after_context(lines).build();
        let mut page = Page {
            matcher: &self.matcher,
            quoter,
            wanted,
            context: context.into(),
            matches_seen: 0,
            shown_until: 0,
            held: VecDeque::new(),
            first_left_out: None,
        };
        let searched = searcher.search_reader(&self.matcher, text.reader(), &mut page);
        let quote = page.quoter.finish(&[&text]);
        Ok(Quoted {
            quote: searched.and(quote).map_err(FileError::reading(path))?,
            first_left_out: page.first_left_out,
        })
    }
}

pub(super) struct Counter<'a> {
    matcher: RegexMatcher,
    searcher: Searcher,
    first_only: bool,
    task: &'a Task<'a>,
}

impl Counter<'_> {
    pub fn count(&mut self, path: &Path) -> io::Result<u64> {
        let input = Cancellable { input: text::open_without_waiting(path)?, task: self.task };
        let mut count = Count { lines: 0, first_only: self.first_only };
        self.searcher.search_reader(&self.matcher, input, &mut count)?;
        Ok(count.lines)
    }
}

struct Cancellable<'a, R> {
    input: R,
    task: &'a Task<'a>,
}

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.task.proceed().map_err(io::Error::other)?;
        self.input.read(buffer)
    }
}

struct Count {
    lines: u64,
    first_only: bool,
}

impl Sink for Count {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch) -> io::Result<bool> {
        self.lines += 1;
        Ok(!self.first_only)
    }
}

/// Picks the wanted matches and their context. To it, any other match is an ordinary line.
struct Page<'a> {
    matcher: &'a RegexMatcher,
    quoter: &'a mut Quoter,
    wanted: Range<u64>,
    context: i64,
    matches_seen: u64,
    /// The number of the last line in the context of a match that is shown.
    shown_until: i64,
    /// The latest lines, in case a wanted match follows.
    held: VecDeque<Line>,
    first_left_out: Option<u64>,
}

impl Page<'_> {
    fn ordinary(&mut self, line: Line) -> bool {
        let number = line.number;
        if number <= self.shown_until {
            self.quoter.add(line);
        } else {
            self.held.push_back(line);
            self.held.pop_front_if(|oldest| oldest.number <= number - self.context);
        }
        self.matches_seen < self.wanted.end || number < self.shown_until
    }
}

impl Sink for Page<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let line = line(found.absolute_byte_offset(), found.bytes(), found.line_number());
        let index = self.matches_seen;
        self.matches_seen += 1;
        if !self.wanted.contains(&index) {
            return Ok(self.ordinary(line));
        }
        if !self.quoter.has_room() {
            self.first_left_out = Some(index);
            return Ok(false);
        }
        for before in self.held.drain(..).filter(|before| before.number >= line.number - self.context) {
            self.quoter.add_anyway(before);
        }
        self.shown_until = line.number + self.context;
        let focus = self.matcher.find(found.bytes()).ok().flatten().map_or(0, |at| at.start() as u64);
        self.quoter.add_anyway(Line { role: LineRole::Match, focus, ..line });
        Ok(self.matches_seen < self.wanted.end || self.context > 0)
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        Ok(self.ordinary(line(near.absolute_byte_offset(), near.bytes(), near.line_number())))
    }
}

fn line(start: u64, bytes: &[u8], number: Option<u64>) -> Line {
    Line { range: start..start + bytes.len() as u64, number: number.unwrap_or(0).cast_signed(), ..Line::default() }
}
