//! The selector language, and what it says about one target.

use std::{collections::HashSet, str::FromStr};

use posel_config::yaml::boolean;

use crate::{
    MAX_TARGETS, Origin, Target,
    address::{self, AddressError},
    ansible::without_comment,
    pattern::Pattern,
    range::{MAX_NAME, RangeError},
};

const MAX_MIB: usize = 1;
/// Each such term is tried on every target.
const MAX_SEARCHING_TERMS: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SelectError {
    #[error("the selector is empty")]
    Empty,
    #[error("a selector needs a term to start from, as in `all,{0}`")]
    NothingToStartFrom(String),
    #[error("bad selector term `{term}`: {cause}")]
    Malformed { term: String, cause: String },
    #[error(
        "the selector is past a limit: {MAX_MIB} MiB, {MAX_TARGETS} names, or {MAX_SEARCHING_TERMS} globs, groups and labels"
    )]
    TooLarge,
    #[error("`{term}` matches no target{hint}")]
    NoMatch { term: String, hint: String },
    #[error("`{0}` leaves no target")]
    NothingLeft(String),
    #[error("cannot select on `{term}`: its value on {target} is vaulted or templated")]
    Opaque { term: String, target: String },
    #[error("cannot read the SSH configuration: {0}")]
    SshConfig(String),
}

/// A union of terms, narrowed by those that start with `&` or `!`. Their order does not matter.
#[derive(Debug, Clone)]
pub struct Selector {
    pub(crate) terms: Vec<Term>,
}

#[derive(Debug, Clone)]
pub(crate) struct Term {
    /// As it was written, without its operator.
    pub text: String,
    pub operator: Operator,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Intersect,
    Exclude,
}

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    All,
    /// A name or a range of names.
    Names(Pattern),
    Glob(Pattern),
    Group(Pattern),
    Label {
        key: String,
        value: Pattern,
        switch: Option<bool>,
    },
    Addresses(HashSet<String>),
}

/// Whether a selector covers a target. A rule that allows needs [`Match::certainly`]; one that denies, [`Match::possibly`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on a vaulted or templated value, or the target may be another name for one that is covered.
    Unknown,
    Yes,
}

impl Match {
    pub fn certainly(self) -> bool {
        self == Self::Yes
    }

    pub fn possibly(self) -> bool {
        self != Self::No
    }

    fn opposite(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// For rules: a term that names nothing is no error here, and a malformed selector gives [`Match::Unknown`].
pub fn matches(selector: &str, target: &Target) -> Match {
    selector.parse().map_or(Match::Unknown, |selector: Selector| selector.matches(target))
}

impl Selector {
    pub fn matches(&self, target: &Target) -> Match {
        let with = |operator| self.terms.iter().filter(move |term| term.operator == operator);
        let any = |operator| with(operator).map(|term| term.matches(target)).max().unwrap_or(Match::No);
        let narrowed = with(Operator::Intersect).map(|term| term.matches(target));
        narrowed.fold(any(Operator::Add).min(any(Operator::Exclude).opposite()), Match::min)
    }
}

impl FromStr for Selector {
    type Err = SelectError;

    fn from_str(text: &str) -> Result<Self, SelectError> {
        if text.len() > MAX_MIB << 20 {
            return Err(SelectError::TooLarge);
        }
        let (mut terms, mut names, mut searches) = (Vec::new(), 0_u64, 0);
        for text in split_terms(text) {
            let term = Term::parse(text)?;
            match &term.kind {
                Kind::Names(pattern) => names = names.saturating_add(pattern.count()),
                Kind::Addresses(addresses) => names += addresses.len() as u64,
                _ => searches += 1,
            }
            if names > MAX_TARGETS as u64 || searches > MAX_SEARCHING_TERMS {
                return Err(SelectError::TooLarge);
            }
            terms.push(term);
        }
        if terms.iter().any(|term| term.operator == Operator::Add) {
            return Ok(Self { terms });
        }
        Err(split_terms(text)
            .next()
            .map_or(SelectError::Empty, |first| SelectError::NothingToStartFrom(shorten(first))))
    }
}

/// Splits at line ends, and at commas that are not inside a range.
pub(crate) fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_range = false;
    let is_separator = move |c| {
        in_range = c == '[' || (in_range && c != ']');
        c == '\n' || (c == ',' && !in_range)
    };
    text.split(is_separator).map(str::trim).filter(|term| !term.is_empty())
}

/// A piece of a selector that is fit to go into a message.
pub(crate) fn shorten(text: &str) -> String {
    match text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
        Some((scheme, (login, place))) if login.contains(':') => shorten(&format!("{scheme}://***@{place}")),
        _ => text.chars().take(120).map(|c| if c.is_control() { '?' } else { c }).collect(),
    }
}

