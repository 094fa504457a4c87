//! Encryption for stored secrets that have no name to be looked up by.

use std::sync::OnceLock;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac, rand,
};

type KeySource = Box<dyn Fn() -> Option<Vec<u8>> + Send + Sync>;

/// Equal texts are sealed alike, since stored calls are compared.
pub struct Seal {
    source: KeySource,
    keys: OnceLock<Option<(hmac::Key, LessSafeKey)>>,
}

impl Seal {
    /// The key is fetched on first use. Without one, what is sealed can be opened by this `Seal` alone.
    pub fn new(source: KeySource) -> Self {
        Self { source, keys: OnceLock::new() }
    }

    pub fn close(&self, text: &str) -> Option<String> {
        let (nonces, cipher) = self.keys()?;
        let nonce = *hmac::sign(nonces, text.as_bytes()).as_ref().first_chunk::<NONCE_LEN>()?;
        let mut sealed = text.as_bytes().to_vec();
        cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut sealed).ok()?;
        Some(URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
    }

    pub fn open(&self, sealed: &str) -> Option<String> {
        let mut bytes = URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.keys()?.1.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?;
        String::from_utf8(text.to_vec()).ok()
    }

    fn keys(&self) -> Option<&(hmac::Key, LessSafeKey)> {
        let derive = || {
            let master = match (self.source)() {
                Some(key) => hmac::Key::new(hmac::HMAC_SHA256, &key),
                None => hmac::Key::generate(hmac::HMAC_SHA256, &rand::SystemRandom::new()).ok()?,
            };
            let nonces = hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&master, b"nonce").as_ref());
            let cipher = UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&master, b"cipher").as_ref()).ok()?;
            Some((nonces, LessSafeKey::new(cipher)))
        };
        self.keys.get_or_init(derive).as_ref()
    }
}
