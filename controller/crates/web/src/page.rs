//! From what was downloaded to text, by its type and its declared encoding.

use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use posel_http::Policy;
use url::Url;

use crate::{Download, WebError, download, html, pdf};

/// How far into a document its encoding may be declared.
const HEAD_BYTES: usize = 16 << 10;
/// Redirects that pages make, as against their servers.
const MAX_REFRESHES: usize = 3;

pub struct Page {
    /// Where the redirects ended.
    pub url: Url,
    pub title: String,
    pub content: String,
}

enum Found {
    Page(Page),
    Redirect(Url),
}

pub async fn extract(policy: &Policy, mut url: Url, limit: Duration) -> Result<Page, WebError> {
    for _ in 0..=MAX_REFRESHES {
        let download = download(policy, url, limit).await?;
        if download.bytes.trim_ascii_start().starts_with(b"%PDF-")
            || download.content_type.starts_with("application/pdf")
        {
            let content = pdf::text(&download.bytes, limit).await?;
            return Ok(Page { url: download.url, title: String::new(), content });
        }
        match tokio::task::spawn_blocking(move || read(download)).await?? {
            Found::Page(page) => return Ok(page),
            Found::Redirect(onward) => url = onward,
        }
    }
    Err(WebError::Redirects(MAX_REFRESHES))
}

fn read(Download { url, content_type, bytes }: Download) -> Result<Found, WebError> {
    let head = String::from_utf8_lossy(bytes.get(..HEAD_BYTES).unwrap_or(&bytes)).to_ascii_lowercase();
    let head = head.trim_start_matches(|letter: char| letter == '\u{feff}' || letter.is_whitespace());
    let kind = content_type.split(';').next().unwrap_or_default().trim();
    let is_html = matches!(kind, "text/html" | "application/xhtml+xml") || (kind.is_empty() && head.starts_with('<'));
    let in_xml = || label(head.strip_prefix("<?xml")?.split('>').next()?, "encoding");
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    let inside = || is_html.then(|| in_meta(head)).flatten().or_else(in_xml).map(Encoding::output_encoding);
    let (text, ..) =
        label(&content_type, "charset").or_else(inside).unwrap_or_else(|| undeclared(&bytes)).decode(&bytes);
    if is_html {
        let root = html::parse(&text);
        return html::redirect(&root, &url)
            .map_or_else(|| html::page(&root, url).map(Found::Page), |to| Ok(Found::Redirect(to)));
    }
    // Servers give source files and logs all sorts of types.
    if text.contains('\0') {
        return Err(WebError::Unsupported(if kind.is_empty() { "binary" } else { kind }.to_owned()));
    }
    Ok(Found::Page(Page { url, title: String::new(), content: text.replace("\r\n", "\n") }))
}

/// The web's old default, unless any of it reads as more than ASCII in UTF-8.
fn undeclared(bytes: &[u8]) -> &'static Encoding {
    if bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii()) { WINDOWS_1252 } else { UTF_8 }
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
