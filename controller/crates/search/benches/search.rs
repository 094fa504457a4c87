//! Recall and speed of tool search: `cargo bench -p posel-search -- SET...`.
//!
//! A set is a folder with `tools.jsonl` (`name`, `server`, `description`, `input_schema`) and `queries.jsonl`
//! (`query`, `relevant`). Speed is measured on the sets' tools, repeated on further servers up to 5,000.

use std::{error::Error, fs, path::Path, sync::Arc, time::Instant};

use posel_search::{Document, Embedder, Index, Vectors, fetch_model};
use serde_json::Value;

const LARGE: usize = 5000;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("search");
    fetch_model(std::env::var("HF_ENDPOINT").ok().as_deref(), &cache).await?;
    let embedder = Arc::new(Embedder::load(&cache)?);
    let (mut all_tools, mut all_queries) = (Vec::new(), Vec::new());
    for set in std::env::args().skip(1).filter(|argument| !argument.starts_with('-')) {
        let (tools, queries) = (lines(&set, "tools.jsonl")?, lines(&set, "queries.jsonl")?);
        let index = Index::new(tools.iter().map(|tool| document(tool, text(&tool["server"]))).collect());
        let vectors = Vectors::new(embedder.clone(), index.documents(), &cache, |_| true)?;
        for (mode, vectors) in [("lexical", None), ("fused", Some(&vectors))] {
            let found = |query: &&Value| {
                let relevant = query["relevant"].as_array().map(Vec::as_slice).unwrap_or_default();
                let hits = index.search(text(&query["query"]), vectors, 5);
                hits.iter().any(|hit| relevant.contains(&tools[hit.document]["name"]))
            };
            let recall = 100.0 * queries.iter().filter(found).count() as f64 / queries.len() as f64;
            println!("{set}: {} tools, {} queries, {mode} recall@5 {recall:.1}%", tools.len(), queries.len());
        }
        all_tools.extend(tools);
        all_queries.extend(queries);
    }
    if all_tools.is_empty() {
        return Err("name the folders of one or more sets".into());
    }

    let repeated = all_tools.iter().cycle().take(LARGE).enumerate();
    let documents: Vec<_> =
        repeated.map(|(n, tool)| document(tool, &format!("server{}", n / all_tools.len()))).collect();
    let started = Instant::now();
    let index = Index::new(documents);
    println!("{LARGE} tools: indexed in {:.1?}", started.elapsed());
    let vectors = Vectors::new(embedder, index.documents(), &cache, |_| true)?;
    for (mode, vectors) in [("lexical", None), ("fused", Some(&vectors))] {
        let time = |query: &Value| {
            let started = Instant::now();
            std::hint::black_box(index.search(text(&query["query"]), vectors, 5));
            started.elapsed()
        };
        let mut times: Vec<_> = all_queries.iter().map(time).collect();
        times.sort();
        println!(
            "{LARGE} tools: {mode} median {:.2?}, p95 {:.2?}",
            times[times.len() / 2],
            times[times.len() * 95 / 100]
        );
    }
    Ok(())
}

fn lines(set: &str, file: &str) -> Result<Vec<Value>, Box<dyn Error>> {
    Ok(fs::read_to_string(Path::new(set).join(file))?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn document(tool: &Value, server: &str) -> Document {
    Document::new(text(&tool["name"]), server, text(&tool["description"]), &tool["input_schema"])
}