impl Term {
    fn parse(written: &str) -> Result<Self, SelectError> {
        let (operator, text) = match written.split_at_checked(1) {
            Some(("&", rest)) => (Operator::Intersect, rest.trim_start()),
            Some(("!", rest)) => (Operator::Exclude, rest.trim_start()),
            _ => (Operator::Add, written),
        };
        let malformed =
            |cause: &dyn ToString| SelectError::Malformed { term: shorten(written), cause: cause.to_string() };
        let pattern = |text| Pattern::parse(text).map_err(|error: RangeError| malformed(&error));
        let kind = if text.is_empty() || text.starts_with(['&', '!']) {
            return Err(malformed(&"`&` and `!` go before a name, a group or a label"));
        } else if text == "all" || text == "@all" {
            Kind::All
        } else if let Some(group) = text.strip_prefix('@') {
            Kind::Group(pattern(group)?)
        } else if let Some((key, value)) = text.split_once('=').filter(|(key, _)| !key.contains("://")) {
            if let Some(key) = key.strip_suffix('!') {
                return Err(malformed(&format!("to exclude a label, write `!{}`", shorten(&format!("{key}={value}")))));
            }
            if value.len() > MAX_NAME {
                return Err(malformed(&RangeError::TooLong));
            }
            let value = value.trim();
            Kind::Label { key: key.trim().to_owned(), value: Pattern::wildcards(value), switch: boolean(value) }
        } else if text.contains("://") {
            let addresses = address::expand(text).map_err(|error: AddressError| malformed(&error))?;
            Kind::Addresses(addresses.into_iter().collect())
        } else {
            let pattern = pattern(text)?;
            if pattern.is_glob() { Kind::Glob(pattern) } else { Kind::Names(pattern) }
        };
        Ok(Self { text: text.to_owned(), operator, kind })
    }

    pub fn matches(&self, target: &Target) -> Match {
        match &self.kind {
            Kind::All => matches!(target.origin, Origin::Inventory | Origin::Joined).into(),
            Kind::Glob(_) if target.origin == Origin::Local => Match::No,
            Kind::Names(pattern) | Kind::Glob(pattern) => {
                // `ssh://db` must not be a way round a rule on `db`.
                let host = target.settings.ssh_host.as_deref();
                match target.origin {
                    Origin::AdHoc | Origin::Terminal if pattern.matches(&target.name) => {
                        if matches!(self.kind, Kind::Names(_)) { Match::Yes } else { Match::Unknown }
                    }
                    Origin::AdHoc | Origin::Terminal if host.is_some_and(|host| pattern.matches(host)) => {
                        Match::Unknown
                    }
                    _ => pattern.matches(&target.name).into(),
                }
            }
            Kind::Group(pattern) => target.groups.iter().any(|group| pattern.matches(group)).into(),
            Kind::Label { key, value, switch } => match target.labels.get(key) {
                Some(label) => {
                    let is_value = |label| value.matches(label) || (switch.is_some() && *switch == boolean(label));
                    (is_value(label) || is_value(without_comment(label))).into()
                }
                None if target.is_opaque(key) => Match::Unknown,
                None => Match::No,
            },
            Kind::Addresses(addresses) => addresses.contains(&target.name).into(),
        }
    }
}
