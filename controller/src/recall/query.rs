//! What a search text asks for. Any text is a query: whatever is not a word only separates words.

use posel_store::Phrase;

use super::words::words;
use crate::tools::excerpt;

/// Words beyond these are ignored.
const MAX_WORDS: usize = 48;
/// A shorter prefix would stand for much of the vocabulary.
const LEAST_PREFIX_BYTES: usize = 3;
/// How much of a message a snippet shows before the match, and from there on.
const LEAD_BYTES: usize = 50;
const SNIPPET_BYTES: usize = 190;

/// A message matches if it holds every phrase of any one alternative.
#[derive(Debug, PartialEq)]
pub struct Query(pub Vec<Vec<Phrase>>);

impl Query {
    /// Knows `"a phrase"`, `prefix*`, and `OR` and `AND` between words. `web-01.example` is a phrase too.
    pub fn parse(text: &str) -> Self {
        let (mut alternatives, mut phrases, mut room) = (Vec::new(), Vec::new(), MAX_WORDS);
        let parts = text.split('"').zip([false, true].into_iter().cycle());
        let mut terms = parts.flat_map(|(part, quoted)| part.split(move |c: char| !quoted && c.is_whitespace()));
        while let Some(term) = terms.next().filter(|_| room > 0) {
            match term {
                "OR" if !phrases.is_empty() => alternatives.push(std::mem::take(&mut phrases)),
                "AND" if !phrases.is_empty() => {}
                _ => {
                    let words: Vec<_> = words(term).map(|(_, word)| word).take(room).collect();
                    room -= words.len();
                    let open_ended =
                        term.ends_with('*') && words.last().is_some_and(|word| word.len() >= LEAST_PREFIX_BYTES);
                    phrases.extend((!words.is_empty()).then_some(Phrase { words, open_ended }));
                }
            }
        }
        alternatives.push(phrases);
        Self(alternatives)
    }

    /// The query for any of its phrases, if that is another one.
    pub fn loosened(&self) -> Option<Self> {
        let any = self.0.iter().flatten().map(|phrase| vec![phrase.clone()]);
        self.0.iter().any(|phrases| phrases.len() > 1).then(|| Self(any.collect()))
    }

    /// The passage of `text` that has the most of the phrases, on one line.
    pub fn snippet(&self, text: &str) -> String {
        let words: Vec<_> = words(text).collect();
        let phrases: Vec<_> = self.0.iter().flatten().collect();
        let mut matches = Vec::new();
        for (at, (range, _)) in words.iter().enumerate() {
            let here = || words.iter().skip(at).map(|(_, word)| word.as_str());
            let found = phrases.iter().position(|phrase| starts(phrase, here()));
            matches.extend(found.map(|phrase| (range.start, 1_u64 << phrase)));
        }
        let variety = |at: usize, start: usize| {
            let near = matches.iter().skip(at).take_while(|(offset, _)| *offset < start + SNIPPET_BYTES / 2);
            near.fold(0, |seen, (_, phrase)| seen | phrase).count_ones()
        };
        let best = matches.iter().enumerate().rev().max_by_key(|(at, (start, _))| variety(*at, *start));
        let (before, after) = text.split_at_checked(best.map_or(0, |(_, (start, _))| *start)).unwrap_or(("", text));
        let lead = excerpt::end(before, LEAD_BYTES);
        let cut = if lead.len() < before.len() { "…" } else { "" };
        format!("{cut}{lead}{}", excerpt::start(after, SNIPPET_BYTES)).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

fn starts<'a>(phrase: &Phrase, mut words: impl Iterator<Item = &'a str>) -> bool {
    (1..).zip(&phrase.words).all(|(number, wanted)| {
        let is_open = phrase.open_ended && number == phrase.words.len();
        words.next().is_some_and(|word| word == wanted || (is_open && word.starts_with(wanted)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phrases_prefixes_and_alternatives() {
        let phrase = |words: &str, open_ended| Phrase { words: words.split(' ').map(Into::into).collect(), open_ended };
        let expected = vec![vec![phrase("disk full", false), phrase("web 01", false)], vec![phrase("postg", true)]];
        assert_eq!(Query::parse("\"disk full\" AND web-01 OR postg* ("), Query(expected));
    }

    #[test]
    fn a_snippet_is_where_the_words_meet() {
        let text = format!("disk {} the disk is\nfull {}", "ěščř ".repeat(100), "x ".repeat(200));
        let snippet = Query::parse("full disks").snippet(&text);
        assert!(snippet.starts_with('…') && snippet.contains("the disk is full") && snippet.len() < 260, "{snippet}");
    }
}
