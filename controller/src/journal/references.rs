//! Swapping known secrets for references on the way into the store, and back on the way out.

use std::{borrow::Cow, sync::Arc};

use posel_guard::{Masker, UnknownSecret};
use posel_inventory::Target;

pub fn conceal(masker: &Masker, text: &mut String) {
    if let Cow::Owned(concealed) = masker.conceal(text) {
        *text = concealed;
    }
}

pub fn reveal(masker: &Masker, text: &mut String) -> Result<(), UnknownSecret> {
    if let Cow::Owned(revealed) = masker.reveal(text)? {
        *text = revealed;
    }
    Ok(())
}

/// Any setting can hold a secret, through `${NAME}`.
pub fn conceal_target(masker: &Masker, target: &mut Arc<Target>) {
    rewrite_settings(target, |json| conceal(masker, json));
}

/// A reference to a secret that is gone stays as it is, and fails where it is used.
pub fn reveal_target(masker: &Masker, target: &mut Arc<Target>) {
    rewrite_settings(target, |json| drop(reveal(masker, json)));
}

fn rewrite_settings(target: &mut Arc<Target>, rewrite: impl Fn(&mut String)) {
    let Ok(before) = serde_json::to_string(&(&target.settings, &target.labels)) else { return };
    let mut after = before.clone();
    rewrite(&mut after);
    if after != before
        && let Ok((settings, labels)) = serde_json::from_str(&after)
    {
        *target = Arc::new(Target { settings, labels, ..Target::clone(target) });
    }
}
