//! A cursor over text that may not have arrived in full.

use crate::mask::{Masker, scan::Undecided};

/// No credential is longer. This bounds what a stream holds back.
const LONGEST: usize = Masker::OVERLAP;

#[derive(Clone)]
pub(super) struct Reader<'t> {
    text: &'t [u8],
    pub at: usize,
    ended: bool,
}

impl<'t> Reader<'t> {
    pub fn new(text: &'t [u8], at: usize, ended: bool) -> Self {
        match text.get(..at + LONGEST) {
            Some(text) => Self { text, at, ended: true },
            None => Self { text, at, ended },
        }
    }

    /// The bytes read so far.
    pub fn behind(&self) -> &'t [u8] {
        &self.text[..self.at]
    }

    pub fn peek(&self) -> Result<Option<u8>, Undecided> {
        match self.text.get(self.at) {
            None if !self.ended => Err(Undecided),
            byte => Ok(byte.copied()),
        }
    }

    /// Passes `literal` if it comes next.
    pub fn eat(&mut self, literal: &str) -> Result<bool, Undecided> {
        self.eat_if(literal, <[u8]>::eq)
    }

    pub fn eat_any_case(&mut self, literal: &str) -> Result<bool, Undecided> {
        self.eat_if(literal, <[u8]>::eq_ignore_ascii_case)
    }

    fn eat_if(&mut self, literal: &str, equal: impl Fn(&[u8], &[u8]) -> bool) -> Result<bool, Undecided> {
        let rest = &self.text[self.at..];
        let common = rest.len().min(literal.len());
        if !equal(&rest[..common], &literal.as_bytes()[..common]) {
            return Ok(false);
        }
        if common < literal.len() {
            return if self.ended { Ok(false) } else { Err(Undecided) };
        }
        self.at += common;
        Ok(true)
    }

    /// Passes all the bytes that `belongs` accepts.
    pub fn run(&mut self, belongs: impl Fn(u8) -> bool) -> Result<&'t [u8], Undecided> {
        self.run_up_to(LONGEST, belongs)
    }

    pub fn run_up_to(&mut self, limit: usize, belongs: impl Fn(u8) -> bool) -> Result<&'t [u8], Undecided> {
        let start = self.at;
        while self.at - start < limit && self.peek()?.is_some_and(&belongs) {
            self.at += 1;
        }
        Ok(&self.text[start..self.at])
    }
}
