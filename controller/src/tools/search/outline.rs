//! What the model is told of the tools behind search, in as much detail as a fixed number of bytes holds.

use indexmap::IndexMap;

use crate::tools::{Definition, excerpt};

const BYTES: usize = 2000;
const SUMMARY_BYTES: usize = 70;
/// What the line about the sets that did not fit takes.
const REST_BYTES: usize = 40;

pub fn of(hidden: &[&dyn Definition]) -> String {
    if hidden.is_empty() {
        return " For now all tools are in your list, but MCP servers may add more.".to_owned();
    }
    let sets = by_set(hidden.iter().copied());
    let described = hidden.iter().map(|tool| {
        let summary = tool.description().trim().lines().next().unwrap_or_default();
        format!("\n{}: {}", tool.name(), excerpt::start(summary, SUMMARY_BYTES))
    });
    let named = sets.iter().flat_map(|(set, tools)| {
        [format!("\n{set}:")].into_iter().chain(tools.iter().map(|tool| format!(" {}", tool.name())))
    });
    let outline = whole(described).or_else(|| whole(named)).unwrap_or_else(|| sampled(&sets));
    format!(" There are {}:{outline}", hidden.len())
}

pub fn by_set<'a>(tools: impl Iterator<Item = &'a dyn Definition>) -> IndexMap<&'a str, Vec<&'a dyn Definition>> {
    let mut sets = IndexMap::<_, Vec<_>>::new();
    tools.for_each(|tool| sets.entry(tool.toolset()).or_default().push(tool));
    sets
}

/// All the pieces, if they fit.
fn whole(mut pieces: impl Iterator<Item = String>) -> Option<String> {
    pieces.try_fold(String::new(), |text, piece| Some(text + &piece).filter(|text| text.len() <= BYTES))
}

/// Each set's size, and names from all over it.
fn sampled(sets: &IndexMap<&str, Vec<&dyn Definition>>) -> String {
    let (mut text, share) = (String::new(), (BYTES - REST_BYTES) / sets.len());
    for (shown, (set, tools)) in sets.iter().enumerate() {
        let mut line = format!("\n{set} ({} tools)", tools.len());
        let typical = tools.iter().map(|tool| tool.own_name().len() + 2).sum::<usize>() / tools.len();
        let mut separator = ", such as ";
        for tool in tools.iter().step_by((tools.len() * typical).div_ceil(share.max(1)).max(1)) {
            if line.len() + separator.len() + tool.own_name().len() <= share {
                line.extend([std::mem::replace(&mut separator, ", "), tool.own_name()]);
            }
        }
        if text.len() + line.len() > BYTES - REST_BYTES {
            return format!("{text}\nand {} more toolsets", sets.len() - shown);
        }
        text += &line;
    }
    text
}
