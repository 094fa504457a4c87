//! Reads what `export -p` prints: `declare -x A="b"` from bash, `export A='b'` from the others.

use std::iter::{Copied, Peekable};
use std::slice::Iter;

use super::environment::{self, Environment};

type Input<'a> = Peekable<Copied<Iter<'a, u8>>>;

pub fn parse(listing: &[u8]) -> Environment {
    let mut input = listing.iter().copied().peekable();
    let mut entries = Vec::new();
    while input.peek().is_some() {
        match line(&mut input).as_mut_slice() {
            // bash lists an array that is marked for export, but does not export it.
            [_, flags, ..] if flags.starts_with(b"-") && flags.iter().any(|flag| b"aA".contains(flag)) => {}
            [_, .., entry] => entries.push(std::mem::take(entry)),
            _ => {}
        }
    }
    environment::from_entries(entries.iter().map(Vec::as_slice))
}

/// The words up to the next newline outside quotes.
fn line(input: &mut Input<'_>) -> Vec<Vec<u8>> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    while let Some(byte) = input.next_if(|byte| *byte != b'\n') {
        match byte {
            b' ' => words.push(std::mem::take(&mut word)),
            b'\\' => word.extend(input.next()),
            b'\'' => word.extend(input.by_ref().take_while(|byte| *byte != b'\'')),
            b'"' => quoted(input, b'"', &mut word, Iterator::next),
            b'$' if input.next_if_eq(&b'\'').is_some() => quoted(input, b'\'', &mut word, c_escape),
            _ => word.push(byte),
        }
    }
    input.next();
    words.push(word);
    words
}

fn quoted<'a>(input: &mut Input<'a>, end: u8, word: &mut Vec<u8>, unescape: fn(&mut Input<'a>) -> Option<u8>) {
    while let Some(byte) = input.next().filter(|byte| *byte != end) {
        word.extend(if byte == b'\\' { unescape(input) } else { Some(byte) });
    }
}

fn c_escape(input: &mut Input<'_>) -> Option<u8> {
    Some(match input.next()? {
        b'a' => 0x07,
        b'b' => 0x08,
        b'e' | b'E' => 0x1b,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        first @ b'0'..=b'7' => {
            let digits = std::iter::from_fn(|| input.next_if(|digit| (b'0'..=b'7').contains(digit)));
            digits.take(2).fold(first - b'0', |value, digit| (value << 3) | (digit - b'0'))
        }
        other => other,
    })
}
