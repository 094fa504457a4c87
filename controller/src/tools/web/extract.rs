use std::sync::Arc;

use async_trait::async_trait;
use posel_guard::Masker;
use posel_web::{Page, WebError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    door::Call,
    session::Session,
    tools::{Builtin, Plan, Tool, ToolError, ToolOutput, excerpt, schema},
};

const MOST_URLS: usize = 10;
const TITLE_BYTES: usize = 300;
/// What the fields that announce a cut take.
const NOTICE_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebExtract {
    #[serde(deserialize_with = "schema::one_or_many")]
    urls: Vec<String>,
    char_limit: Option<usize>,
}

impl Builtin for WebExtract {
    const NAME: &str = "web_extract";
    const TOOLSET: &str = super::TOOLSET;
    const MOST_USED: bool = true;
    const DESCRIPTION: &str = "Read web pages or PDFs as Markdown.";
}

#[async_trait]
impl Tool for WebExtract {
    async fn plan(&self, session: &Arc<Session>) -> Result<Plan, ToolError> {
        if !(1..=MOST_URLS).contains(&self.urls.len()) {
            return Err(ToolError::failed(format!("`urls` takes 1 to {MOST_URLS} URLs")));
        }
        super::fetching(session, &self.urls, false)
    }

    async fn run(&self, call: &Call) -> Result<ToolOutput, ToolError> {
        let session = &call.session;
        let (policy, patience) = (super::policy(session)?, super::patience(session));
        let extract = async |url: &String| posel_web::extract(&policy, posel_web::parse_url(url)?, patience).await;
        let pages = async { Ok::<_, WebError>(futures::future::join_all(self.urls.iter().map(extract)).await) };
        let pages = call.unless_cancelled(pages).await?;

        let read = pages.iter().flatten().count();
        let mut pager = Pager {
            call,
            letters: self.char_limit.filter(|limit| *limit > 0).unwrap_or(session.config().web.extract_char_limit),
            room: call.limit.saturating_sub(NOTICE_BYTES * (pages.len() - read)) / read.max(1),
            whole: String::new(),
        };
        let describe = |(url, page): (&String, Result<Page, WebError>)| match page {
            Ok(page) => pager.first_part(url, page),
            Err(error) => json!({ "url": url, "error": error.to_string() }),
        };
        let results: Value = self.urls.iter().zip(pages).map(describe).collect();
        let mut output = ToolOutput::new(json!({ "results": results }), read == 0);
        if !pager.whole.is_empty() {
            output.result["handle"] = call.handle().into();
            output.whole = Some(pager.whole);
        }
        Ok(output)
    }
}

/// Shows the start of each page, and joins the long ones into one text for `read_output`.
struct Pager<'a> {
    call: &'a Call,
    letters: usize,
    /// In bytes, for each page.
    room: usize,
    whole: String,
}

impl Pager<'_> {
    fn first_part(&mut self, asked: &str, Page { url, title, content }: Page) -> Value {
        let masker = self.call.session.masker();
        let mut result = json!({ "url": asked, "title": excerpt::start(&masker.mask(&title), TITLE_BYTES) });
        if posel_web::parse_url(asked).is_ok_and(|asked| asked != url) {
            result["final_url"] = url.as_str().into();
        }
        // Masked before it is cut, and with the lines that `read_output` will see.
        let content = excerpt::readable(masker, masked(masker, &content).into_bytes());
        let room = self.room.saturating_sub(result.to_string().len() + NOTICE_BYTES);
        let (mut shown, rest) = content.split_at(excerpt::fitting(content.chars().take(self.letters), room));
        if !rest.is_empty() {
            let mut column = shown.rsplit('\n').next().unwrap_or_default().len();
            if column < shown.len() / 4 {
                (shown, column) = (shown.split_at(shown.len() - column).0, 0);
            }
            self.whole += &format!("[{asked:?}]\n");
            result["truncated"] = true.into();
            result["total_bytes"] = content.len().into();
            result["next_offset"] = (self.whole.matches('\n').count() + shown.matches('\n').count() + 1).into();
            if column > 0 {
                result["next_column"] = column.into();
            }
            self.whole += &content;
            self.whole.push('\n');
        }
        result["content"] = shown.into();
        result
    }
}

/// A table writes `|` as `\|`, which would hide a secret that has one from the masker.
fn masked(masker: &Masker, markdown: &str) -> String {
    let markdown = masker.mask(markdown);
    let mask_line = |line: &str| match line.replace("\\|", "|") {
        plain if plain.len() < line.len() && masker.find_known(&plain).is_some() => masker.mask(&plain).into_owned(),
        _ => line.to_owned(),
    };
    if markdown.contains("\\|") {
        markdown.split_inclusive('\n').map(mask_line).collect()
    } else {
        markdown.into_owned()
    }
}
