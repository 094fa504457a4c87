//! The `.env` format.
//!
//! The libraries for it expand `$NAME` inside values, which silently turns a password into another one, and quote
//! the offending line in their errors. Here a value is taken as written, and a message never shows one.

use std::ops::Range;

use crate::LineError;

/// Each is a secret, which all output is searched for in several spellings.
const MAX_ENTRIES: usize = 10_000;

pub(crate) const NAME_RULE: &str = "a name is letters, digits and `_`, and does not start with a digit";

pub(crate) struct Entry {
    pub name: String,
    pub value: String,
    /// The whole lines that hold the entry.
    lines: Range<usize>,
    /// The value with its quotes.
    written: Range<usize>,
}

pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The entries in order. A name may come twice; as in a shell, the last one counts.
pub(crate) fn parse(text: &str) -> Result<Vec<Entry>, LineError> {
    let mut entries = Vec::new();
    let mut rest = text;
    let offset = |rest: &str| text.len() - rest.len();
    while !rest.is_empty() {
        let start = offset(rest);
        let fail = |message: &str| LineError::new(text[..start].matches('\n').count() + 1, message);
        let (line, next) = split_line(rest);
        if is_blank(line) || only_exports(line) {
            rest = next;
            continue;
        }
        let (left, _) = line.split_once('=').ok_or_else(|| fail("expected NAME=value"))?;
        let name = left.trim();
        let name = name.strip_prefix("export").filter(|name| name.starts_with(BLANKS)).map_or(name, str::trim_start);
        if !is_name(name) {
            return Err(fail(NAME_RULE));
        }
        if entries.len() == MAX_ENTRIES {
            return Err(fail(&format!("past the limit of {MAX_ENTRIES} entries")));
        }
        let after_equals = &rest[left.len() + 1..];
        let written = after_equals.trim_start_matches(BLANKS);
        let (written, (value, after)) = if written.starts_with(['"', '\'']) {
            (written, quoted(written).ok_or_else(|| fail(&format!("the quote after {name}= is never closed")))?)
        } else if has_typographic_quotes(&bare(after_equals).0) {
            return Err(fail(&format!("the quotes around {name}'s value are typographic; use \" or '")));
        } else {
            (after_equals, bare(after_equals))
        };
        let (trailing, next) = split_line(after);
        if !is_blank(trailing) {
            return Err(fail(&format!("there is text after the closing quote of {name}")));
        }
        let (lines, written) = (start..offset(next), offset(written)..offset(after));
        entries.push(Entry { name: name.to_owned(), value, lines, written });
        rest = next;
    }
    Ok(entries)
}

const BLANKS: [char; 2] = [' ', '\t'];

fn split_line(text: &str) -> (&str, &str) {
    text.split_at(
        text.find(['\n', '\r']).map_or(text.len(), |end| end + if text[end..].starts_with("\r\n") { 2 } else { 1 }),
    )
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

/// `export A B`, as a shell script has it after `A=1`.
fn only_exports(line: &str) -> bool {
    let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
    words.next() == Some("export") && words.all(is_name)
}

/// What a word processor or a chat makes of quotes. They may be meant as quotes, or as part of a password.
fn has_typographic_quotes(value: &str) -> bool {
    let quotes = ['“', '”', '„', '‘', '’', '‚'];
    value.strip_prefix(quotes).is_some_and(|rest| rest.ends_with(quotes))
}

/// A value without quotes ends with its line, or at a `#` that follows a blank.
fn bare(text: &str) -> (String, &str) {
    let (line, _) = split_line(text);
    let comment = line.match_indices('#').map(|(at, _)| at).find(|&at| line[..at].ends_with(BLANKS));
    let value = line[..comment.unwrap_or(line.len())].trim_end();
    (value.trim_start().to_owned(), &text[value.len()..])
}

/// Reads quoted pieces that follow one another, so that the shell's `'it'\''s'` is one value.
fn quoted(mut text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    loop {
        if let Some(rest) = text.strip_prefix("\\'") {
            value.push('\'');
            text = rest;
            continue;
        }
        let mut chars = text.chars();
        let Some(quote @ ('"' | '\'')) = chars.next() else { return Some((value, text)) };
        loop {
            match chars.next()? {
                c if c == quote => break,
                '\r' if chars.as_str().starts_with('\n') => {}
                '\\' if quote == '"' => match chars.next()? {
                    'n' => value.push('\n'),
                    'r' => value.push('\r'),
                    't' => value.push('\t'),
                    c @ ('"' | '\\' | '$' | '`') => value.push(c),
                    c => value.extend(['\\', c]),
                },
                c => value.push(c),
            }
        }
        text = chars.as_str();
    }
}

/// Spells a value so that a shell which sources the file expands nothing either.
fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/+=@%".contains(c)) {
        return value.to_owned();
    }
    if !value.contains(['\'', '\r']) {
        return format!("'{value}'");
    }
    let escaped = ["\\", "\"", "$", "`"].iter().fold(value.to_owned(), |text, c| text.replace(c, &format!("\\{c}")));
    format!("\"{}\"", escaped.replace('\r', "\\r"))
}

/// The text with `name` set to `value`, or without it. Everything else stays as it is.
pub(crate) fn replace(text: &str, name: &str, value: Option<&str>) -> Result<String, LineError> {
    let entries = parse(text)?;
    let mut value = value.map(quote);
    let mut edited = text.to_owned();
    for entry in entries.into_iter().rev().filter(|entry| entry.name == name) {
        match value.take() {
            Some(value) if text[entry.written.end..].starts_with('#') => {
                edited.replace_range(entry.written, &format!("{value} "));
            }
            Some(value) => edited.replace_range(entry.written, &value),
            None => edited.replace_range(entry.lines, ""),
        }
    }
    if let Some(value) = value {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        if !edited.is_empty() && !edited.ends_with('\n') {
            edited.push_str(newline);
        }
        edited.extend([name, "=", &value, newline]);
        // One entry more may pass the limit, and the file would no longer load.
        parse(&edited)?;
    }
    Ok(edited)
}
