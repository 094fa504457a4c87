//! The INI format, of which a plain list of hosts is the simplest case.

use std::collections::{BTreeMap, HashSet};

use posel_config::{LineError, suggestion};

use super::{
    graph::{ALL, Graph, GroupId},
    variables::{Var, Vars},
};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Vars,
    Children,
}

pub(super) fn read(text: &str, graph: &mut Graph) -> Result<(), LineError> {
    let earlier = graph.groups.len();
    let mut declared = HashSet::new();
    // Groups that have been referred to, and where first.
    let mut mentioned = BTreeMap::new();
    let (mut group, mut section) = (ALL, Section::Hosts);
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..) {
        let fail = |message: String| LineError::new(number, message);
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(header) = header(line) {
            let (name, kind) = header.map_err(fail)?;
            (group, section) = (graph.group(name), kind);
            if section == Section::Vars {
                mentioned.entry(group).or_insert((number, name));
            } else {
                declared.insert(group);
            }
            continue;
        }
        match section {
            Section::Hosts => hosts(line, group, graph).map_err(fail)?,
            Section::Vars => {
                let (name, value) = line.split_once('=').ok_or_else(|| fail("expected name=value".to_owned()))?;
                let (name, value) = (name.trim(), value.trim());
                let is_setting = name.starts_with("ansible_") && !name.contains("pass");
                let value = if is_setting && !value.contains(['"', '\'']) { without_comment(value) } else { value };
                graph.groups[group].vars.overlay(&[(name, literal(value))].into_iter().collect());
            }
            Section::Children => {
                let name = uncommented(line);
                if !is_group_name(name) {
                    return Err(fail("expected the name of a group".to_owned()));
                }
                let child = graph.group(name);
                graph.add_child(group, child);
                mentioned.entry(child).or_insert((number, name));
            }
        }
    }
    let is_known = |id: &GroupId| *id < earlier || declared.contains(id);
    let Some((_, (number, name))) = mentioned.iter().find(|(id, _)| !is_known(id)) else { return Ok(()) };
    let known = graph.groups.keys().enumerate().filter(|(id, _)| is_known(id)).map(|(_, name)| name.as_str());
    Err(LineError::new(*number, format!("there is no group `{name}`{}", suggestion(name, known))))
}

/// `None` for a line that is no section header: a host may start with a range or an IPv6 address in brackets.
fn header(line: &str) -> Option<Result<(&str, Section), String>> {
    let line = uncommented(line).strip_prefix('[')?;
    let Some(inside) = line.strip_suffix(']') else {
        return (!line.contains(']')).then(|| Err("a section's `[` is never closed".to_owned()));
    };
    let (name, section) = match inside.split_once(':') {
        None => (inside, Section::Hosts),
        Some((name, "hosts")) => (name, Section::Hosts),
        Some((name, "vars")) => (name, Section::Vars),
        Some((name, "children")) => (name, Section::Children),
        Some(_) => return Some(Err("a section is [GROUP], [GROUP:vars] or [GROUP:children]".to_owned())),
    };
    Some(if is_group_name(name) { Ok((name, section)) } else { Err("a group's name is one word".to_owned()) })
}

fn is_group_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == ':' || c == ']')
}

fn uncommented(line: &str) -> &str {
    line.split(['#', ';']).next().unwrap_or(line).trim_end()
}

/// Under `[GROUP:vars]`, Ansible makes `env=prod # note` the value `prod # note`. A label keeps that, but
/// `!env=prod` must still leave the host out.
pub(crate) fn without_comment(value: &str) -> &str {
    let comment = value.match_indices(['#', ';']).find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    comment.map_or(value, |(at, _)| value[..at].trim_end())
}

fn hosts(line: &str, group: GroupId, graph: &mut Graph) -> Result<(), String> {
    let words = split(line).ok_or("a quote is never closed")?;
    let mut words = words.iter().take_while(|word| !word.starts_with(';'));
    let Some(pattern) = words.next() else { return Ok(()) };
    let vars = words.map(|word| word.split_once('=').map(|(name, value)| (name, literal(value))));
    let vars: Vars =
        vars.collect::<Option<_>>().ok_or("expected name=value after the host; quote values with spaces")?;
    graph.add_hosts(pattern, group, &vars)
}

/// Splits a host's line as Python's `shlex` does for Ansible. Unlike in a shell, `#` starts a comment inside a word
/// too, and `"\$"` keeps its backslash.
fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '#') => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '"' | '\'') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.get_or_insert_default().push(chars.next()?),
            (Some('"'), '\\') if chars.as_str().starts_with(['"', '\\']) => {
                word.get_or_insert_default().push(chars.next()?)
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// Ansible reads a value as a Python literal if it is one, and else as text, with any comment in it.
fn literal(value: &str) -> Var {
    let is_end = |rest: &str| rest.trim_start().chars().next().is_none_or(|next| next == '#');
    let unquoted = |quote| value.strip_prefix(quote)?.split_once(quote).filter(|(_, rest)| is_end(rest));
    if let Some((text, _)) = unquoted('"').or_else(|| unquoted('\'')) {
        return Var::from_text(&text.replace("\\\\", "\\"));
    }
    let word = value.split('#').next().unwrap_or(value).trim_end();
    match word {
        "True" | "False" => Var::from_text(&word.to_lowercase()),
        "None" => Var::Other,
        _ if word.parse::<f64>().is_ok_and(f64::is_finite) => Var::from_text(word),
        _ if is_collection(word) => Var::Other,
        _ => Var::from_text(value),
    }
}

fn is_collection(text: &str) -> bool {
    let starts_item = |c: char| c.is_ascii_digit() || "\"'[]}".contains(c);
    text.ends_with([']', '}'])
        && text.strip_prefix(['[', '{']).is_some_and(|rest| rest.trim_start().starts_with(starts_item))
}
