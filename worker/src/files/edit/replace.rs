//! Replacing a piece of text. Each way of matching is tried only if the stricter ones found nothing.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::Edited;
use super::lines::{Leniency, Lines};
use super::mismatch::{MAX_CANDIDATES, Mismatch};
use super::rewrite::{Rewrite, Splicer};

/// `old` is not empty.
pub(in crate::files) fn replace(text: &[u8], old: &str, new: &str, all: bool) -> Result<Edited, Mismatch> {
    // Whoever writes a carriage return means line endings literally.
    if old.contains('\r') || new.contains('\r') {
        let spans = occurrences(text, old.as_bytes(), all);
        if !spans.is_empty() {
            return splice(text, &spans, all, false, |splicer, span| splicer.put(span, new.as_bytes()));
        }
    }

    let (old, new) = (old.replace("\r\n", "\n"), new.replace("\r\n", "\n"));
    let unified = UnifiedEndings::of(text);
    let spans: Vec<_> =
        occurrences(&unified.text, old.as_bytes(), all).into_iter().map(|span| unified.original(span)).collect();
    if !spans.is_empty() {
        let rewrite = Rewrite::between(pieces(&old), &pieces(&new));
        return splice(text, &spans, all, false, |splicer, span| splicer.rewrite(span, &rewrite, false));
    }

    let lines = Lines::new(text);
    let rewrite = whole_lines(&old, &new);
    let length = rewrite.old.len();
    if rewrite.old.iter().any(|line| !is_blank(line)) {
        for leniency in [Leniency::TrailingSpace, Leniency::AllSpace] {
            let seeker = lines.seeker(&rewrite.old, leniency);
            let (stride, most) = if all { (length, usize::MAX) } else { (1, MAX_CANDIDATES + 1) };
            let spans: Vec<_> =
                seeker.all_from(0, stride).take(most).map(|start| lines.span(start..start + length)).collect();
            if !spans.is_empty() {
                let reindent = leniency == Leniency::AllSpace;
                return splice(text, &spans, all, true, |splicer, span| splicer.rewrite(span, &rewrite, reindent));
            }
        }
    }
    Err(Mismatch::nearest(&lines, &rewrite.old))
}

fn splice(
    text: &[u8],
    spans: &[Range<usize>],
    all: bool,
    forgave_whitespace: bool,
    put: impl Fn(&mut Splicer, Range<usize>),
) -> Result<Edited, Mismatch> {
    if spans.len() > 1 && !all {
        return Err(Mismatch::several(spans.to_vec()));
    }
    let mut splicer = Splicer::new(text);
    spans.iter().for_each(|span| put(&mut splicer, span.clone()));
    Ok(Edited { text: splicer.finish(), replacements: spans.len() as u64, forgave_whitespace })
}

/// All that can be replaced together; or else enough, overlapping ones too, to show that there are several.
fn occurrences(text: &[u8], wanted: &[u8], all: bool) -> Vec<Range<usize>> {
    let finder = Finder::new(wanted);
    let (stride, most) = if all { (wanted.len(), usize::MAX) } else { (1, MAX_CANDIDATES + 1) };
    let first_from = |from: usize| Some(from + finder.find(text.get(from..)?)?);
    let starts = std::iter::successors(first_from(0), |previous| first_from(previous + stride));
    starts.take(most).map(|start| start..start + wanted.len()).collect()
}

fn pieces(text: &str) -> Vec<&[u8]> {
    text.split('\n').map(str::as_bytes).collect()
}

/// The edit as whole lines, less the blank lines that both sides have at their edges.
fn whole_lines<'a>(old: &'a str, new: &'a str) -> Rewrite<'a> {
    let [old, new] = [old, new].map(|text| text.lines().map(str::as_bytes).collect::<Vec<_>>());
    let both_blank = |(old, new): &(&&[u8], &&[u8])| is_blank(old) && is_blank(new);
    let leading = old.iter().zip(&new).take_while(both_blank).count();
    let (old, new) = (&old[leading..], &new[leading..]);
    let trailing = old.iter().rev().zip(new.iter().rev()).take_while(both_blank).count();
    Rewrite::between(old[..old.len() - trailing].to_vec(), &new[..new.len() - trailing])
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

/// A text with each CRLF turned into LF, and the way back.
struct UnifiedEndings<'a> {
    text: Cow<'a, [u8]>,
    /// Where in `text` the line feeds are that lost their carriage return.
    shortened: Vec<usize>,
}

impl<'a> UnifiedEndings<'a> {
    fn of(original: &'a [u8]) -> Self {
        let (mut text, mut shortened, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in memmem::find_iter(original, b"\r\n") {
            text.extend_from_slice(&original[copied..at]);
            shortened.push(text.len());
            copied = at + 1;
        }
        if shortened.is_empty() {
            return Self { text: Cow::Borrowed(original), shortened };
        }
        text.extend_from_slice(&original[copied..]);
        Self { text: Cow::Owned(text), shortened }
    }

    fn original(&self, span: Range<usize>) -> Range<usize> {
        let widened = |offset: usize| offset + self.shortened.partition_point(|&at| at < offset);
        widened(span.start)..widened(span.end)
    }
}
