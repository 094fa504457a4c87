//! From what was downloaded to text, by its type and its declared encoding.

use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use posel_http::Policy;
use url::Url;

use crate::{Download, WebError, download, html, pdf};

/// How far into a document its encoding may be declared.
const HEAD_BYTES: usize = 16 << 10;

pub struct Page {
    /// Where the redirects ended.
    pub url: Url,
    pub title: String,
    pub content: String,
}

pub async fn extract(policy: &Policy, url: Url, limit: Duration) -> Result<Page, WebError> {
    let download = download(policy, url, limit).await?;
    if download.bytes.starts_with(b"%PDF-") || download.content_type.starts_with("application/pdf") {
        let content = pdf::text(&download.bytes, limit).await?;
        return Ok(Page { url: download.url, title: String::new(), content });
    }
    tokio::task::spawn_blocking(move || read(download)).await?
}

fn read(Download { url, content_type, bytes }: Download) -> Result<Page, WebError> {
    let head = String::from_utf8_lossy(bytes.get(..HEAD_BYTES).unwrap_or(&bytes)).to_ascii_lowercase();
    let head = head.trim_start_matches(|letter: char| letter == '\u{feff}' || letter.is_whitespace());
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let is_html = matches!(kind, "text/html" | "application/xhtml+xml") || (kind.is_empty() && head.starts_with('<'));
    let in_xml = || label(head.strip_prefix("<?xml")?.split('>').next()?, "encoding");
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    let inside = || is_html.then(|| in_meta(head)).flatten().or_else(in_xml).map(Encoding::output_encoding);
    let (text, ..) = label(&content_type, "charset").or_else(inside).unwrap_or(UTF_8).decode(&bytes);
    if is_html {
        return html::page(&text, url);
    }
    // Servers give source files and logs all sorts of types.
    if text.contains('\0') {
        return Err(WebError::Unsupported(if kind.is_empty() { "binary" } else { kind }.to_owned()));
    }
    Ok(Page { url, title: String::new(), content: text.replace("\r\n", "\n") })
}

fn in_meta(head: &str) -> Option<&'static Encoding> {
    html::parse(head).all(&|element| element.name == "meta").into_iter().find_map(|meta| {
        let in_content =
            || label(meta.attribute("content").filter(|_| meta.attribute("http-equiv").is_some())?, "charset");
        meta.attribute("charset").and_then(|name| Encoding::for_label(name.as_bytes())).or_else(in_content)
    })
}

/// The encoding that `key=NAME` names in `text`.
fn label(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start_matches([' ', '=', '"', '\'']);
    Encoding::for_label(value.split([' ', ';', ',', '"', '\'']).next()?.as_bytes())
}
