//! `${NAME}` in the values of `config.yaml`.

use std::borrow::Cow;

use crate::dotenv::is_name;

const MAX_MIB: usize = 1;

/// Replaces `${NAME}` and `${NAME:-default}`. `$${` is a literal `${`, and a variable's value is not expanded again.
pub(crate) fn expand(text: &str, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<Cow<'_, str>, String> {
    if !text.contains("${") {
        return Ok(text.into());
    }
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed = || "`${` must start ${NAME} or ${NAME:-default}; write `$${` for a literal one".to_owned();
        let (reference, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, to)| (name, Some(to)));
        // Editors' MCP settings spell it `${env:NAME}`.
        let name = name.strip_prefix("env:").unwrap_or(name);
        if !is_name(name) || reference.contains("${") {
            return Err(malformed());
        }
        let value = lookup(name).filter(|value| default.is_none() || !value.is_empty());
        let value = value
            .as_deref()
            .or(default)
            .ok_or_else(|| format!("the variable {name} is not set; export it, or run `posel secrets set {name}`"))?;
        expanded.extend([before, value]);
        if expanded.len() > MAX_MIB << 20 {
            return Err(format!("its variables expand past the limit of {MAX_MIB} MiB"));
        }
        rest = after;
    }
    Ok((expanded + rest).into())
}

/// The variables that a value refers to.
pub(crate) fn references(text: &str) -> Vec<String> {
    let mut names = Vec::new();
    // A malformed value was refused when it was read.
    let _ = expand(text, |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names
}
