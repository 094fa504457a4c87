//! Ranks tools for a query: field-weighted BM25, fused with sentence embeddings where a model is at hand.

mod bm25;
mod document;
mod download;
mod embedder;
mod index;
mod terms;
mod vectors;

pub use document::Document;
pub use download::fetch_model;
pub use embedder::{Embedder, ModelError};
pub use index::{Hit, Index};
pub use vectors::Vectors;
