//! Text as the words that are indexed and looked for: without case, accents or English endings.

use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Each word, and where the text has it.
pub fn words(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, character)| character.is_alphanumeric())?;
        let goes_on = |next: char| {
            is_combining_mark(next) || (next.is_alphanumeric() && !stands_alone(first) && !stands_alone(next))
        };
        while characters.next_if(|(_, next)| goes_on(*next)).is_some() {}
        let range = start..characters.peek().map_or(text.len(), |(end, _)| *end);
        let word = stemmer.stem(&fold(text.get(range.clone())?)).into_owned();
        Some((range, word))
    })
    .filter(|(_, word)| !word.is_empty())
}

/// In scripts that are written without spaces each character is a word, so that a phrase finds any part of a text.
fn stands_alone(character: char) -> bool {
    matches!(u32::from(character),
        0x0E00..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17FF // Thai, Lao, Myanmar, Khmer
        | 0x2E80..=0x9FFF | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x2_0000..=0x3_FFFF // CJK
    )
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let letters = word.nfkd().flat_map(char::to_lowercase).filter(|c| c.is_alphanumeric() && !is_combining_mark(*c));
    // Unicode does not take these apart.
    let plain = letters.map(|letter| match letter {
        'ł' => 'l',
        'ø' => 'o',
        'đ' => 'd',
        'ı' => 'i',
        'ς' => 'σ',
        other => other,
    });
    plain.collect::<String>().replace('ß', "ss")
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_one_word_meet() {
        let normal = |text| super::words(text).map(|(_, word)| word).collect::<Vec<_>>().join(" ");
        assert_eq!(normal("Žluťoučký KŮŇ, Łódź; Straße"), normal("zlutoucky kun lodz strasse"));
        assert_eq!(normal("cafe\u{301}s restarted"), normal("Café restarting"));
        assert_eq!(normal("db01の障害 ｗｅｂ"), "db01 の 障 害 web");
        assert_eq!(normal("\"*(-:^\0"), "");
    }
}
