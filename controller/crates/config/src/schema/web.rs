use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WebConfig {
    /// `ddgs`, `searxng`, `brave` or `tavily`. Without one, the variables that are set decide.
    pub backend: Option<String>,
    /// It wins over `backend`.
    pub search_backend: Option<String>,
    /// The address of the search service, in place of its usual one.
    pub base_url: Option<String>,
    /// How much of each page is shown at first.
    pub extract_char_limit: usize,
    /// Seconds for a search or a download, and again for reading a PDF.
    pub timeout: u64,
}

impl Default for WebConfig {
    fn default() -> Self {
        Self { backend: None, search_backend: None, base_url: None, extract_char_limit: 15_000, timeout: 30 }
    }
}
