//! Styled text, and filling lines with it.

use anstyle::Style;
use unicode_width::UnicodeWidthChar;

use crate::render::style::{PLAIN, paint};

/// Clean text, with the style of each letter.
pub type Styled = Vec<(char, Style)>;

pub fn styled(style: Style, text: &str) -> impl Iterator<Item = (char, Style)> {
    text.chars().map(move |letter| (letter, style))
}

pub fn width(text: &[(char, Style)]) -> usize {
    text.iter().map(|(letter, _)| letter.width().unwrap_or(0)).sum()
}

pub fn painted(text: &[(char, Style)]) -> String {
    let run = |run: &[(char, Style)]| {
        let style = run.first().map_or(PLAIN, |(_, style)| *style);
        paint(style, run.iter().map(|(letter, _)| letter).collect::<String>())
    };
    text.chunk_by(|one, next| one.1 == next.1).map(run).collect()
}

/// Breaks at spaces and newlines. A longer word stays whole, so that a path or an address can be copied.
pub fn wrap(text: &[(char, Style)], columns: usize) -> Vec<Styled> {
    let mut lines = Vec::new();
    for hard_line in text.split(|(letter, _)| *letter == '\n') {
        let (mut line, mut used) = (Styled::new(), 0);
        for word in hard_line.split_inclusive(|(letter, _)| *letter == ' ') {
            if used > 0 && used + width(trimmed(word)) > columns {
                lines.push(trimmed(&line).to_vec());
                (line, used) = (Styled::new(), 0);
            }
            line.extend(word);
            used += width(word);
        }
        lines.push(trimmed(&line).to_vec());
    }
    lines
}

fn trimmed(mut text: &[(char, Style)]) -> &[(char, Style)] {
    while let [rest @ .., (' ', _)] = text {
        text = rest;
    }
    text
}
