//! Making other people's text safe to show, and putting figures into words.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anstyle_parse::{Parser, Perform};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// UTF-8 that comes in pieces: a character split between two stays whole.
pub struct Decoder(encoding_rs::Decoder);

impl Default for Decoder {
    fn default() -> Self {
        Self(encoding_rs::UTF_8.new_decoder_without_bom_handling())
    }
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.decode(bytes, false)
    }

    pub fn finish(mut self) -> String {
        self.decode(&[], true)
    }

    fn decode(&mut self, bytes: &[u8], last: bool) -> String {
        let mut text = String::with_capacity(self.0.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        // There is room for all of it, so nothing is left over.
        let _ = self.0.decode_to_string(bytes, &mut text, last);
        text
    }
}

/// Takes escape sequences and control characters out of a stream. What moves the cursor only within
/// its line stays, for progress bars and line editing.
#[derive(Default)]
pub struct Cleaner {
    decoder: Decoder,
    parser: Parser,
    /// Bytes since the last one that was kept.
    swallowed: usize,
}

impl Cleaner {
    /// A sequence that never ends may swallow this much, or the rest of its line.
    const LONGEST_SEQUENCE: usize = 4096;

    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut kept = Kept(String::with_capacity(bytes.len()));
        for byte in self.decoder.push(bytes).bytes() {
            if self.swallowed > Self::LONGEST_SEQUENCE || (self.swallowed > 0 && byte == b'\n') {
                (self.parser, self.swallowed) = Default::default();
            }
            let before = kept.0.len();
            self.parser.advance(&mut kept, byte);
            self.swallowed = if kept.0.len() == before { self.swallowed + 1 } else { 0 };
        }
        kept.0
    }
}

struct Kept(String);

impl Perform for Kept {
    fn print(&mut self, letter: char) {
        if !letter.is_control() {
            self.0.push(letter);
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\n' | b'\t' | b'\r' | b'\x08') {
            self.0.push(byte.into());
        }
    }
}

/// Text as it would be left on a screen, with no control characters but newlines and tabs.
pub fn clean(text: impl AsRef<[u8]>) -> String {
    let text = Cleaner::default().push(String::from_utf8_lossy(text.as_ref()).as_bytes());
    if !text.contains(['\r', '\x08']) {
        return text;
    }
    text.split('\n').map(overwritten).collect::<Vec<_>>().join("\n")
}

/// What is left of a line that rewrote itself, as a progress bar does.
pub fn overwritten(line: &str) -> String {
    line.rsplit('\r').find(|version| !version.is_empty()).unwrap_or_default().replace('\x08', "")
}

/// Text with everything that could hide or reorder a part of it spelt out: for commands and questions.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (letter.is_control() && !matches!(letter, '\n' | '\t')) {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A name, a command or a title on a single line.
pub fn one_line(text: &str) -> String {
    visible(text.trim()).replace('\n', " ⏎ ").replace('\t', " ")
}

/// Cuts a clean line to a number of columns.
pub fn clip(line: &str, columns: usize) -> String {
    let line = line.replace('\t', "    ");
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += letter.width().unwrap_or(0);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

/// `1 target`, `2 targets`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Targets as a selector, such as `web[01-17,19]`.
pub fn selector<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    one_line(&posel_inventory::fold_names(&names.into_iter().map(String::as_str).collect::<Vec<_>>()))
}

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..60 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds % 3600 / 60),
    }
}

/// How long ago a time was, given in milliseconds since 1970.
pub fn ago(time_ms: i64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    match now.saturating_sub(Duration::from_millis(time_ms.try_into().unwrap_or_default())).as_secs() {
        seconds @ 0..60 => format!("{seconds} s ago"),
        seconds @ 60..3600 => format!("{} min ago", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2Jb\x1b]0;title\x07c\u{9b}d\x07\x0c žluť\x1b]52;never ends\nnext\n";

    #[test]
    fn no_escape_survives_wherever_the_stream_is_split() {
        for split in 0..HOSTILE.len() {
            let (first, second) = HOSTILE.as_bytes().split_at(split);
            let mut cleaner = Cleaner::default();
            assert_eq!(cleaner.push(first) + &cleaner.push(second), "abcd žluť\nnext\n", "split at {split}");
        }
    }

    #[test]
    fn a_progress_bar_leaves_its_last_state() {
        assert_eq!(clean("10%\r50%\r100%\r\ndone\r\n"), "100%\ndone\n");
    }

    #[test]
    fn wide_letters_count_double() {
        assert_eq!(clip("日本語のテキスト", 7), "日本語…");
        assert_eq!(clip("short", 5), "short");
    }
}
