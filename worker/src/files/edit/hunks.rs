//! Finding the place of each hunk of a patch, and applying them all.

use std::ops::Range;

use memchr::memmem;

use super::Edited;
use super::lines::{Leniency, Lines, Seeker};
use super::mismatch::{MAX_CANDIDATES, Mismatch};
use super::rewrite::{Rewrite, Splicer, Step};
use super::v4a::Hunk;

struct Placed<'a> {
    index: usize,
    lines: Range<usize>,
    rewrite: &'a Rewrite<'a>,
    leniency: Leniency,
}

pub(in crate::files) fn apply_hunks(text: &[u8], hunks: &[Hunk]) -> Result<Edited, Mismatch> {
    let lines = Lines::new(text);
    let mut placed: Vec<Placed> = Vec::new();
    for (index, hunk) in hunks.iter().enumerate() {
        // Hunks normally come in the file's order, and that tells repeated text apart.
        let after_previous = placed.last().map_or(0, |previous| previous.lines.end);
        let (starts, leniency) = starts(&lines, hunk, after_previous);
        let covered = |start: usize| start..start + hunk.rewrite.old.len();
        match starts[..] {
            [start] => placed.push(Placed { index, lines: covered(start), rewrite: &hunk.rewrite, leniency }),
            [] if hunk.rewrite.old.is_empty() => {
                let anchors: Vec<_> = hunk.anchors.iter().map(|anchor| anchor.as_bytes()).collect();
                return Err(Mismatch::nearest(&lines, &anchors).in_hunk(index));
            }
            [] => return Err(Mismatch::nearest(&lines, &hunk.rewrite.old).in_hunk(index)),
            _ => {
                return Err(
                    Mismatch::several(starts.iter().map(|&start| lines.span(covered(start))).collect()).in_hunk(index)
                );
            }
        }
    }

    placed.sort_by_key(|hunk| (hunk.lines.start, hunk.lines.end));
    let mut splicer = Splicer::new(text);
    let mut done = 0;
    for hunk in &placed {
        let shared = done.max(hunk.lines.start) - hunk.lines.start;
        let Some(rest) = without_leading_context(hunk.rewrite, shared) else {
            return Err(Mismatch::overlapping(lines.span(hunk.lines.clone())).in_hunk(hunk.index));
        };
        splicer.rewrite(
            lines.span(hunk.lines.start + shared..hunk.lines.end),
            &rest,
            hunk.leniency == Leniency::AllSpace,
        );
        done = hunk.lines.end;
    }
    let forgave_whitespace = placed.iter().any(|hunk| hunk.leniency != Leniency::Exact);
    Ok(Edited { text: splicer.finish(), replacements: hunks.len() as u64, forgave_whitespace })
}

/// Neighbouring hunks may share lines, as long as the later one only has them as context.
fn without_leading_context<'a>(rewrite: &Rewrite<'a>, count: usize) -> Option<Rewrite<'a>> {
    let (context, rest) = rewrite.steps.split_at_checked(count)?;
    if !context.iter().cloned().eq((0..count).map(Step::Keep)) {
        return None;
    }
    let shifted = rest.iter().map(|step| match *step {
        Step::Keep(old) => Step::Keep(old - count),
        Step::Add { text, like } => Step::Add { text, like: like.saturating_sub(count) },
    });
    Some(Rewrite { old: rewrite.old[count..].to_vec(), steps: shifted.collect() })
}

/// The lines at which the hunk could start, under the strictest comparison that finds any.
fn starts(lines: &Lines, hunk: &Hunk, after_previous: usize) -> (Vec<usize>, Leniency) {
    let anchors = [after_previous, 0].map(|from| anchor_lines(lines, &hunk.anchors, from));
    let anchors = anchors.into_iter().find(|found| !found.is_empty()).unwrap_or_default();
    let old = &hunk.rewrite.old;
    if old.is_empty() {
        let appends = hunk.at_end || hunk.anchors.is_empty();
        let starts = if appends { vec![lines.count()] } else { anchors.iter().map(|anchor| anchor + 1).collect() };
        return (starts, Leniency::Exact);
    }

    let ending_the_file = lines.count().saturating_sub(old.len());
    let search = |seeker: Seeker| {
        let everywhere_from = |from| seeker.all_from(from, 1).take(MAX_CANDIDATES).collect::<Vec<_>>();
        if hunk.at_end {
            return everywhere_from(ending_the_file);
        }
        if !anchors.is_empty() {
            return first_after_each(&seeker, &anchors, after_previous);
        }
        let in_order = everywhere_from(after_previous);
        if in_order.is_empty() { everywhere_from(0) } else { in_order }
    };
    let attempts =
        Leniency::STRICTEST_FIRST.into_iter().map(|leniency| (search(lines.seeker(old, leniency)), leniency));
    attempts.into_iter().find(|(starts, _)| !starts.is_empty()).unwrap_or((Vec::new(), Leniency::Exact))
}

/// An anchor means the first match from there on. Several lines may fit the anchor, and then they have to agree.
fn first_after_each(seeker: &Seeker, anchors: &[usize], after_previous: usize) -> Vec<usize> {
    let mut starts: Vec<usize> = Vec::new();
    for &anchor in anchors {
        if starts.last().is_some_and(|&start| anchor <= start) {
            continue;
        }
        // A second hunk under one anchor goes on from the first.
        match seeker.first_from(anchor.max(after_previous)).or_else(|| seeker.first_from(anchor)) {
            Some(start) if starts.len() < MAX_CANDIDATES => starts.push(start),
            _ => break,
        }
    }
    starts.dedup();
    starts
}

/// The lines that the last anchor can mean: those equal to it or, failing that, those that contain it.
fn anchor_lines(lines: &Lines, anchors: &[&str], from: usize) -> Vec<usize> {
    let mut found = Vec::new();
    for (depth, anchor) in anchors.iter().enumerate() {
        let offset = lines.span(0..found.first().copied().unwrap_or(from)).end;
        let mut containing: Vec<_> =
            memmem::find_iter(&lines.text[offset..], anchor).map(|at| lines.containing(offset + at)).collect();
        containing.dedup();
        let equal: Vec<_> =
            containing.iter().copied().filter(|&line| lines.bare(line).trim_ascii() == anchor.as_bytes()).collect();
        let fitting = if equal.is_empty() { containing } else { equal };
        found = if depth == 0 {
            fitting
        } else {
            let inside = |outer: &usize| fitting.get(fitting.partition_point(|line| line <= outer)).copied();
            found.iter().filter_map(inside).collect()
        };
        found.dedup();
    }
    found
}
