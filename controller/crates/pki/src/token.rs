use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::{Pin, PkiError};

const PREFIX: &str = "posel_";

/// A secret, with the pin of the only controller that it may be shown to.
#[derive(Clone)]
pub struct Token {
    pin: Pin,
    secret: [u8; 24],
}

impl Token {
    pub fn generate(pin: Pin) -> Result<Self, PkiError> {
        let mut token = Self { pin, secret: Default::default() };
        getrandom::fill(&mut token.secret).map_err(PkiError::Random)?;
        Ok(token)
    }

    pub fn pin(&self) -> Pin {
        self.pin
    }

    /// What is stored in its place. The secret is random, so a fast hash is enough.
    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(self.secret))
    }

    /// The text that its holder is given.
    pub fn expose(&self) -> String {
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode([&self.pin.0[..], &self.secret].concat()))
    }
}

impl FromStr for Token {
    type Err = PkiError;

    fn from_str(text: &str) -> Result<Self, PkiError> {
        let parse = || {
            let encoded = text.trim_start_matches('\u{feff}').trim().strip_prefix(PREFIX)?;
            let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
            let (pin, secret) = bytes.split_first_chunk()?;
            Some(Self { pin: Pin(*pin), secret: secret.try_into().ok()? })
        };
        parse().ok_or(PkiError::MalformedToken)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_survives_a_file_but_not_a_cut() {
        let token = Token::generate(Pin([7; 32])).unwrap();
        let text = token.expose();
        let read: Token = format!("\u{feff}{text}\r\n").parse().unwrap();
        assert_eq!((read.pin(), read.hash()), (token.pin(), token.hash()));
        for length in 0..text.len() {
            assert!(text[..length].parse::<Token>().is_err(), "{length}");
        }
    }
}
