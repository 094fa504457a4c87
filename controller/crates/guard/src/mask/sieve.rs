//! Skips the positions at which no pattern can start, at a cost that does not depend on how many there are.

const HASH_BITS: u32 = 18;
const WORDS: usize = (1 << HASH_BITS) / 64;

/// A bit set over the hashes of the patterns' first `WIDTH` bytes (four at most).
///
/// Unlike the steps of an automaton, its look-ups do not wait for each other, and it takes no time to build.
pub(super) struct Sieve<const WIDTH: usize> {
    bits: Box<[u64; WORDS]>,
}

impl<const WIDTH: usize> Sieve<WIDTH> {
    pub fn new(patterns: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut bits = Box::new([0; WORDS]);
        for pattern in patterns {
            let mut window = [0; 4];
            window.iter_mut().zip(pattern.as_ref()).for_each(|(slot, byte)| *slot = *byte);
            let hash = Self::hash(window);
            bits[hash / 64] |= 1 << (hash % 64);
        }
        Self { bits }
    }

    /// The first position from `from` on that passes. The last three always do: they are too short to tell.
    pub fn next(&self, text: &[u8], from: usize) -> Option<usize> {
        let mut at = from;
        while let Some(block) = text.get(at..).and_then(<[u8]>::first_chunk::<19>) {
            if let Some(offset) = (0..16).find(|&i| self.passes([block[i], block[i + 1], block[i + 2], block[i + 3]])) {
                return Some(at + offset);
            }
            at += 16;
        }
        (at..text.len()).find(|&at| text[at..].first_chunk().is_none_or(|window| self.passes(*window)))
    }

    #[inline(always)]
    fn passes(&self, window: [u8; 4]) -> bool {
        let hash = Self::hash(window);
        self.bits[hash / 64] & (1 << (hash % 64)) != 0
    }

    #[inline(always)]
    fn hash(window: [u8; 4]) -> usize {
        // Shifting the multiplier pushes the bytes beyond WIDTH out of the product.
        let multiplier = 0x9E37_79B1_u32 << (8 * (4 - WIDTH));
        (u32::from_le_bytes(window).wrapping_mul(multiplier) >> (32 - HASH_BITS)) as usize
    }
}
