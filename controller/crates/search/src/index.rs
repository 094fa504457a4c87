use crate::{Document, Vectors, bm25::Bm25};

/// The share of a fused score that comes from the embeddings.
const DENSE_WEIGHT: f32 = 0.7;
/// A hit is good if it has more than this much of the query's words, or is this close to it in meaning.
const GOOD_COVERAGE: f32 = 0.5;
const GOOD_SIMILARITY: f32 = 0.6;
/// The rest of a longer query is ignored.
const QUERY_BYTES: usize = 2000;

pub struct Index {
    documents: Vec<Document>,
    bm25: Bm25,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hit {
    /// Its place among the documents that the index was made of.
    pub document: usize,
    /// False for what is merely the nearest thing.
    pub good: bool,
}

impl Index {
    pub fn new(documents: Vec<Document>) -> Self {
        Self { bm25: Bm25::new(&documents), documents }
    }

    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// The best tools first: one that is named exactly, then those of a source that is, then by score.
    /// `vectors` must be those of this index's documents.
    pub fn search(&self, query: &str, vectors: Option<&Vectors>, limit: usize) -> Vec<Hit> {
        let query = query.split_at(query.floor_char_boundary(QUERY_BYTES)).0.trim();
        let lexical = self.bm25.score(query);
        let similarity = vectors.filter(|_| !query.is_empty()).and_then(|vectors| vectors.similarities(query).ok());
        let mut scores = scaled(&lexical.relevance, 0.0);
        if let Some(similarity) = &similarity {
            let dense = scaled(similarity, similarity.iter().copied().fold(f32::INFINITY, f32::min));
            scores.iter_mut().zip(dense).for_each(|(score, dense)| *score += DENSE_WEIGHT * (dense - *score));
        }

        let rank = |(at, (document, score)): (usize, (&Document, f32))| (exactness(document, query), score, at);
        let ranked = self.documents.iter().zip(scores).enumerate().map(rank);
        let mut ranked: Vec<_> = ranked.filter(|(exactness, score, _)| *exactness > 0 || *score > 0.0).collect();
        let best_first =
            |a: &(u8, f32, usize), b: &(u8, f32, usize)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2));
        if ranked.len() > limit {
            ranked.select_nth_unstable_by(limit, best_first);
            ranked.truncate(limit);
        }
        ranked.sort_unstable_by(best_first);
        let hit = |(exactness, _, document): (u8, f32, usize)| {
            let close = similarity.as_ref().is_some_and(|similarity| similarity[document] >= GOOD_SIMILARITY);
            Hit { document, good: exactness > 0 || close || lexical.coverage[document] > GOOD_COVERAGE }
        };
        ranked.into_iter().map(hit).collect()
    }
}

/// From `floor` to the highest score, as 0 to 1.
fn scaled(scores: &[f32], floor: f32) -> Vec<f32> {
    let range = scores.iter().copied().fold(floor, f32::max) - floor;
    scores.iter().map(|score| if range > 0.0 { (score - floor) / range } else { 0.0 }).collect()
}

fn exactness(document: &Document, query: &str) -> u8 {
    let [name, source] = &document.aliases;
    let is = |text: &String| text.eq_ignore_ascii_case(query);
    match query {
        "" => 0,
        _ if name == query => 4,
        _ if document.name == query => 3,
        _ if is(&document.name) || is(name) => 2,
        _ => u8::from(is(&document.source) || is(source)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_is_searched_and_the_name_counts_most() {
        let schema = json!({"properties": {"unitSystem": {"enum": ["imperial"], "description": "How to measure"}}});
        let index = Index::new(vec![
            Document::new("forecast", "sky", "Tells whether to restart the picnic", &schema),
            Document::new("restart_service", "systemd", "Stops and starts a daemon", &json!(true)),
            Document::new("vystavit", "ucto", "Vystaví fakturu zákazníkovi", &json!({})),
        ]);
        let first = |query| index.search(query, None, 1).first().map(|hit| hit.document);
        for (query, expected) in
            [("restarting", 1), ("imperial", 0), ("system of units", 0), ("measure", 0), ("faktury", 2)]
        {
            assert_eq!(first(query), Some(expected), "{query}");
        }
        assert_eq!((first(""), first("the"), first("zebra")), (None, None, None));
    }
}
