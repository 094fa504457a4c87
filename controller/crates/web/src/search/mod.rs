//! The search services: which one is meant, how it is asked and how it answers.

mod duckduckgo;

use std::time::Duration;

use posel_config::{Variables, WebConfig};
use reqwest::{RequestBuilder, StatusCode, header};
use serde_json::{Value, json};
use url::Url;

use crate::{WebError, body, html, within};

const BRAVE_KEY: &str = "BRAVE_SEARCH_API_KEY";
const TAVILY_KEY: &str = "TAVILY_API_KEY";
const SEARXNG_URL: &str = "SEARXNG_URL";
pub const KEY_VARIABLES: [&str; 2] = [BRAVE_KEY, TAVILY_KEY];
/// Brave and Tavily refuse to be asked for more.
const MOST_HITS: usize = 20;

pub struct Hit {
    pub title: String,
    pub url: String,
    pub description: String,
}

enum Kind {
    DuckDuckGo,
    Searxng,
    Brave { key: String },
    Tavily { key: String },
}

pub struct Service {
    kind: Kind,
    name: &'static str,
    url: Url,
}

impl Service {
    /// The error is what is lacking, to follow "needs".
    pub fn choose(config: &WebConfig, variables: &Variables) -> Result<Self, String> {
        let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let variable = |name: &str| given(variables.get(name)).ok_or_else(|| name.to_owned());
        let set_up = [("tavily", TAVILY_KEY), ("searxng", SEARXNG_URL), ("brave", BRAVE_KEY)]
            .into_iter()
            .find_map(|(backend, name)| variable(name).is_ok().then_some(backend));
        let named = given(config.search_backend.clone()).or_else(|| given(config.backend.clone()));
        let (kind, name, base, path) = match named.as_deref().or(set_up).unwrap_or("ddgs").to_lowercase().as_str() {
            "ddgs" | "duckduckgo" => {
                (Kind::DuckDuckGo, "DuckDuckGo", Ok("https://html.duckduckgo.com".into()), "html/")
            }
            "searxng" => (Kind::Searxng, "SearXNG", variable(SEARXNG_URL), "search"),
            "brave" | "brave-free" => {
                let base = Ok("https://api.search.brave.com".into());
                (Kind::Brave { key: variable(BRAVE_KEY)? }, "Brave", base, "res/v1/web/search")
            }
            "tavily" => {
                let base = variable("TAVILY_BASE_URL").or(Ok("https://api.tavily.com".into()));
                (Kind::Tavily { key: variable(TAVILY_KEY)? }, "Tavily", base, "search")
            }
            other => return Err(format!("web.backend to be ddgs, searxng, brave or tavily, not `{other}`")),
        };
        let base = given(config.base_url.clone()).map_or(base, Ok)?;
        let base = base.trim_end_matches('/');
        let base = base.strip_suffix(&format!("/{}", path.trim_end_matches('/'))).unwrap_or(base);
        let url = Url::parse(&format!("{base}/{path}")).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        Ok(Self { kind, name, url: url.ok_or_else(|| format!("an http or https URL for {name}"))? })
    }

    /// No hits means that the service said so.
    pub async fn search(&self, query: &str, limit: usize, patience: Duration) -> Result<Vec<Hit>, WebError> {
        let answer = within::<_, WebError>(patience, async {
            let response = self.request(query, limit.min(MOST_HITS))?.send().await?;
            Ok((response.status(), body(response).await?))
        });
        let hits = match answer.await {
            Ok((StatusCode::OK, bytes)) => self.hits(&String::from_utf8_lossy(&bytes)),
            Ok((status, bytes)) => Err(format!("answered {status}{}{}", self.meaning(status), reason(&bytes))),
            Err(error) => Err(format!("gave no answer: {error}")),
        };
        hits.map_err(|problem| WebError::Search { service: self.name, problem })
    }

    /// The operator chose this address, so it may be a private one.
    fn request(&self, query: &str, count: usize) -> Result<RequestBuilder, WebError> {
        let (client, url) = (posel_http::client_for(&self.url).build()?, self.url.clone());
        Ok(match &self.kind {
            Kind::DuckDuckGo => client.get(url).query(&[("q", query), ("b", "")]),
            Kind::Searxng => client.get(url).query(&[("q", query), ("format", "json")]),
            Kind::Brave { key } => {
                let request = client.get(url).query(&[("q", query), ("count", &count.to_string())]);
                request.header(header::ACCEPT, "application/json").header("x-subscription-token", key)
            }
            Kind::Tavily { key } => {
                client.post(url).bearer_auth(key).json(&json!({"query": query, "max_results": count}))
            }
        })
    }

    fn meaning(&self, status: StatusCode) -> &'static str {
        match (&self.kind, status.as_u16()) {
            (Kind::DuckDuckGo, 202 | 403 | 418) => ": it is blocking or rate-limiting searches from here",
            (Kind::Tavily { .. }, 432 | 433) | (_, 429) => ": its rate limit or quota is used up",
            (Kind::Searxng, 403) => ": its settings must have json in search.formats",
            (Kind::Brave { .. }, 422) => ": check the key, and that the query has at most 50 words",
            (_, 401 | 403) => ": check the key",
            _ => "",
        }
    }

    fn hits(&self, text: &str) -> Result<Vec<Hit>, String> {
        if matches!(self.kind, Kind::DuckDuckGo) {
            return duckduckgo::hits(text, &self.url).map_err(str::to_owned);
        }
        let answer: Value = serde_json::from_str(text).unwrap_or_default();
        let is_brave = matches!(self.kind, Kind::Brave { .. });
        let (results, description) =
            if is_brave { (&answer["web"]["results"], "description") } else { (&answer["results"], "content") };
        let failed = &answer["unresponsive_engines"];
        let results = match results.as_array() {
            Some(results) if results.is_empty() && failed[0].is_array() => {
                return Err(format!("got no answer from its engines: {failed}"));
            }
            Some(results) => results,
            // Brave leaves out a section that is empty.
            None if is_brave && answer["type"] == "search" => return Ok(Vec::new()),
            None => return Err("sent something other than results, perhaps a block page".to_owned()),
        };
        let words = |value: &Value| match value.as_str().unwrap_or_default() {
            marked_up if is_brave => html::parse(marked_up).line(),
            plain => plain.to_owned(),
        };
        let hit = |result: &Value| {
            let url = result["url"].as_str()?.to_owned();
            Some(Hit { title: words(&result["title"]), url, description: words(&result[description]) })
        };
        Ok(results.iter().filter_map(hit).collect())
    }
}

/// What Tavily, Brave or SearXNG says of a request that it has refused.
fn reason(answer: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    let said = ["/detail/error", "/error/detail", "/error"].iter().find_map(|place| answer.pointer(place)?.as_str());
    said.map(|said| format!(" ({said})")).unwrap_or_default()
}
