//! What a target's machine is called and tagged. It follows from the target alone, so the journal's record of the
//! target is also the record of its machine, and every controller of a store arrives at the same one.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::launch::fingerprint;
use crate::{Dial, Settings};

pub(crate) const STORE_TAG: &str = "posel.store";
pub(crate) const TARGET_TAG: &str = "posel.target";
pub(super) const SETTINGS_TAG: &str = "posel.settings";
pub(crate) const SESSION_TAG: &str = "posel.session";

pub(crate) type Tags = BTreeMap<String, String>;

pub(crate) struct Plan {
    /// Letters, digits and dashes, at most 63.
    pub name: String,
    pub store: String,
    pub tags: Tags,
}

impl Plan {
    /// `spec` holds every setting that is fixed when the machine is made.
    pub fn new(settings: &Settings, dial: &Dial, spec: &impl Serialize) -> Self {
        let store = settings.store_id.clone();
        let tags = [
            (STORE_TAG, Some(store.clone())),
            (TARGET_TAG, Some(dial.name.clone())),
            (SETTINGS_TAG, Some(fingerprint([&*serde_json::json!(spec).to_string()]))),
            (SESSION_TAG, dial.owner.clone()),
        ];
        let tags = tags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
        Self { name: object_name(settings, dial, dial.owner.as_deref()), store, tags }
    }
}

/// A name for something that belongs to a target, or to one session's use of it.
pub(crate) fn object_name(settings: &Settings, dial: &Dial, owner: Option<&str>) -> String {
    let readable = dial.name.trim_start_matches("docker://").chars().take(40);
    let readable: String = readable.map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("posel-{readable}-{}", fingerprint([&*settings.store_id, &dial.name].into_iter().chain(owner)))
}
