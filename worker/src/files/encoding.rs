//! The encodings that announce themselves with a byte order mark. Any other file is handled as the bytes that it is.

use std::borrow::Cow;

/// How much of a file decides whether it is binary.
pub(super) const SAMPLE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Unmarked,
    MarkedUtf8,
    Utf16Little,
    Utf16Big,
}

impl Encoding {
    pub fn of(bytes: &[u8]) -> Self {
        let marked = [Self::MarkedUtf8, Self::Utf16Little, Self::Utf16Big];
        marked.into_iter().find(|encoding| bytes.starts_with(encoding.mark())).unwrap_or(Self::Unmarked)
    }

    pub fn mark(self) -> &'static [u8] {
        match self {
            Self::Unmarked => b"",
            Self::MarkedUtf8 => b"\xEF\xBB\xBF",
            Self::Utf16Little => b"\xFF\xFE",
            Self::Utf16Big => b"\xFE\xFF",
        }
    }

    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Little | Self::Utf16Big)
    }

    /// The reverse of [`decode`]. It fails if UTF-16 is wanted and `text` is not UTF-8.
    pub fn encode(self, text: Vec<u8>) -> Option<Vec<u8>> {
        let unit_bytes = match self {
            Self::Unmarked => return Some(text),
            Self::MarkedUtf8 => return Some([self.mark(), &text].concat()),
            Self::Utf16Little => u16::to_le_bytes,
            Self::Utf16Big => u16::to_be_bytes,
        };
        let units = str::from_utf8(&text).ok()?.encode_utf16();
        Some(self.mark().iter().copied().chain(units.flat_map(unit_bytes)).collect())
    }
}

/// A file's text without its mark, and with UTF-16 turned into UTF-8. A binary file has none.
pub(super) fn decode(bytes: &[u8]) -> Option<Cow<'_, [u8]>> {
    let encoding = Encoding::of(bytes);
    let body = bytes.strip_prefix(encoding.mark())?;
    let text = if encoding.is_utf16() {
        let unit = if encoding == Encoding::Utf16Little { u16::from_le_bytes } else { u16::from_be_bytes };
        let (pairs, []) = body.as_chunks() else { return None };
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        Cow::Owned(text.ok()?.into_bytes())
    } else {
        Cow::Borrowed(body)
    };
    (!is_binary(&text)).then_some(text)
}

pub(super) fn is_binary(text: &[u8]) -> bool {
    text.get(..SAMPLE_BYTES).unwrap_or(text).contains(&0)
}
