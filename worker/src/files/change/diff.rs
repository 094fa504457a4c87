//! The lines of a unified diff.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use posel_proto::{HunkHeader, LineRole, Quote};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::files::edit::Lines;
use crate::files::encoding::decode;
use crate::files::quote::{Line, Quoter};
use crate::files::text::Text;

const CONTEXT_LINES: usize = 3;
/// After this the diff is finished roughly: still right, but longer than it need be.
const COMPARISON_TIME: Duration = Duration::from_millis(500);
const OLD: usize = 0;
const NEW: usize = 1;

pub(super) struct Diff {
    pub quote: Quote,
    pub truncated: bool,
}

/// Binary content has no diff.
pub(super) fn quote(before: &[u8], after: &[u8], quoter: &mut Quoter) -> Option<io::Result<Diff>> {
    let (before, after) = (decode(before)?, decode(after)?);
    let sides = [Lines::new(&before), Lines::new(&after)];
    let [old, new] =
        sides.each_ref().map(|side| (0..side.count()).map(|index| side.with_ending(index)).collect::<Vec<_>>());
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + COMPARISON_TIME));
    let complete = group_diff_ops(operations, CONTEXT_LINES).iter().all(|hunk| quote_hunk(hunk, &sides, quoter));
    let quote = quoter.finish(&[&Text::of(&before), &Text::of(&after)]);
    Some(quote.map(|quote| Diff { quote, truncated: !complete }))
}

/// Says whether there was room for all of it.
fn quote_hunk(operations: &[DiffOp], sides: &[Lines; 2], quoter: &mut Quoter) -> bool {
    let (old_start, old_lines) = extent(operations.iter().map(DiffOp::old_range));
    let (new_start, new_lines) = extent(operations.iter().map(DiffOp::new_range));
    let mut hunk = Some(HunkHeader { old_start, old_lines, new_start, new_lines });

    let mut quote_run = |source: usize, run: Range<usize>, role: LineRole, mut counterparts: Range<usize>| {
        let (own, other) = (&sides[source], &sides[NEW - source]);
        run.into_iter().all(|index| {
            let counterpart = counterparts.next().map(|index| other.with_ending(index)).unwrap_or_default();
            let focus = own.with_ending(index).iter().zip(counterpart).take_while(|(a, b)| a == b).count() as u64;
            let Range { start, end } = own.span(index..index + 1);
            quoter.add(Line {
                source,
                range: start as u64..end as u64,
                focus,
                number: index as i64 + 1,
                role,
                hunk: hunk.take(),
            })
        })
    };
    operations.iter().all(|operation| match operation.as_tag_tuple() {
        (DiffTag::Equal, old, _) => quote_run(OLD, old, LineRole::Plain, 0..0),
        (_, old, new) => {
            quote_run(OLD, old.clone(), LineRole::Removed, new.clone()) && quote_run(NEW, new, LineRole::Added, old)
        }
    })
}

/// The first line's number and the count, on one side of a hunk. An empty side is numbered by the line before it.
fn extent(ranges: impl Iterator<Item = Range<usize>> + Clone) -> (u64, u64) {
    let count: usize = ranges.clone().map(|range| range.len()).sum();
    let start = ranges.filter(|range| count == 0 || !range.is_empty()).map(|range| range.start).next().unwrap_or(0);
    ((start + usize::from(count > 0)) as u64, count as u64)
}
