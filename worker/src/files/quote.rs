//! Gathers lines to show, within limits, and cuts the passages around them.

use std::io;
use std::ops::Range;

use posel_proto::{HunkHeader, LineRole, Quote, QuoteLimits, QuotedLine};

use super::text::Text;

/// What a line costs beside its text: its number and punctuation.
const LINE_OVERHEAD: u64 = 8;
/// Passages of scattered lines are mostly overlap, which the page limit does not count.
const MAX_PASSAGE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default)]
pub(super) struct Line {
    /// Which of the quoted texts it is in: a diff has two.
    pub source: usize,
    /// With its line ending.
    pub range: Range<u64>,
    /// An offset in the line that stays in view if the line is clipped.
    pub focus: u64,
    pub number: i64,
    pub role: LineRole,
    pub hunk: Option<HunkHeader>,
}

/// One result's room for quoting, shared by the quotes that it holds.
pub(super) struct Quoter {
    limits: QuoteLimits,
    shown_bytes: u64,
    passage_bytes: u64,
    /// The lines of the next quote, each with the part that is shown.
    lines: Vec<(Line, Range<u64>)>,
}

impl Quoter {
    pub fn new(limits: QuoteLimits) -> Self {
        Self { limits, shown_bytes: 0, passage_bytes: 0, lines: Vec::new() }
    }

    pub fn has_room(&self) -> bool {
        self.shown_bytes <= self.limits.page_bytes.into() && self.passage_bytes <= MAX_PASSAGE_BYTES
    }

    /// Takes the line, unless the page is full.
    pub fn add(&mut self, line: Line) -> bool {
        let room = self.has_room();
        if room {
            self.add_anyway(line);
        }
        room
    }

    pub fn add_anyway(&mut self, line: Line) {
        let shown = self.visible_part(&line);
        let overlaps = 2 * u64::from(self.limits.overlap_bytes);
        let previous = self.lines.iter().rev().find(|(other, _)| other.source == line.source);
        let gap = previous.map_or(overlaps, |(_, other)| shown.start.abs_diff(other.end).min(overlaps));
        self.shown_bytes += shown.end - shown.start + LINE_OVERHEAD;
        self.passage_bytes += shown.end - shown.start + gap;
        self.lines.push((line, shown));
    }

    fn visible_part(&self, line: &Line) -> Range<u64> {
        let width = u64::from(self.limits.line_bytes);
        // Two more, so that a line is never clipped for the sake of its ending.
        let fits = |start: u64| line.range.end - start <= width + 2;
        let centred = !fits(line.range.start) && line.focus > width * 3 / 4;
        let start =
            if centred { (line.range.start + line.focus - width / 2).min(line.range.end) } else { line.range.start };
        start..if fits(start) { line.range.end } else { start + width }
    }

    /// Makes a quote of the lines added since the last one.
    pub fn finish(&mut self, sources: &[&Text]) -> io::Result<Quote> {
        let lines = std::mem::take(&mut self.lines);
        let windows = windows(&lines, self.limits.overlap_bytes.into());
        let mut quote = Quote::default();
        for (source, window) in &windows {
            quote.passages.push(sources[*source].bytes(window.clone())?.into_owned().into());
        }
        for (line, shown) in lines {
            let index =
                windows.partition_point(|(source, window)| (*source, window.start) <= (line.source, shown.start)) - 1;
            let (passage, base) = (&quote.passages[index], windows[index].1.start);
            let [start, end] =
                [shown.start, shown.end].map(|offset| character_start(passage, (offset - base) as usize));
            let (clipped_start, clipped_end) = (shown.start > line.range.start, shown.end < line.range.end);
            let text = passage.get(start..end).unwrap_or_default();
            let bare = text.strip_suffix(b"\n").map(|rest| rest.strip_suffix(b"\r").unwrap_or(rest));
            quote.lines.push(QuotedLine {
                passage: index as u32,
                start: start as u32,
                end: (start + bare.unwrap_or(text).len()) as u32,
                number: line.number,
                role: line.role.into(),
                clipped_start,
                clipped_end,
                unterminated: bare.is_none() && !clipped_end,
                hunk: line.hunk,
            });
        }
        Ok(quote)
    }
}

/// What is shown and its overlap, in order, joined where they touch.
fn windows(lines: &[(Line, Range<u64>)], overlap: u64) -> Vec<(usize, Range<u64>)> {
    let widened = |shown: &Range<u64>| shown.start.saturating_sub(overlap)..shown.end + overlap;
    let mut windows: Vec<_> = lines.iter().map(|(line, shown)| (line.source, widened(shown))).collect();
    windows.sort_by_key(|(source, window)| (*source, window.start));
    windows.dedup_by(|(source, next), (kept_source, kept)| {
        let touches = source == kept_source && next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    windows
}

/// Moves a cut back to the start of the UTF-8 character that it falls in.
fn character_start(text: &[u8], at: usize) -> usize {
    let begins_longer_character = |back: usize| {
        let first = at.checked_sub(back).and_then(|index| text.get(index));
        first.is_some_and(|byte| byte.leading_ones() as usize > back)
    };
    let inside = text.get(at).is_some_and(|byte| byte.leading_ones() == 1)
        && text[..at].last().is_some_and(|byte| !byte.is_ascii());
    if inside { at - (1..=3).find(|&back| begins_longer_character(back)).unwrap_or(0) } else { at.min(text.len()) }
}
