//! From text in any language to the terms that are matched.

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// They say how a request is put, not what it is for. Other languages' are left to BM25's rarity weight.
const FILLERS: &[&str] = &[
    "a", "about", "am", "an", "and", "any", "are", "as", "at", "be", "by", "can", "could", "do", "does", "for", "from",
    "has", "have", "how", "i", "if", "in", "into", "is", "it", "its", "like", "m", "me", "my", "need", "of", "on",
    "or", "our", "please", "s", "should", "so", "some", "that", "the", "their", "them", "there", "these", "this", "to",
    "us", "want", "was", "we", "what", "when", "which", "will", "with", "would", "you", "your",
];

/// The words of a text, with identifiers split: `getHTTPStatus_v2` gives `get`, `HTTP`, `Status`, `v2`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|letter: char| !letter.is_alphanumeric() && !is_combining_mark(letter));
    runs.flat_map(|mut run| {
        std::iter::from_fn(move || {
            let (word, rest) = run.split_at(first_word_length(run));
            run = rest;
            (!word.is_empty()).then_some(word)
        })
    })
}

fn first_word_length(run: &str) -> usize {
    let mut letters = run.char_indices().peekable();
    let Some((_, mut previous)) = letters.next() else { return 0 };
    while let Some((at, letter)) = letters.next() {
        // The `s` of `IDs` is a plural, not the start of a word.
        let starts_word = letters.peek().is_some_and(|(at, next)| next.is_lowercase() && run.get(*at..) != Some("s"));
        let camel = letter.is_uppercase() && (!previous.is_uppercase() || starts_word);
        if camel || is_unspaced(letter) != is_unspaced(previous) && !is_combining_mark(letter) {
            return at;
        }
        previous = letter;
    }
    run.len()
}

/// Scripts that do not put spaces around words, or that attach particles to them: Thai to Khmer, and CJK.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// The terms of one of [`words`].
pub fn of_word(word: &str) -> Vec<String> {
    if word.starts_with(is_unspaced) {
        let letters: Vec<char> = word.chars().collect();
        return letters.windows(letters.len().min(2)).map(String::from_iter).collect();
    }
    let word = word.to_lowercase();
    if FILLERS.contains(&word.as_str()) {
        return Vec::new();
    }
    let algorithm = match word.chars().next() {
        Some('\u{370}'..='\u{3ff}') => Algorithm::Greek,
        Some('\u{400}'..='\u{4ff}') => Algorithm::Russian,
        Some('\u{600}'..='\u{6ff}') => Algorithm::Arabic,
        _ => Algorithm::English,
    };
    // People leave accents out of queries.
    let plain = |text: &str| text.nfkd().filter(|letter| !('\u{300}'..='\u{36f}').contains(letter)).collect::<String>();
    let stem = match algorithm {
        Algorithm::English => Stemmer::create(algorithm).stem(&plain(&word)).into_owned(),
        _ => plain(&Stemmer::create(algorithm).stem(&word)),
    };
    vec![stem]
}

/// The start of a term, by which inflected forms find each other in languages that have no stemmer here.
pub fn root(term: &str) -> Option<String> {
    const LETTERS: usize = 5;
    (term.chars().count() >= LETTERS).then(|| term.chars().take(LETTERS).chain(['*']).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> Vec<String> {
        words(text).flat_map(of_word).collect()
    }

    #[test]
    fn identifiers_are_split() {
        assert_eq!(
            words("getHTTPStatus_v2.userIDs").collect::<Vec<_>>(),
            ["get", "HTTP", "Status", "v2", "user", "IDs"]
        );
    }

    #[test]
    fn spellings_of_a_word_meet() {
        for (one, other) in [("the listed Issues", "list_issue"), ("účet", "ucet"), ("серверы", "сервера")]
        {
            assert_eq!(terms(one), terms(other));
        }
        assert_eq!(terms("查询天气API"), ["查询", "询天", "天气", "api"]);
    }
}
