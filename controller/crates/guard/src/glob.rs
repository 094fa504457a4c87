//! Wildcards as in the shell's `case`: `*`, `?` and `[a-z]`, with no special role for `/`.
//!
//! Patterns are matched as they are, since compiling hundreds to use each once would cost far more.

pub fn matches(pattern: &str, text: &str) -> bool {
    match_by(pattern, text, |c| c)
}

pub(crate) fn matches_any_case(pattern: &str, text: &str) -> bool {
    match_by(pattern, text, |c| c.to_ascii_lowercase())
}

/// The pattern that matches `text` and nothing else.
pub(crate) fn escape(text: &str) -> String {
    text.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]")
}

fn match_by(mut pattern: &str, mut text: &str, fold: impl Fn(char) -> char) -> bool {
    let mut last_star = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            (pattern, last_star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((c, rest_of_text)) = split_first(text) else { return pattern.is_empty() };
        if let Some(rest) = step(pattern, fold(c), &fold) {
            (pattern, text) = (rest, rest_of_text);
        } else if let Some((after_star, taken_from)) = last_star
            && let Some((_, rest)) = split_first(taken_from)
        {
            (pattern, text, last_star) = (after_star, rest, Some((after_star, rest)));
        } else {
            return false;
        }
    }
}

/// The rest of `pattern`, if its first element accepts `c`.
fn step<'p>(pattern: &'p str, c: char, fold: &impl Fn(char) -> char) -> Option<&'p str> {
    let (first, rest) = split_first(pattern)?;
    if first == '['
        && let Some((class, rest)) = rest.split_once(']').filter(|(class, _)| !class.is_empty())
    {
        let members: Vec<char> = class.strip_prefix('!').unwrap_or(class).chars().map(fold).collect();
        let in_range = members.windows(3).any(|range| range[1] == '-' && (range[0]..=range[2]).contains(&c));
        return ((in_range || members.contains(&c)) != class.starts_with('!')).then_some(rest);
    }
    (first == '?' || fold(first) == c).then_some(rest)
}

fn split_first(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    chars.next().map(|first| (first, chars.as_str()))
}
