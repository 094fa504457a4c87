//! Names and values are bytes, and the API carries them as text. A byte that is not UTF-8 travels as one of the
//! last 128 private-use characters, and turns back into that byte on the other side.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const ESCAPES: u32 = 0x10_FF00;

pub fn encode(value: &OsStr) -> String {
    let escape = |byte: &u8| char::from_u32(ESCAPES + u32::from(*byte));
    let mut text = String::with_capacity(value.len());
    for chunk in value.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub fn decode(text: &str) -> OsString {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    OsString::from_vec(bytes)
}

fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok().filter(|byte| !byte.is_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back() {
        for bytes in [b"plain".as_slice(), b"caf\xe9 \xff\xc3", "žluť \u{10FFE9}".as_bytes()] {
            assert_eq!(decode(&encode(OsStr::from_bytes(bytes))).as_bytes(), bytes);
        }
        assert_eq!(encode("žluť".as_ref()), "žluť");
    }
}
