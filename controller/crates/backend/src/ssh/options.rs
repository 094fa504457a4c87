//! A host's settings as `ssh -G` prints them, and the patterns and tokens that they are written in.

use std::collections::BTreeMap;

use crate::ConnectError;

/// Values by lower-case keyword. Where only one can apply, it is the first.
#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct Options(BTreeMap<String, Vec<String>>);

impl Options {
    pub fn parse(text: &str) -> Self {
        let mut options = Self::default();
        for (keyword, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            options.add(keyword, value);
        }
        options
    }

    pub fn add(&mut self, keyword: &str, value: &str) {
        self.0.entry(keyword.to_lowercase()).or_default().push(value.to_owned());
    }

    pub fn all(&self, keyword: &str) -> &[String] {
        self.0.get(keyword).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all(keyword).first().map(String::as_str).filter(|value| *value != "none")
    }

    pub fn is_on(&self, keyword: &str) -> bool {
        matches!(self.get(keyword), Some("yes" | "true"))
    }

    pub fn is_off(&self, keyword: &str) -> bool {
        matches!(self.get(keyword), Some("no" | "false" | "off"))
    }

    pub fn number(&self, keyword: &str) -> Option<u32> {
        self.get(keyword)?.parse().ok()
    }

    /// Whether a comma-separated list has a name. A list that is not set has them all.
    pub fn allows(&self, keyword: &str, name: &str) -> bool {
        self.get(keyword).is_none_or(|list| list.split(',').any(|allowed| allowed == name))
    }

    /// Paths are printed without their quotes, so a word that does not start one belongs to the one before.
    pub fn paths(&self, keyword: &str) -> Vec<String> {
        let mut paths = Vec::<String>::new();
        for word in self.get(keyword).into_iter().flat_map(|list| list.split(' ')) {
            match paths.last_mut() {
                Some(path) if !word.starts_with(['/', '~']) => *path = format!("{path} {word}"),
                _ => paths.push(word.to_owned()),
            }
        }
        paths
    }
}

/// Replaces each `%x` by its value.
pub(super) fn expand_tokens(text: &str, value: impl Fn(char) -> Option<String>) -> Result<String, ConnectError> {
    let mut expanded = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            expanded.push(character);
            continue;
        }
        let token = characters.next().unwrap_or(' ');
        let value = if token == '%' { Some(token.into()) } else { value(token) };
        expanded += &value.ok_or_else(|| ConnectError::Refused(format!("unknown token %{token} in {text:?}")))?;
    }
    Ok(expanded)
}

/// Matches a pattern in which only `*` and `?` are special: `[host]:2222` means itself.
pub(super) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
    let (mut in_pattern, mut in_text, mut last_star) = (0, 0, None);
    while let Some(&byte) = text.get(in_text) {
        match (pattern.get(in_pattern), last_star) {
            (Some(b'*'), _) => {
                in_pattern += 1;
                last_star = Some((in_pattern, in_text));
            }
            (Some(&wanted), _) if wanted == b'?' || wanted == byte => {
                (in_pattern, in_text) = (in_pattern + 1, in_text + 1);
            }
            (_, Some((after_star, taken))) => {
                (in_pattern, in_text) = (after_star, taken + 1);
                last_star = Some((in_pattern, in_text));
            }
            (_, None) => return false,
        }
    }
    pattern.iter().skip(in_pattern).all(|&byte| byte == b'*')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stars_and_question_marks_are_wild() {
        for (pattern, text, expected) in [
            ("*.example.org", "a.b.example.org", true),
            ("*.example.org", "example.org", false),
            ("web??", "web01", true),
            ("web??", "web1", false),
            ("[10.0.0.*]:2222", "[10.0.0.7]:2222", true),
            ("[ab]", "a", false),
            ("a*b*", "aab", true),
        ] {
            assert_eq!(wildcard_matches(pattern, text), expected, "{pattern} on {text}");
        }
    }

    #[test]
    fn a_path_may_hold_spaces() {
        let options = Options::parse("userknownhostsfile /home/Jan Novak/hosts ~/other\nglobalknownhostsfile none");
        assert_eq!(options.paths("userknownhostsfile"), ["/home/Jan Novak/hosts", "~/other"]);
        assert!(options.paths("globalknownhostsfile").is_empty());
    }

    #[test]
    fn tokens_are_replaced_once() {
        let host = |token| (token == 'h').then(|| "%p".to_owned());
        assert_eq!(expand_tokens("nc %h 100%%", host).unwrap(), "nc %p 100%");
        assert!(expand_tokens("%z", host).unwrap_err().to_string().contains("%z"));
    }
}
