use reqwest::StatusCode;

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("not a URL: {0}")]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Refused(#[from] posel_http::Refusal),
    #[error("the request failed: {}", posel_http::root_cause(.0))]
    Transport(#[from] reqwest::Error),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("more than {0} redirects")]
    Redirects(usize),
    #[error("not finished after {0} s")]
    TimedOut(u64),
    #[error("larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("it cannot be decompressed: {0}")]
    Compression(String),
    #[error("its type is {0}; only HTML, PDF and text can be read")]
    Unsupported(String),
    #[error("the page has no text; it may need a browser to run its scripts")]
    Empty,
    #[error("the PDF cannot be read: {0}")]
    Pdf(String),
    #[error("{service} {problem}")]
    Search { service: &'static str, problem: String },
    #[error("reading it failed: {0}")]
    Crashed(#[from] tokio::task::JoinError),
}
