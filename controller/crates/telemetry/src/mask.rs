//! Known secrets are masked in every text that leaves by way of this crate.

use std::sync::Arc;

use parking_lot::RwLock;

const LONGEST_NAME: usize = 200;

type Mask = Arc<dyn Fn(&str) -> String + Send + Sync>;

static MASK: RwLock<Option<Mask>> = RwLock::new(None);

/// Replaces the earlier one.
pub fn mask_with(mask: impl Fn(&str) -> String + Send + Sync + 'static) {
    *MASK.write() = Some(Arc::new(mask));
}

pub(crate) fn mask(text: &str) -> String {
    let mask = MASK.read().clone();
    mask.map_or_else(|| text.to_owned(), |mask| mask(text))
}

/// A name that somebody else has chosen, as an attribute.
pub(crate) fn name(text: &str) -> String {
    mask(text).chars().take(LONGEST_NAME).collect()
}
