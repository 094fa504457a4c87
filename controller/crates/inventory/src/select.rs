//! Finds the targets that a selector stands for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use posel_config::{nearest, suggestion};

use crate::{
    Inventory, Match, SelectError, Selector, Target, natural_order,
    selector::{Kind, Operator, Term, shorten},
};

impl Inventory {
    /// The targets of a selector, each once, in natural order. Never empty.
    pub fn select(&self, selector: &str) -> Result<Vec<Arc<Target>>, SelectError> {
        let Selector { mut terms } = selector.parse()?;
        terms.sort_by_key(|term| term.operator != Operator::Add);
        let mut chosen = HashMap::new();
        for term in &terms {
            let found = self.resolve(term)?;
            if found.is_empty() {
                return Err(SelectError::NoMatch { term: shorten(&term.text), hint: self.hint(term)? });
            }
            match term.operator {
                Operator::Add => chosen.extend(found.into_iter().map(|target| (target.name.clone(), target))),
                Operator::Exclude => found.iter().for_each(|target| drop(chosen.remove(&target.name))),
                Operator::Intersect => {
                    let names: HashSet<_> = found.iter().map(|target| &target.name).collect();
                    chosen.retain(|name, _| names.contains(name));
                    chosen.shrink_to_fit();
                }
            }
        }
        let mut targets: Vec<_> = chosen.into_values().collect();
        targets.sort_unstable_by(|a, b| natural_order(&a.name, &b.name));
        if targets.is_empty() { Err(SelectError::NothingLeft(shorten(selector))) } else { Ok(targets) }
    }

    fn resolve(&self, term: &Term) -> Result<Vec<Arc<Target>>, SelectError> {
        let malformed =
            |cause: &dyn ToString| SelectError::Malformed { term: shorten(&term.text), cause: cause.to_string() };
        match &term.kind {
            Kind::Names(pattern) => {
                let names = pattern.names().map_err(|error| malformed(&error))?;
                names.iter().filter_map(|name| self.named(name).transpose()).collect()
            }
            Kind::Addresses(addresses) => {
                addresses.iter().map(|address| self.ad_hoc(address).map_err(|error| malformed(&error))).collect()
            }
            Kind::Glob(_) if !self.is_configured() => search(term, self.aliases()?.values()),
            Kind::Glob(_) => search(term, self.members()),
            Kind::All | Kind::Group(_) | Kind::Label { .. } => search(term, self.members().chain(self.built_in())),
        }
    }

    /// What the writer of a term that matches nothing may have meant.
    fn hint(&self, term: &Term) -> Result<String, SelectError> {
        let known = || self.members().chain(self.built_in());
        let groups = || known().flat_map(|target| &target.groups).map(String::as_str).collect::<BTreeSet<_>>();
        Ok(match &term.kind {
            Kind::All | Kind::Group(_) if !self.is_configured() => {
                ": there is no inventory (`*` covers the SSH aliases, and `local` is this machine)".to_owned()
            }
            Kind::All | Kind::Addresses(_) => ": the inventory is empty".to_owned(),
            Kind::Group(_) => {
                let groups: Vec<_> = groups().iter().map(|group| format!("@{group}")).collect();
                choices(&term.text, "groups", groups.iter().map(String::as_str).collect())
            }
            Kind::Label { key, .. } => {
                let values: BTreeSet<_> = known().filter_map(|target| target.labels.get(key)).collect();
                if values.is_empty() {
                    let keys: BTreeSet<_> =
                        known().flat_map(|target| target.labels.keys()).map(String::as_str).collect();
                    format!(": none has the label `{}`{}", shorten(key), suggestion(key, keys))
                } else {
                    let labels: Vec<_> = values.iter().map(|value| shorten(&format!("{key}={value}"))).collect();
                    choices(&term.text, "values", labels.iter().map(String::as_str).collect())
                }
            }
            Kind::Names(_) if groups().contains(term.text.as_str()) => format!("; the group is `@{}`", term.text),
            Kind::Glob(pattern) if self.aliases()?.keys().any(|alias| pattern.matches(alias)) => {
                ": with an inventory, globs do not cover SSH aliases".to_owned()
            }
            Kind::Names(_) | Kind::Glob(_) => {
                let mut names: Vec<_> = known().chain(self.aliases()?.values()).map(|target| &*target.name).collect();
                names.sort_unstable_by(|a, b| natural_order(a, b));
                names.dedup();
                match nearest(term.text.trim_matches('*'), names, 3)[..] {
                    [] if term.text.contains(['*', '?', '[', ' ']) => "; `posel targets` lists them".to_owned(),
                    [] => format!("; a host with no entry is `ssh://{}`", shorten(&term.text)),
                    ref near => format!("; did you mean `{}`?", near.join("`, `")),
                }
            }
        })
    }
}

fn search<'a>(term: &Term, among: impl Iterator<Item = &'a Arc<Target>>) -> Result<Vec<Arc<Target>>, SelectError> {
    let found = among.filter_map(|target| match term.matches(target) {
        Match::Yes => Some(Ok(target.clone())),
        Match::No => None,
        Match::Unknown => Some(Err(SelectError::Opaque { term: shorten(&term.text), target: target.name.clone() })),
    });
    found.collect()
}

/// The nearest of the choices, or else the first few.
fn choices(text: &str, what: &str, all: Vec<&str>) -> String {
    const SHOWN: usize = 8;
    if all.is_empty() {
        return format!(": there are no {what}");
    }
    let more = if all.len() > SHOWN { ", ..." } else { "" };
    Some(suggestion(text, all.iter().copied()))
        .filter(|hint| !hint.is_empty())
        .unwrap_or_else(|| format!("; the {what} are {}{more}", all[..all.len().min(SHOWN)].join(", ")))
}
