//! Chooses, among the algorithms that the configuration allows, the order in which to offer them.

use std::borrow::Cow;

use russh::keys::Algorithm;
use russh::{Preferred, cipher, kex};

use super::host_keys::Trust;
use super::options::Options;
use crate::ConnectError;

const KEX_EXTENSIONS: [kex::Name; 2] = [kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];
const CERTIFICATE_SUFFIX: &str = "-cert-v01@openssh.com";

pub(super) fn preferred(options: &Options, trust: &Trust) -> Result<Preferred, ConnectError> {
    let default = Preferred::DEFAULT;

    let mut kex = allowed(options, "KexAlgorithms", &default.kex, |name| name.try_into().ok())?;
    kex.retain(|name| !name.as_ref().starts_with("ext-info-") && !name.as_ref().starts_with("kex-strict-"));
    kex.extend(KEX_EXTENSIONS);

    let mut cipher = allowed(options, "Ciphers", &default.cipher, |name| name.try_into().ok())?;
    cipher.sort_by_key(|name| ![cipher::AES_128_GCM, cipher::AES_256_GCM].contains(name));

    let mut key = default.key.to_vec();
    key.retain(|algorithm| options.get("hostkeyalgorithms").is_some() || *algorithm != Algorithm::Rsa { hash: None });
    let mut certificates = key.clone();
    certificates
        .retain(|algorithm| trust.has_authority() && options.allows("hostkeyalgorithms", &certificate_name(algorithm)));
    key.retain(|algorithm| options.allows("hostkeyalgorithms", algorithm.as_str()));
    // A server with several keys then shows one that is known.
    key.sort_by_key(|algorithm| !trust.knows_type(algorithm));

    Ok(Preferred {
        kex: kex.into(),
        cipher: cipher.into(),
        key: key.into(),
        host_key_certificates: certificates.into(),
        // AES-GCM and ChaCha20 need none.
        mac: Cow::Owned(allowed(options, "MACs", &default.mac, |name| name.try_into().ok()).unwrap_or_default()),
        ..default
    })
}

pub(super) fn certificate_name(algorithm: &Algorithm) -> String {
    format!("{}{CERTIFICATE_SUFFIX}", algorithm.as_str().trim_end_matches("@openssh.com"))
}

fn allowed<T: Clone>(
    options: &Options,
    keyword: &str,
    default: &[T],
    supported: impl Fn(&str) -> Option<T>,
) -> Result<Vec<T>, ConnectError> {
    let Some(list) = options.get(&keyword.to_lowercase()) else { return Ok(default.to_vec()) };
    let names: Vec<T> = list.split(',').filter_map(supported).collect();
    if names.is_empty() {
        return Err(ConnectError::Refused(format!("Posel supports none of these {keyword}: {list}")));
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ciphers(list: &str) -> Result<Vec<cipher::Name>, ConnectError> {
        Ok(preferred(&Options::parse(&format!("ciphers {list}")), &Trust::default())?.cipher.to_vec())
    }

    #[test]
    fn aes_gcm_comes_first_but_only_where_it_is_allowed() {
        let both = ciphers("chacha20-poly1305@openssh.com,aes128-gcm@openssh.com").unwrap();
        assert_eq!(both, [cipher::AES_128_GCM, cipher::CHACHA20_POLY1305]);
        assert_eq!(ciphers("aes256-ctr").unwrap(), [cipher::AES_256_CTR]);
        assert!(ciphers("3des-cbc").unwrap_err().to_string().contains("3des-cbc"));
    }
}
