//! `verify`: a known question with a known answer, which tells the right server from one that looks like it.

use posel_config::McpVerifyConfig;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{CallError, ConnectError, Reply, connection::Connection, error::shortened, server::Profiled};

const ANSWER_BYTES: usize = 500;

/// Returns the answer, if it is the right one.
pub async fn ask(connection: &Connection, server: &Profiled, check: &McpVerifyConfig) -> Result<String, ConnectError> {
    let question = json!({ "name": check.tool, "arguments": check.arguments });
    let answer = connection.request("tools/call", question, server.connect_timeout(), &CancellationToken::new()).await;
    let reply = match answer {
        Ok(result) => Reply::of_tool(&result),
        Err(CallError::Rejected { message, .. }) => Reply { text: message, structured: None, failed: true },
        Err(error) => return Err(error.during("its `verify` check")),
    };
    let structured = reply.structured.map(|value| value.to_string());
    let answer = [reply.text].into_iter().chain(structured).collect::<Vec<_>>().join("\n");
    let shown = shortened(&server.mask(answer.trim()), ANSWER_BYTES);
    match reply.failed {
        false if holds(&answer, check.expect.trim()) => Ok(shown),
        failed => {
            let came = if failed { format!("an error: {shown}") } else { shown };
            Err(ConnectError::Unverified { expected: server.mask(&check.expect), came })
        }
    }
}

/// Servers wrap an answer in JSON or a table, so it may be part of the text, but not part of a longer name.
fn holds(answer: &str, expected: &str) -> bool {
    fn goes_on(mut beside: impl Iterator<Item = char>) -> bool {
        match beside.next() {
            Some('.') => beside.next().is_some_and(char::is_alphanumeric),
            next => next.is_some_and(|c| c.is_alphanumeric() || "_-".contains(c)),
        }
    }
    let stands_alone = |(start, found): (usize, &str)| {
        !goes_on(answer[..start].chars().rev()) && !goes_on(answer[start + found.len()..].chars())
    };
    answer.trim() == expected || (!expected.is_empty() && answer.match_indices(expected).any(stands_alone))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_answer_may_be_wrapped_but_not_part_of_another_name() {
        for right in ["crm_prod", " crm_prod\n", r#"[{"db": "crm_prod"}]"#, "It is crm_prod."] {
            assert!(super::holds(right, "crm_prod"), "{right}");
        }
        for wrong in ["", "crm_prod_copy", "old-crm_prod", "crm_prod2", "crm_prod.bak", "CRM_PROD"] {
            assert!(!super::holds(wrong, "crm_prod") && wrong.is_empty() == super::holds(wrong, ""), "{wrong}");
        }
    }
}
