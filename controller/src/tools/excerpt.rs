//! Cutting text to what a model is given of it. The text must be masked first, or a cut could split a secret.

use posel_guard::Masker;

/// Output as a model reads it: valid UTF-8, with no terminal escapes.
pub fn readable(masker: &Masker, output: Vec<u8>) -> String {
    let text = String::from_utf8(output).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if !text.contains('\x1b') {
        return text;
    }
    // Colour in the middle of a secret hid it from the first masking.
    masker.mask(&anstream::adapter::strip_str(&text).to_string()).into_owned()
}

/// The text if it takes at most `limit` bytes as JSON, or else its start and end around a note of what is missing.
pub fn ends(text: &str, limit: usize) -> Option<String> {
    if fitting(text.chars(), limit) == text.len() {
        return None;
    }
    let room = limit.saturating_sub(80);
    let (head, rest) = text.split_at(fitting(text.chars(), room * 2 / 5));
    let (_, tail) = rest.split_at(rest.len() - fitting(rest.chars().rev(), room * 3 / 5));
    // Whole lines, unless that would cost much of the part.
    let head = head.rsplit_once('\n').filter(|(_, cut)| cut.len() < head.len() / 4).map_or(head, |(kept, _)| kept);
    let tail = tail.split_once('\n').filter(|(cut, _)| cut.len() < tail.len() / 4).map_or(tail, |(_, kept)| kept);
    let missing = text.len() - head.len() - tail.len();
    Some(format!("{head}\n[… {missing} bytes not shown …]\n{tail}"))
}

/// [`ends`], or the whole text where it fits.
pub fn fit(text: &str, limit: usize) -> String {
    ends(text, limit).unwrap_or_else(|| text.to_owned())
}

/// The start of a text, on one line.
pub fn start(text: &str, limit: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    let line = kept.split_whitespace().collect::<Vec<_>>().join(" ");
    if rest.is_empty() { line } else { line + "…" }
}

/// The end of a text.
pub fn end(text: &str, limit: usize) -> &str {
    text.split_at(text.len() - fitting(text.chars().rev(), limit)).1
}

/// How many bytes of `characters` take at most `limit` bytes as JSON.
pub fn fitting(characters: impl Iterator<Item = char>, limit: usize) -> usize {
    let mut used = 0;
    let fits = |character: &char| {
        used += escaped_width(*character);
        used <= limit
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// How many bytes a text takes as JSON.
pub fn width(text: &str) -> usize {
    text.chars().map(escaped_width).sum()
}

fn escaped_width(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        '\0'..' ' => 6,
        other => other.len_utf8(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_fits_its_limit_as_json_whatever_the_text() {
        let mut random = fastrand::Rng::with_seed(7);
        let alphabet = ['a', '\n', '"', '\0', 'ž', '🦀'];
        for _ in 0..500 {
            let text: String = (0..random.usize(..2000)).filter_map(|_| random.choice(alphabet)).collect();
            let limit = random.usize(100..3000);
            let shown = fit(&text, limit);
            assert!(serde_json::to_string(&shown).unwrap().len() <= limit + 2);
            let (head, tail) = shown
                .split_once("\n[… ")
                .map_or((&*shown, ""), |(head, rest)| (head, rest.split_once(" …]\n").unwrap().1));
            assert!(text.starts_with(head) && text.ends_with(tail));
        }
    }
}
