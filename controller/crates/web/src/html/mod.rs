//! HTML to Markdown.

mod markdown;
mod tree;
mod writer;

use url::{Position, Url};

pub use self::tree::{Element, parse};
use crate::{Page, WebError};

/// Every link is resolved against the base, so its length multiplies the work.
const MAX_BASE_BYTES: usize = 2048;

/// A later refresh is a page's time-out, and no redirect.
const MOST_REFRESH_SECONDS: f32 = 5.0;

/// Where `<meta http-equiv=refresh>` sends the reader at once.
pub fn redirect(root: &Element, url: &Url) -> Option<Url> {
    let is_refresh =
        |meta: &Element| meta.attribute("http-equiv").is_some_and(|name| name.eq_ignore_ascii_case("refresh"));
    let (seconds, to) = root.all(&is_refresh).first()?.attribute("content")?.split_once([';', ','])?;
    seconds.trim().parse().ok().filter(|seconds: &f32| *seconds <= MOST_REFRESH_SECONDS)?;
    let to = to.split_once('=').filter(|(key, _)| key.trim().eq_ignore_ascii_case("url")).map_or(to, |(_, to)| to);
    let to = url.join(to.trim().trim_matches(['\'', '"'])).ok()?;
    (to[..Position::AfterQuery] != url[..Position::AfterQuery]).then_some(to)
}

pub fn page(root: &Element, url: Url) -> Result<Page, WebError> {
    let named = |name: &str| {
        root.all(&|element| element.name == name || element.name == "svg")
            .into_iter()
            .find(|element| element.name == name)
    };
    let title = named("title").map(Element::line).unwrap_or_default();
    let base = named("base").and_then(|base| base.attribute("href")).filter(|base| base.len() <= MAX_BASE_BYTES);
    let mut base = base.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone());
    // These fail only for a URL that can have no login.
    let _ = (base.set_username(""), base.set_password(None));
    let main = match root.all(&|element| element.name == "main" || element.attribute("role") == Some("main"))[..] {
        [only] => only,
        _ => root,
    };
    // Forums that are drawn by scripts keep their text in <noscript>. Most only ask for scripts there.
    let unscripted = root.all(&|element| element.name == "noscript").into_iter().map(|element| parse(&element.text()));
    let unscripted: Vec<_> = unscripted.filter(|part| part.has_structure).collect();
    // Some pages are nothing but a menu.
    let parts = [(main, true)].into_iter().chain(unscripted.iter().map(|part| (part, true)));
    for (part, trims) in parts.chain([(root, false)]) {
        let content = markdown::render(part, &base, trims)?;
        if !content.is_empty() {
            return Ok(Page { url, title, content });
        }
    }
    Err(WebError::Empty)
}

#[cfg(test)]
mod tests {
    fn markdown(html: &str) -> String {
        super::page(&super::parse(html), "https://example.org/a/b".parse().unwrap()).unwrap().content
    }

    #[test]
    fn structure_is_kept_and_the_rest_is_dropped() {
        let cases = [
            (
                "<nav>menu</nav><h2>A <b>b </b>c</h2><script>'<p>'</script><p>x &amp; y<p hidden>no",
                "## A **b** c\n\nx & y",
            ),
            (
                "side<main><a href=../c>go</a><a href=/d></a> <a href=#e>here</a></main>",
                "[go](https://example.org/c) here",
            ),
            ("<ol start=9><li><p>a<ul><li>b<li>c</ul><li>d</ol>e", "9. a\n\n   - b\n   - c\n10. d\n\ne"),
            ("<pre><code class=language-sh>if a &lt; b\n\n  ```\n</code></pre>", "````sh\nif a < b\n\n  ```\n````"),
            ("<blockquote>a<br>b</blockquote><code>x  y</code>.", "> a\n> b\n\n`x y`."),
            (
                "<table><tr><th>k<th colspan=2>v<tr><td rowspan=2>a|b<td><p>1<p>2<td>3<tr><td>4</table>",
                "| k | v |  |\n| --- | --- | --- |\n| a\\|b | 1 2 | 3 |\n|  | 4 |",
            ),
            ("<table><tr><td><h1>a</h1><td>b</table>", "# a\n\nb"),
            ("<nav>only this</nav>", "only this"),
            ("<nav>menu</nav><div id=app></div><noscript><h1>Topic</h1>post</noscript>", "# Topic\n\npost"),
            (
                "<frameset><frame src=c><frame src=d></frameset>",
                "[frame](https://example.org/a/c) [frame](https://example.org/a/d)",
            ),
        ];
        for (html, expected) in cases {
            assert_eq!(markdown(html), expected, "{html}");
        }
    }

    #[test]
    fn depth_costs_no_text() {
        for tag in ["<div>", "<ul><li>", "<table><tr><td>", "<b>", "<blockquote>"] {
            assert!(markdown(&(tag.repeat(5000) + "deep")).contains("deep"), "{tag}");
        }
    }
}
