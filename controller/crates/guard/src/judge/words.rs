//! Turns syntax into the words that a program would get, as far as they can be known.

use std::ops::Range;

use super::{Input, Judge, syntax::Syntax};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Word {
    /// Without quoting. An expansion whose value is unknown stays as it was written.
    pub text: String,
    /// Whether there is such an expansion.
    pub opaque: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), opaque: false }
    }

    pub fn unknown(text: &str) -> Self {
        Self { text: text.to_owned(), opaque: true }
    }

    /// A part of this word, such as an option's value.
    pub fn part(&self, text: &str) -> Self {
        Self { text: text.to_owned(), opaque: self.opaque && text.contains(['$', '`']) }
    }

    pub fn joined(words: &[Self]) -> Self {
        let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
        Self { text: texts.join(" "), opaque: words.iter().any(|word| word.opaque) }
    }

    /// Whether even the start of the word is unknown.
    pub fn is_unknown(&self) -> bool {
        self.opaque && self.text.starts_with(['$', '`'])
    }

    fn append(&mut self, other: &Self) {
        self.text.push_str(&other.text);
        self.opaque |= other.opaque;
    }
}

impl Judge {
    /// The words of neighbouring nodes. Commands substituted in them are judged on the way.
    pub(super) fn words(&mut self, nodes: &[Syntax]) -> Vec<Word> {
        let (mut words, mut previous_end) = (Vec::<Word>::new(), None);
        for syntax in nodes {
            let word = self.word(*syntax);
            let gap = previous_end.and_then(|end| syntax.source.get(end..syntax.node.start_byte()));
            let is_bare_variable = syntax.text().starts_with('$') && !syntax.text().contains(['\'', '"']);
            match words.last_mut() {
                // The grammar ends a word at a line continuation; the shell does not.
                Some(last) if matches!(gap, Some("" | "\\\n")) => last.append(&word),
                _ if is_bare_variable && !word.opaque => words.extend(word.text.split_whitespace().map(Word::literal)),
                _ => words.push(word),
            }
            previous_end = Some(syntax.node.end_byte());
        }
        words
    }

    pub(super) fn word(&mut self, syntax: Syntax) -> Word {
        let word = self.expand(syntax);
        if !self.spend(word.text.len() + 1) {
            return Word::default();
        }
        if self.protected.is_named_by(&word.text, self.scope.directory.as_deref()) {
            self.ask_regardless("names Posel's own configuration, secrets or database");
        }
        word
    }

    fn expand(&mut self, syntax: Syntax) -> Word {
        let text = syntax.text();
        let inside = |open: usize| text.get(open..text.len().saturating_sub(1)).unwrap_or_default();
        match syntax.kind() {
            "raw_string" => Word::literal(inside(1)),
            "ansi_c_string" => Word::literal(&ansi_c(inside(2))),
            "string" => {
                self.interpolated(syntax, syntax.node.start_byte() + 1..syntax.node.end_byte().saturating_sub(1))
            }
            "command_name" | "concatenation" | "translated_string" => {
                let mut word = Word::default();
                for part in
                    syntax.children().into_iter().filter(|part| part.kind() != "$" || syntax.kind() == "concatenation")
                {
                    word.append(&self.expand(part));
                }
                word
            }
            "simple_expansion" | "expansion" | "command_substitution" | "arithmetic_expansion" | "array" => {
                self.expansion(syntax)
            }
            "process_substitution" => {
                self.statement(syntax, &Input::Unseen, &[]);
                Word::literal("/dev/fd/63")
            }
            _ if syntax.node.named_child_count() > 0 && syntax.kind() != "brace_expression" => self.expansion(syntax),
            _ => self.unescaped(text, false),
        }
    }

    fn expansion(&mut self, syntax: Syntax) -> Word {
        self.statement(syntax, &Input::Unseen, &[]);
        let text = syntax.text().trim_start();
        // Escaped backticks nest, which the grammar does not follow.
        if text.starts_with('`') && text.contains("\\`") {
            self.unparsed();
        }
        let name = text.trim_start_matches(['$', '{']).trim_end_matches('}');
        let word = match (self.scope.variables.get(name), name) {
            (Some(Some(value)), _) => value.clone(),
            (None, "HOME") => Word::literal("~"),
            (None, "PWD" | "(pwd)") => Word::literal("."),
            (None, "TMPDIR" | "TMPDIR:-/tmp" | "(mktemp)" | "(mktemp -d)") => Word::literal("/tmp/tmp"),
            // These give a plain name, never a path or an option.
            (None, "USER" | "HOSTNAME" | "POSEL_TARGET" | "RANDOM" | "$" | "(hostname)" | "(whoami)") => {
                Word::literal(text)
            }
            (None, _) if name.starts_with("(date ") && !name.contains(['/', ';', '|', '&']) => Word::literal(text),
            _ => Word::unknown(text),
        };
        if self.spend(word.text.len()) { word } else { Word::default() }
    }

    /// The part `range` of a double-quoted string or a here-document.
    pub(super) fn interpolated(&mut self, syntax: Syntax, range: Range<usize>) -> Word {
        let (mut word, mut at) = (Word::default(), range.start);
        for part in syntax.named_children().into_iter().filter(|part| !part.kind().ends_with("_content")) {
            // The grammar counts white space before an expansion as part of it.
            let start = part.node.end_byte() - part.text().trim_start().len();
            word.append(&self.unescaped(syntax.source.get(at..start).unwrap_or_default(), true));
            word.append(&self.expansion(part));
            at = part.node.end_byte();
        }
        word.append(&self.unescaped(syntax.source.get(at..range.end).unwrap_or_default(), true));
        word
    }

    /// Text that the grammar took for plain. Where the shell would see more in it, the parse cannot be trusted.
    fn unescaped(&mut self, text: &str, quoted: bool) -> Word {
        let (mut plain, mut chars, mut misread) = (String::with_capacity(text.len()), text.chars(), false);
        while let Some(c) = chars.next() {
            match (c, chars.clone().next()) {
                ('\\', Some(next)) if !quoted || "$`\"\\\n".contains(next) => {
                    plain.extend(chars.next().filter(|c| *c != '\n'))
                }
                ('`', _) | ('$', Some('(')) => misread = true,
                ('\n', _) if !quoted => misread = true,
                _ => plain.push(c),
            }
        }
        if misread {
            self.unparsed();
        }
        Word { text: plain, opaque: false }
    }
}

/// Decodes the inside of `$'…'`.
fn ansi_c(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        plain.push_str(before);
        let mut chars = escape.chars();
        let (radix, most, digits) = match chars.next() {
            Some('x') => (16, 2, chars.as_str()),
            Some('u') => (16, 4, chars.as_str()),
            Some('U') => (16, 8, chars.as_str()),
            Some('0'..='7') => (8, 3, escape),
            other => {
                plain.extend(
                    other.map(|c| [('n', '\n'), ('t', '\t'), ('r', '\r')].iter().find(|e| e.0 == c).map_or(c, |e| e.1)),
                );
                text = chars.as_str();
                continue;
            }
        };
        let (number, rest) = digits.split_at(digits.chars().take(most).take_while(|c| c.is_digit(radix)).count());
        plain.extend(u32::from_str_radix(number, radix).ok().and_then(char::from_u32));
        text = rest;
    }
    plain + text
}
