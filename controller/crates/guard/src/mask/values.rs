//! The known values by name. The set only grows, and is read without a lock.

use std::{
    collections::{BTreeMap, HashSet},
    sync::OnceLock,
};

use super::known::Known;

#[derive(Default)]
pub(super) struct Values {
    pub by_name: BTreeMap<String, String>,
    known: OnceLock<Option<Known>>,
    /// These and more.
    wider: OnceLock<Box<Self>>,
}

impl Values {
    /// A second value under one name becomes `NAME_2`.
    pub fn with(&self, secrets: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut by_name = self.by_name.clone();
        for (name, value) in secrets {
            // A reference must lead back to one value.
            let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
            if let Some(name) = names.find(|name| by_name.get(name).is_none_or(|taken| *taken == value)) {
                by_name.insert(name, value);
            }
        }
        Self { by_name, ..Self::default() }
    }

    pub fn widest(&self) -> &Self {
        std::iter::successors(Some(self), |values| values.wider.get().map(Box::as_ref)).last().unwrap_or(self)
    }

    pub fn widen(&self, secrets: &[(String, String)]) {
        loop {
            let widest = self.widest();
            let mut seen: HashSet<_> = widest.by_name.values().collect();
            let new: Vec<_> = secrets.iter().filter(|(_, value)| seen.insert(value)).cloned().collect();
            if new.is_empty() || widest.wider.set(Box::new(widest.with(new))).is_ok() {
                return;
            }
        }
    }

    pub fn known(&self) -> Option<&Known> {
        self.known.get_or_init(|| Known::new(&self.by_name)).as_ref()
    }
}
