//! Ranges of names: `web[01-20,25]`, and Ansible's `web[01:20:2]` and `db-[a:f]`.

use crate::MAX_TARGETS;

/// Longer runs of digits do not fit the numbers here, and are treated as letters.
pub(crate) const MAX_DIGITS: usize = 18;
pub(crate) const MAX_NAME: usize = 255;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RangeError {
    #[error("a `[` or `]` has no partner")]
    Unbalanced,
    #[error("`{0}` is not a range such as 01-20 or a-f")]
    Malformed(String),
    #[error("the range `{0}` runs backwards")]
    Backwards(String),
    #[error("it stands for more than the limit of {MAX_TARGETS} names")]
    TooMany,
    #[error("a name is longer than the limit of {MAX_NAME} characters")]
    TooLong,
}

/// Text, or what is between a pair of brackets.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    Text(String),
    Runs(Vec<Run>),
}

#[derive(Debug, Clone)]
pub(crate) struct Run {
    first: u64,
    last: u64,
    step: u64,
    /// Numbers are padded to the width of the first. Letters have none.
    width: Option<usize>,
}

impl Run {
    fn parse(text: &str) -> Result<Self, RangeError> {
        let malformed = || RangeError::Malformed(text.chars().take(40).collect());
        let (first, last, step) = match text.trim().split(['-', ':']).collect::<Vec<_>>()[..] {
            [only] => (only, only, "1"),
            ["", last] if text.contains(':') => ("0", last, "1"),
            [first, last] => (first, last, "1"),
            [first, last, step] if !text.contains('-') => (first, last, step),
            _ => return Err(malformed()),
        };
        let step = number(step).filter(|step| *step > 0).ok_or_else(malformed)?;
        let run = match (number(first), number(last), first.as_bytes(), last.as_bytes()) {
            (Some(from), Some(to), ..) => Self { first: from, last: to, step, width: Some(first.len()) },
            (.., &[from @ b'a'..=b'z'], &[to @ b'a'..=b'z']) | (.., &[from @ b'A'..=b'Z'], &[to @ b'A'..=b'Z']) => {
                Self { first: from.into(), last: to.into(), step, width: None }
            }
            _ => return Err(malformed()),
        };
        if run.first > run.last { Err(RangeError::Backwards(text.to_owned())) } else { Ok(run) }
    }

    fn len(&self) -> u64 {
        (self.last - self.first) / self.step + 1
    }

    fn items(&self) -> impl Iterator<Item = String> {
        (0..self.len()).map(|index| self.first + index * self.step).map(|item| match self.width {
            Some(width) => format!("{item:0width$}"),
            None => char::from(item as u8).to_string(),
        })
    }

    pub fn contains(&self, text: &str) -> bool {
        let item = match (self.width, text.as_bytes()) {
            (Some(width), _) if text.len() == width || (text.len() > width && !text.starts_with('0')) => number(text),
            (None, &[letter]) => Some(letter.into()),
            _ => None,
        };
        item.is_some_and(|item| {
            (self.first..=self.last).contains(&item) && (item - self.first).is_multiple_of(self.step)
        })
    }
}

pub(crate) fn number(text: &str) -> Option<u64> {
    (text.len() <= MAX_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

pub(crate) fn parse(pattern: &str) -> Result<Vec<Part>, RangeError> {
    let mut parts = Vec::new();
    let mut rest = pattern;
    // The least that a name will take up.
    let mut length = 0;
    while !rest.is_empty() {
        let (text, tail) = rest.split_at(rest.find('[').unwrap_or(rest.len()));
        if text.contains(']') {
            return Err(RangeError::Unbalanced);
        }
        length += text.chars().count() + usize::from(!tail.is_empty());
        if length > MAX_NAME {
            return Err(RangeError::TooLong);
        }
        parts.push(Part::Text(text.to_owned()));
        let Some(tail) = tail.strip_prefix('[') else { break };
        let (runs, after) = tail.split_once(']').ok_or(RangeError::Unbalanced)?;
        parts.push(Part::Runs(runs.split(',').map(Run::parse).collect::<Result<_, _>>()?));
        rest = after;
    }
    Ok(parts)
}

/// How many names the parts stand for, without making them.
pub(crate) fn count(parts: &[Part]) -> u64 {
    let choices = parts.iter().map(|part| match part {
        Part::Text(_) => 1,
        Part::Runs(runs) => runs.iter().map(Run::len).fold(0, u64::saturating_add),
    });
    choices.fold(1, u64::saturating_mul)
}

pub(crate) fn names(parts: &[Part]) -> Result<Vec<String>, RangeError> {
    if count(parts) > MAX_TARGETS as u64 {
        return Err(RangeError::TooMany);
    }
    let mut names = vec![String::new()];
    for part in parts {
        match part {
            Part::Text(text) => names.iter_mut().for_each(|name| name.push_str(text)),
            Part::Runs(runs) => {
                let items: Vec<_> = runs.iter().flat_map(Run::items).collect();
                names = names.iter().flat_map(|name| items.iter().map(move |item| format!("{name}{item}"))).collect();
            }
        }
        if names.last().is_some_and(|name| name.chars().count() > MAX_NAME) {
            return Err(RangeError::TooLong);
        }
    }
    Ok(names)
}

pub(crate) fn expand(pattern: &str) -> Result<Vec<String>, RangeError> {
    names(&parse(pattern)?)
}
