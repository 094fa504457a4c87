//! Names with `*`, `?` and ranges in them.

use crate::range::{self, MAX_DIGITS, Part, RangeError};

#[derive(Debug, Clone)]
pub(crate) struct Pattern(Vec<Part>);

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, RangeError> {
        range::parse(text).map(Self)
    }

    /// A pattern in which brackets are ordinary characters.
    pub fn wildcards(text: &str) -> Self {
        Self(vec![Part::Text(text.to_owned())])
    }

    pub fn is_glob(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Text(text) if text.contains(['*', '?'])))
    }

    /// How many names its ranges stand for.
    pub fn count(&self) -> u64 {
        range::count(&self.0)
    }

    pub fn names(&self) -> Result<Vec<String>, RangeError> {
        range::names(&self.0)
    }

    /// Follows every place in the name that the pattern can have reached, so no input makes it backtrack.
    pub fn matches(&self, name: &str) -> bool {
        let mut places = vec![0];
        for part in &self.0 {
            match part {
                Part::Text(text) => {
                    for c in text.chars() {
                        let Some(&first) = places.first() else { return false };
                        if c == '*' {
                            places = (first..=name.len()).filter(|&place| name.is_char_boundary(place)).collect();
                            continue;
                        }
                        places.retain_mut(|place| {
                            let next = name[*place..].chars().next().filter(|next| c == '?' || c == *next);
                            next.inspect(|next| *place += next.len_utf8()).is_some()
                        });
                    }
                }
                Part::Runs(runs) => {
                    let spans =
                        places.iter().flat_map(|&start| (1..=MAX_DIGITS).map(move |length| start..start + length));
                    let is_item = |item: &str| runs.iter().any(|run| run.contains(item));
                    places =
                        spans.filter(|span| name.get(span.clone()).is_some_and(is_item)).map(|span| span.end).collect();
                    places.sort_unstable();
                    places.dedup();
                }
            }
        }
        places.last() == Some(&name.len())
    }
}
