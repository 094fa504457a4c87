//! DuckDuckGo has no API for results, so they are read from its page for browsers without scripts.

use url::Url;

use super::Hit;
use crate::html::{self, Element};

pub fn hits(page: &str, base: &Url) -> Result<Vec<Hit>, &'static str> {
    let root = html::parse(page);
    let results = with_class(&root, "result").into_iter().filter(|result| !result.has_class("result--ad"));
    let hits: Vec<_> = results.filter_map(|result| hit(result, base)).collect();
    if hits.is_empty() && with_class(&root, "no-results").is_empty() {
        return Err("sent something other than results, perhaps a block page");
    }
    Ok(hits)
}

fn hit(result: &Element, base: &Url) -> Option<Hit> {
    let link = *with_class(result, "result__a").first()?;
    let url = base.join(link.attribute("href")?).ok()?;
    // A link may lead through DuckDuckGo's own redirection.
    let direct = url.query_pairs().find(|(key, _)| key == "uddg").map(|(_, direct)| direct.into_owned());
    let description = with_class(result, "result__snippet").first().map(|snippet| snippet.line()).unwrap_or_default();
    Some(Hit { title: link.line(), url: direct.unwrap_or_else(|| url.into()), description })
}

fn with_class<'a>(parent: &'a Element, class: &str) -> Vec<&'a Element> {
    parent.all(&|element| element.has_class(class))
}
