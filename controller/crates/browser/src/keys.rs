//! Keys by the names that web pages know them by.

use std::str::FromStr;

use serde_json::{Value, json};

use crate::Error;

/// With their virtual key codes.
const NAMED: [(&str, u32); 14] = [
    ("Backspace", 8),
    ("Tab", 9),
    ("Enter", 13),
    ("Escape", 27),
    ("Space", 32),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("Delete", 46),
];
const SHIFT: u8 = 8;
const MODIFIERS: [(&str, u8); 5] = [("Alt", 1), ("Control", 2), ("Ctrl", 2), ("Meta", 4), ("Shift", SHIFT)];

/// A key with its modifiers: `Enter`, `a`, `Shift+Tab`.
pub struct Key {
    name: String,
    /// The key's place on the keyboard.
    code: String,
    number: u32,
    modifiers: u8,
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (mut rest, mut modifiers) = (text, 0);
        while let Some((first, after)) = rest.split_once('+')
            && let Some((_, bit)) = MODIFIERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(first))
        {
            (rest, modifiers) = (after, modifiers | bit);
        }
        let named = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(rest));
        let (name, code, number) = match (named, rest.parse::<char>().map(|key| key.to_ascii_uppercase())) {
            (Some(("Space", _)), _) | (_, Ok(' ')) => (" ", "Space".to_owned(), ' '.into()),
            (Some((name, number)), _) => (*name, (*name).to_owned(), *number),
            (_, Ok(letter @ 'A'..='Z')) => (rest, format!("Key{letter}"), letter.into()),
            (_, Ok(digit @ '0'..='9')) => (rest, format!("Digit{digit}"), digit.into()),
            (_, Ok(_)) => (rest, String::new(), 0),
            _ => {
                let names = NAMED.map(|(name, _)| name).join(", ");
                let help =
                    format!("give one character or one of {names}, after any of Control+, Shift+, Alt+ and Meta+");
                return Err(Error::Refused(format!("there is no key {text:?}; {help}")));
            }
        };
        Ok(Self { name: name.to_owned(), code, number, modifiers })
    }
}

impl Key {
    /// Down, then up.
    pub(crate) fn events(&self) -> [Value; 2] {
        let typed = match self.name.as_str() {
            _ if self.modifiers & !SHIFT != 0 => "",
            "Enter" => "\r",
            name if name.chars().count() == 1 => name,
            _ => "",
        };
        [("keyDown", typed), ("keyUp", "")].map(|(kind, typed)| {
            let Self { name, code, number, modifiers } = self;
            json!({"type": kind, "key": name, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers, "text": typed})
        })
    }
}
