//! Finds credentials that nobody registered, by their form.

mod forms;
mod reader;

use std::sync::LazyLock;

use forms::{FORMS, Form};
use reader::Reader;

use super::{
    scan::{Finder, Found, Undecided},
    sieve::Sieve,
};

const TOKEN: &str = "REDACTED_TOKEN";
const PASSWORD: &str = "REDACTED_PASSWORD";
const PRIVATE_KEY: &str = "REDACTED_PRIVATE_KEY";
/// Next to a gap in a stream: what may be part of a secret.
pub(super) const FRAGMENT: &str = "REDACTED_FRAGMENT";

/// How many bytes before a match decide whether it starts a word.
pub(super) const LOOK_BEHIND: usize = 3;

pub(super) fn is_label(name: &str) -> bool {
    [TOKEN, PASSWORD, PRIVATE_KEY, FRAGMENT].contains(&name)
}

pub(super) struct Shapes {
    /// The texts with which forms begin, sorted.
    openings: Vec<(String, Form)>,
    sieve: Sieve<3>,
}

impl Shapes {
    pub fn shared() -> &'static Self {
        static SHAPES: LazyLock<Shapes> = LazyLock::new(|| {
            let mut openings: Vec<_> = FORMS
                .iter()
                .flat_map(|(openings, form)| openings.split(' ').map(|opening| (opening.to_owned(), *form)))
                .collect();
            openings.sort_by(|a, b| a.0.cmp(&b.0));
            Shapes { sieve: Sieve::new(openings.iter().map(|(opening, _)| opening)), openings }
        });
        &SHAPES
    }

    fn match_at(&self, text: &[u8], start: usize, ended: bool) -> Result<Option<Found<'static>>, Undecided> {
        let first = text[start];
        if first.is_ascii_alphanumeric() && !starts_word(&text[..start]) {
            return Ok(None);
        }
        let from = self.openings.partition_point(|(opening, _)| opening.as_bytes()[0] < first);
        for (opening, form) in self.openings[from..].iter().take_while(|(opening, _)| opening.as_bytes()[0] == first) {
            let mut reader = Reader::new(text, start, ended);
            if reader.eat(opening)?
                && let Some(span) = form.read(start, &mut reader)?
            {
                return Ok(Some(Found::Secret { resume: span.end, span, name: form.label() }));
            }
        }
        Ok(None)
    }
}

impl Finder for Shapes {
    fn find(&self, text: &[u8], mut from: usize, ended: bool) -> Found<'_> {
        while let Some(start) = self.sieve.next(text, from) {
            match self.match_at(text, start, ended) {
                Ok(Some(found)) => return found,
                Ok(None) => from = start + 1,
                Err(Undecided) => return Found::ClearUntil(start),
            }
        }
        Found::ClearUntil(text.len())
    }

    fn cut_off_end(&self, text: &[u8], ended: bool) -> Result<usize, Undecided> {
        forms::cut_off_end(&mut Reader::new(text, 0, ended))
    }
}

/// Escapes (`\n`, `%3D`) and terminal colours end in a letter or digit, yet a word starts after them.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] => true,
        [.., b'[', b'm' | b'K'] | [.., b'[' | b';' | b'0'..=b'9', b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
