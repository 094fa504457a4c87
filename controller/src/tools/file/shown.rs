//! A worker's quotes as text. Secrets are found in the whole passages, and only then are the lines cut out.

use std::fmt::Write;

use posel_guard::{Hidden, Masker};
use posel_proto::{LineRole, Quote, QuoteLimits, QuotedLine};

pub const LINE_BYTES: u32 = 2000;

pub fn limits(page_bytes: usize) -> QuoteLimits {
    let page_bytes = page_bytes.try_into().unwrap_or(u32::MAX);
    QuoteLimits { line_bytes: LINE_BYTES, page_bytes, overlap_bytes: Masker::OVERLAP as u32 }
}

pub struct ShownLine<'a> {
    pub place: &'a QuotedLine,
    /// Masked, with `…` where the line goes on.
    pub text: String,
}

impl ShownLine<'_> {
    pub fn numbered(&self) -> String {
        format!("{}|{}", self.place.number, self.text)
    }
}

/// Every line of a secret that has several shows the mask, so the numbers stay true.
pub fn lines<'a>(quote: &'a Quote, masker: &Masker) -> Vec<ShownLine<'a>> {
    let secrets: Vec<_> = quote.passages.iter().map(|passage| masker.find(passage)).collect();
    let show = |place: &'a QuotedLine| {
        let index = place.passage as usize;
        let text = masked(quote.passages.get(index)?, secrets.get(index)?, place.start as usize, place.end as usize)?;
        let ellipsis = |clipped: bool| if clipped { "…" } else { "" };
        let text =
            [ellipsis(place.clipped_start), &String::from_utf8_lossy(&text), ellipsis(place.clipped_end)].concat();
        Some(ShownLine { place, text })
    };
    quote.lines.iter().filter_map(show).collect()
}

fn masked(passage: &[u8], secrets: &[Hidden], start: usize, end: usize) -> Option<Vec<u8>> {
    let (mut text, mut at) = (Vec::new(), start);
    let first = secrets.partition_point(|secret| secret.range.end <= start);
    for secret in secrets[first..].iter().take_while(|secret| secret.range.start < end) {
        text.extend_from_slice(passage.get(at..secret.range.start.max(at))?);
        text.extend_from_slice(secret.mask.as_bytes());
        at = secret.range.end.min(end);
    }
    text.extend_from_slice(passage.get(at..end)?);
    Some(text)
}

/// Numbered lines, with a break where some are left out.
pub fn excerpt(quote: &Quote, masker: &Masker) -> String {
    let lines = lines(quote, masker);
    let runs = lines.chunk_by(|line, next| line.place.number.checked_add(1) == Some(next.place.number));
    let numbered = |run: &[ShownLine]| run.iter().map(ShownLine::numbered).collect::<Vec<_>>().join("\n");
    runs.map(numbered).collect::<Vec<_>>().join("\n--\n")
}

/// The hunks of a unified diff.
pub fn hunks(quote: &Quote, masker: &Masker) -> String {
    let mut diff = String::new();
    for ShownLine { place, text } in lines(quote, masker) {
        if let Some(hunk) = place.hunk {
            let _ =
                writeln!(diff, "@@ -{},{} +{},{} @@", hunk.old_start, hunk.old_lines, hunk.new_start, hunk.new_lines);
        }
        let sign = match place.role() {
            LineRole::Removed => "-",
            LineRole::Added => "+",
            LineRole::Plain | LineRole::Match => " ",
        };
        diff.extend([sign, &text, if place.unterminated { "\n\\ No newline at end of file\n" } else { "\n" }]);
    }
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cut_shows_a_part_of_a_secret() {
        let masker = Masker::new([("KEY".to_owned(), "QWXZ-JVKY\nZXWQ-YKVJ".to_owned())], true);
        let passage = "a=QWXZ-JVKY\nZXWQ-YKVJ;b";
        for start in 0..=passage.len() as u32 + 1 {
            for end in 0..=passage.len() as u32 + 1 {
                let quote = Quote {
                    passages: vec![passage.into()],
                    lines: vec![QuotedLine { start, end, ..Default::default() }],
                };
                let shown = excerpt(&quote, &masker).replace("***KEY***", "");
                assert!(!shown.contains(char::is_uppercase), "{start}..{end}: {shown}");
                assert!((start, end) != (0, 23) || shown == "0|a=;b");
            }
        }
    }
}
