//! BM25F: a term's weighted counts in a tool's fields are added up before they saturate.
//! Each term's score for each tool is worked out once, so a query only adds up short lists.

use std::collections::HashMap;

use crate::{Document, terms};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// A match of the first letters only counts for this much of a whole one.
const ROOT_WEIGHT: f32 = 0.3;

/// Each field's text and weight.
fn fields(document: &Document) -> [(&str, f32); 6] {
    [
        (&document.name, 3.0),
        (&document.source, 1.0),
        (&document.description, 1.0),
        (&document.parameter_names, 0.5),
        (&document.parameter_notes, 0.3),
        (&document.enum_values, 0.5),
    ]
}

pub struct Bm25 {
    documents: usize,
    terms: HashMap<String, usize>,
    /// For each term, the tools that have it and how much it counts there.
    postings: Vec<Vec<(u32, f32)>>,
}

pub struct Scores {
    pub relevance: Vec<f32>,
    /// The share of the query that each tool matches, with rare and unknown words weighing most.
    pub coverage: Vec<f32>,
}

impl Bm25 {
    pub fn new(documents: &[Document]) -> Self {
        let mut index = Self { documents: documents.len(), terms: HashMap::new(), postings: Vec::new() };
        // Catalogues repeat their words, and stemming is most of the work.
        let mut seen = HashMap::<&str, Vec<usize>>::new();
        let (mut totals, mut filled) = ([0.0_f32; 6], [0.0_f32; 6]);
        let mut analysed = Vec::with_capacity(documents.len());
        for document in documents {
            let terms = fields(document).map(|(text, weight)| {
                let mut ids = Vec::new();
                for word in terms::words(text) {
                    ids.extend_from_slice(seen.entry(word).or_insert_with(|| index.intern(word)));
                }
                (ids, weight)
            });
            for ((ids, _), (total, filled)) in terms.iter().zip(totals.iter_mut().zip(&mut filled)) {
                *total += ids.len() as f32;
                *filled += f32::from(!ids.is_empty());
            }
            analysed.push(terms);
        }

        for (document, terms) in (0..).zip(analysed) {
            for ((ids, weight), (total, filled)) in terms.into_iter().zip(totals.into_iter().zip(filled)) {
                let count = weight / (1.0 - B + B * ids.len() as f32 * filled / total);
                for id in ids {
                    match index.postings[id].last_mut() {
                        Some((last, sum)) if *last == document => *sum += count,
                        _ => index.postings[id].push((document, count)),
                    }
                }
            }
        }
        index.postings.iter_mut().flatten().for_each(|(_, count)| *count /= *count + K1);
        index
    }

    fn intern(&mut self, word: &str) -> Vec<usize> {
        let terms = terms::of_word(word).into_iter().flat_map(|term| terms::root(&term).into_iter().chain([term]));
        let id = |term| {
            *self.terms.entry(term).or_insert_with(|| {
                self.postings.push(Vec::new());
                self.postings.len() - 1
            })
        };
        terms.map(id).collect()
    }

    pub fn score(&self, query: &str) -> Scores {
        let mut terms: Vec<_> = terms::words(query).flat_map(terms::of_word).collect();
        terms.sort_unstable();
        terms.dedup();
        let (mut relevance, mut coverage) = (vec![0.0; self.documents], vec![0.0; self.documents]);
        let mut whole = f32::EPSILON;
        for term in terms {
            let (postings, rarity) = self.lookup(&term);
            whole += rarity;
            for &(document, count) in postings {
                relevance[document as usize] += rarity * count;
                coverage[document as usize] += rarity;
            }
            if let Some((postings, rarity)) = terms::root(&term).map(|root| self.lookup(&root)) {
                postings
                    .iter()
                    .for_each(|&(document, count)| relevance[document as usize] += ROOT_WEIGHT * rarity * count);
            }
        }
        coverage.iter_mut().for_each(|matched| *matched /= whole);
        Scores { relevance, coverage }
    }

    fn lookup(&self, term: &str) -> (&[(u32, f32)], f32) {
        let postings = self.terms.get(term).map_or(&[][..], |id| &self.postings[*id]);
        let (all, having) = (self.documents as f32, postings.len() as f32);
        (postings, (1.0 + (all - having + 0.5) / (having + 0.5)).ln())
    }
}
