//! Cutting a result to size, with a handle to the whole of it.

use serde_json::{Value, json};

use crate::tools::excerpt;

/// What the fields that announce a cut take.
const NOTICE_BYTES: usize = 120;

/// The result as JSON of about `limit` bytes at most and, if that took a cut, the text that was cut.
pub fn bound(mut result: Value, limit: usize, handle: &str) -> (String, Option<String>) {
    let text = result.to_string();
    if text.len() <= limit {
        return (text, None);
    }
    // A result that was cut before knows the size of the whole, which this text is not.
    let total_bytes = result["total_bytes"].as_u64().filter(|_| result["handle"] == handle);
    // Usually one text makes it long. Cutting only that keeps the other fields, and its lines can be paged.
    let mut longest = 0;
    for_each_text(&mut result, &mut |text| longest = longest.max(text.len()));
    let mut whole = None;
    let mut frame = result.clone();
    for_each_text(&mut frame, &mut |text| {
        if text.len() == longest && whole.is_none() {
            whole = Some(std::mem::take(text));
        }
    });
    let room = limit.saturating_sub(frame.to_string().len() + NOTICE_BYTES);
    let whole = match whole {
        Some(whole) if room >= limit / 2 && result.is_object() => {
            for_each_text(&mut result, &mut |text| {
                if *text == whole {
                    *text = excerpt::fit(text, room);
                }
            });
            whole
        }
        _ => {
            let whole = format!("{result:#}");
            result = json!({ "result": excerpt::fit(&text, limit.saturating_sub(NOTICE_BYTES)) });
            whole
        }
    };
    result["truncated"] = true.into();
    result["total_bytes"] = total_bytes.unwrap_or(whole.len() as u64).into();
    result["handle"] = handle.into();
    (result.to_string(), Some(whole))
}

pub fn for_each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, visit)),
        Value::Object(fields) => {
            // Keys are text too, where they are file names or come from another program.
            *fields = std::mem::take(fields)
                .into_iter()
                .map(|(mut key, mut field)| {
                    visit(&mut key);
                    for_each_text(&mut field, visit);
                    (key, field)
                })
                .collect();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_text_is_cut_and_the_other_fields_stay() {
        let content = "line\n".repeat(1000);
        let (result, whole) = bound(json!({ "target": "web", "content": content }), 1000, "h");
        assert!(result.len() <= 1000);
        let result: Value = serde_json::from_str(&result).unwrap();
        assert_eq!((&result["target"], &result["handle"]), (&json!("web"), &json!("h")));
        assert_eq!(whole, Some(content));
    }

    #[test]
    fn many_short_texts_are_cut_as_one() {
        let (result, whole) = bound(json!({ "rows": vec!["row"; 1000] }), 1000, "h");
        assert!(result.len() <= 1000);
        assert_eq!(whole.unwrap().matches("\"row\"").count(), 1000);
    }
}
