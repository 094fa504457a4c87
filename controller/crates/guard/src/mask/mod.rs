//! Masking, in two passes: known values in all their spellings, then what has the shape of a credential.

mod known;
mod reference;
mod scan;
mod seal;
mod shapes;
mod sieve;
mod spellings;
mod stream;
mod values;

use std::{borrow::Cow, fmt, ops::Range};

use known::Known;
pub use reference::UnknownSecret;
pub use seal::Seal;
use shapes::Shapes;
pub use spellings::is_maskable;
pub use stream::MaskStream;
use values::Values;

/// What stands on both sides of a name in a mask.
const FENCE: &str = "***";

/// Hides a set of secrets. Its tables are built on first use, so making one costs next to nothing.
pub struct Masker {
    values: Values,
    seal: Seal,
    shapes: bool,
}

/// A part of a text that must not be shown.
#[derive(Debug, PartialEq, Eq)]
pub struct Hidden {
    pub range: Range<usize>,
    pub mask: String,
}

impl Masker {
    /// How much to read before and after a passage, so that secrets across its edges are recognised.
    pub const OVERLAP: usize = 16 * 1024;

    /// `secrets` are names and values. With `shapes`, well-known forms of credentials are masked too.
    /// A second value under one name becomes `NAME_2`.
    pub fn new(secrets: impl IntoIterator<Item = (String, String)>, shapes: bool) -> Self {
        Self { values: Values::default().with(secrets), seal: Seal::new(Box::new(|| None)), shapes }
    }

    /// Gives the lasting key with which [`Self::conceal`] seals what has no name. It is fetched when first needed.
    pub fn with_key(self, source: impl Fn() -> Option<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self { seal: Seal::new(Box::new(source)), ..self }
    }

    /// Hides these too from now on, also in streams that are under way.
    pub fn learn(&self, secrets: impl IntoIterator<Item = (String, String)>) {
        self.values.widen(&Vec::from_iter(secrets));
    }

    pub fn learn_from(&self, other: &Self) {
        if !std::ptr::eq(self, other) {
            self.learn(other.values.widest().by_name.clone());
        }
    }

    /// Replaces each secret in a complete text with `***NAME***`.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    /// [`Self::mask`] for bytes that need not be text.
    pub fn mask_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = self.known().and_then(|known| scan::replace_all(known, bytes));
        let masked = masked.map_or(Cow::Borrowed(bytes), Cow::Owned);
        self.shapes().and_then(|shapes| scan::replace_all(shapes, &masked)).map_or(masked, Cow::Owned)
    }

    /// What masking would replace, in order and without overlaps, for callers that cut the text afterwards.
    pub fn find(&self, text: &[u8]) -> Vec<Hidden> {
        let mut found = self.known().map(|known| scan::find_all(known, text)).unwrap_or_default();
        if let Some(shapes) = self.shapes() {
            let mut blanked = Cow::Borrowed(text);
            found.iter().for_each(|hidden| blanked.to_mut()[hidden.range.clone()].fill(b'*'));
            found.extend(scan::find_all(shapes, &blanked));
            found.sort_by_key(|hidden| hidden.range.start);
        }
        let mut covered = 0;
        found.retain_mut(|Hidden { range, .. }| {
            range.start = range.start.max(covered);
            covered = covered.max(range.end);
            range.start < range.end
        });
        found
    }

    /// The mask of the first known secret in `text`. What only looks like a credential does not count.
    pub fn find_known(&self, text: &str) -> Option<String> {
        scan::find_all(self.known()?, text.as_bytes()).into_iter().next().map(|hidden| hidden.mask)
    }

    /// The first of our masks in `text`. Writing or running it would put the mask where a secret belongs.
    pub fn find_mask<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.masks_in(text).next()
    }

    /// Every mask in `text` that we could have shown. Markdown's `***BOLD***` is none.
    pub fn masks_in<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        text.match_indices('*').filter_map(|(start, _)| {
            let inside = text[start..].strip_prefix(FENCE)?;
            let name = leading_name(inside);
            let ours = inside[name.len()..].starts_with(FENCE)
                && (self.values.widest().by_name.contains_key(name) || shapes::is_label(name));
            ours.then(|| &text[start..start + name.len() + 2 * FENCE.len()])
        })
    }

    /// The secrets that `command` uses as `$NAME` or `${NAME…}`, each once.
    ///
    /// Quoting is ignored, because a quoted mention is how a nested shell is told to read the variable.
    pub fn mentioned(&self, command: &str) -> Vec<&str> {
        let mut names = Vec::new();
        for after in command.split('$').skip(1) {
            let after = after.strip_prefix("{#").or_else(|| after.strip_prefix('{')).unwrap_or(after);
            if let Some((name, _)) = self.values.by_name.get_key_value(leading_name(after))
                && !names.contains(&name.as_str())
            {
                names.push(name.as_str());
            }
        }
        names
    }

    fn known(&self) -> Option<&Known> {
        self.values.widest().known()
    }

    fn shapes(&self) -> Option<&'static Shapes> {
        self.shapes.then(Shapes::shared)
    }
}

impl fmt::Debug for Masker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.values.by_name.keys()).finish()
    }
}

fn leading_name(text: &str) -> &str {
    &text[..text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())]
}
