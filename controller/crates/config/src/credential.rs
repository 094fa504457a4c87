//! Tells credentials by their names, to keep them out of listings and labels.

const WORDS: [&str; 14] = [
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "creds",
    "dsn",
    "key",
    "keys",
    "pass",
    "pin",
    "psk",
    "pw",
    "pwd",
    "vault",
];

/// These count inside a word too, as in `dbpassword`.
const STEMS: [&str; 11] = [
    "accesskey",
    "apikey",
    "authkey",
    "credential",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "privkey",
    "secret",
    "token",
];

/// Whether a key, variable or header of this name is likely to hold a credential.
pub fn is_credential(name: &str) -> bool {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        if after_lower && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = c.is_ascii_lowercase();
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
    }
    STEMS.iter().any(|stem| spaced.contains(stem))
        || spaced.split(' ').any(|word| WORDS.contains(&word) || (word.ends_with("pass") && word != "bypass"))
}

/// Whether a value holds a credential whatever its name: a key in PEM form, a password hash, or a URL with a password.
pub fn holds_credential(value: &str) -> bool {
    let has_password = |url: &str| {
        let authority = url.split(['/', ' ']).next().unwrap_or(url);
        let mut parameters = url.split(['?', '&', ';']).skip(1).filter_map(|parameter| parameter.split_once('='));
        authority.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
            || parameters.any(|(name, _)| is_credential(name))
    };
    value.contains("PRIVATE KEY-----")
        || ["$1$", "$2a$", "$2b$", "$2y$", "$5$", "$6$", "$y$", "$argon2"].iter().any(|hash| value.starts_with(hash))
        || value.split("://").skip(1).any(has_password)
}
