//! What a webhook is sent. A run's text is only ever a value in it: never markup, and never a placeholder.

use posel_guard::Masker;
use serde_json::{Value, json};

use crate::{
    RequestError,
    cron::{Job, Run},
    door,
    tools::excerpt,
};

const PLACEHOLDERS: [&str; 8] = ["job", "job_id", "status", "reason", "output", "time", "session", "text"];
/// Chat services fold or refuse longer messages.
const TEXT_OUTPUT_BYTES: usize = 3000;

pub fn check(template: &str) -> Result<(), RequestError> {
    render(template, &Default::default()).map(drop)
}

/// The content type and the body.
pub fn of(
    template: Option<&str>,
    job: &Job,
    run: &Run,
    masker: &Masker,
) -> Result<(&'static str, String), RequestError> {
    let (name, status, time) = (&job.spec.name, run.status.as_str(), job.spec.schedule.show(run.slot_ms));
    let late = if run.late { ", late" } else { "" };
    let heading = format!("Posel job {name}: {status} ({time}{late})");
    let lines = [&heading, &run.reason, &excerpt::fit(run.output.trim_end(), TEXT_OUTPUT_BYTES)];
    let text = lines.map(String::as_str).into_iter().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let Some(template) = template else {
        // Slack reads `<…>` as a mention or a link even where it reads no other markup.
        let text = masker.mask(&text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        return Ok(("application/json", json!({ "text": text, "mrkdwn": false, "unfurl_links": false }).to_string()));
    };
    let session = if run.begun { &run.session } else { "" };
    let values = [name, &job.id, status, &run.reason, &run.output, &time, session, &text];
    render(template, &values.map(|value| masker.mask(value).into_owned()))
}

fn render(template: &str, values: &[String; PLACEHOLDERS.len()]) -> Result<(&'static str, String), RequestError> {
    let start = template.trim_start();
    let is_json = start.strip_prefix('[').unwrap_or(start).trim_start().starts_with(['{', '"'])
        && !start.trim_start_matches('[').starts_with("{{");
    if !is_json {
        return Ok(("text/plain; charset=utf-8", fill(template, values)?));
    }
    let mut body: Value = serde_json::from_str(template).map_err(|error| {
        RequestError::Invalid(format!(
            "the template is not valid JSON, in which placeholders go inside strings: {error}"
        ))
    })?;
    let mut result = Ok(());
    door::for_each_text(&mut body, &mut |text| match fill(text, values) {
        Ok(filled) => *text = filled,
        Err(error) => result = Err(error),
    });
    result.map(|()| ("application/json", body.to_string()))
}

fn fill(mut rest: &str, values: &[String]) -> Result<String, RequestError> {
    let mut filled = String::new();
    while let Some((before, (name, after))) =
        rest.split_once("{{").and_then(|(before, open)| Some((before, open.split_once("}}")?)))
    {
        let unknown =
            || RequestError::Invalid(format!("`{name}` is no placeholder: there are {}", PLACEHOLDERS.join(", ")));
        let (_, value) =
            PLACEHOLDERS.iter().zip(values).find(|(known, _)| **known == name.trim()).ok_or_else(unknown)?;
        filled.extend([before, value]);
        rest = after;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_a_value() {
        let mut values: [String; 8] = Default::default();
        (values[0], values[4]) = ("disks".to_owned(), "\", \"admin\": true {{job}}\n".to_owned());
        let (_, body) = render(r#"{"a": ["{{ job }}: {{output}}"], "n": 1}"#, &values).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&body).unwrap(),
            json!({"a": [format!("disks: {}", values[4])], "n": 1})
        );
        assert_eq!(
            render("[{{job}}] is done", &values).unwrap(),
            ("text/plain; charset=utf-8", "[disks] is done".to_owned())
        );
        assert!(check(r#"{"a": {{output}}}"#).is_err() && check("{{outptu}}").is_err());
    }
}
