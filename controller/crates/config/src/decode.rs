//! Reads the tree of `config.yaml` into the schema's types.
//!
//! The type that is asked for says what a scalar means, so `"30"`, `off` and `${PORT}` all work, and a struct's list
//! of fields says which keys are unknown. A new key therefore needs nothing but its field.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    fmt,
    str::FromStr,
};

use serde::de::{
    self, IntoDeserializer, Visitor,
    value::{MapDeserializer, SeqDeserializer},
};

use crate::{
    LineError,
    expand::expand,
    hermes, suggestion,
    yaml::{self, Node, Value},
};

/// For all the values that hold variables.
const MAX_EXPANDED_MIB: usize = 32;

pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The value, and the names of the Hermes keys that were left unread.
pub(crate) fn decode<T: de::DeserializeOwned>(root: &Node, lookup: Lookup<'_>) -> Result<(T, Vec<String>), LineError> {
    let (unused, expanded) = (RefCell::default(), Cell::new(0));
    let decoder = Decoder { node: root, path: String::new(), lookup, unused: &unused, expanded: &expanded };
    match T::deserialize(decoder) {
        Ok(value) => Ok((value, unused.into_inner())),
        Err(Error::Placed(error)) => Err(error),
        Err(Error::Unplaced(message)) => Err(root.error(message)),
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Placed(LineError),
    /// From serde, which knows no lines. The nearest enclosing value places it.
    #[error("{0}")]
    Unplaced(String),
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Unplaced(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Unplaced(format!("`{field}` is missing"))
    }
}

#[derive(Clone)]
struct Decoder<'a> {
    node: &'a Node,
    path: String,
    lookup: Lookup<'a>,
    unused: &'a RefCell<Vec<String>>,
    expanded: &'a Cell<usize>,
}

impl<'a> Decoder<'a> {
    fn child(&self, key: impl fmt::Display, node: &'a Node) -> Self {
        let path = if self.path.is_empty() { key.to_string() } else { format!("{}.{key}", self.path) };
        Self { node, path, ..*self }
    }

    fn error(&self, message: impl fmt::Display) -> Error {
        let separator = if self.path.is_empty() { "" } else { ": " };
        Error::Placed(self.node.error(format!("{}{separator}{message}", self.path)))
    }

    /// Text is not quoted here, since a credential may be what is in the wrong place.
    fn mismatch(&self, expected: &str) -> Error {
        let found = match &self.node.value {
            Value::Null => "nothing",
            Value::Plain(_) | Value::Quoted(_) => "a single value",
            Value::Tagged(..) => "a YAML tag (a value that starts with `!` needs quotes)",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.error(format!("expected {expected}, found {found}"))
    }

    fn text(&self, expected: &str) -> Result<Cow<'a, str>, Error> {
        match &self.node.value {
            Value::Null => Ok("".into()),
            Value::Plain(text) | Value::Quoted(text) => self.expand(text),
            _ => Err(self.mismatch(expected)),
        }
    }

    fn expand(&self, text: &'a str) -> Result<Cow<'a, str>, Error> {
        let text = expand(text, self.lookup).map_err(|error| self.error(error))?;
        if let Cow::Owned(text) = &text {
            self.expanded.update(|bytes| bytes + text.len());
        }
        if self.expanded.get() > MAX_EXPANDED_MIB << 20 {
            return Err(self.error(format!("the file's variables expand past the limit of {MAX_EXPANDED_MIB} MiB")));
        }
        Ok(text)
    }

    /// Quotes the value as it is written, so that a variable's content stays out of the message.
    fn scalar<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, Error> {
        let written: String = self.node.text().unwrap_or_default().chars().take(40).collect();
        parse(self.text(expected)?.trim()).ok_or_else(|| self.error(format!("expected {expected}, found {written:?}")))
    }

    fn integer<T: FromStr + fmt::Display>(&self, max: T) -> Result<T, Error> {
        let expected = format!("a whole number from 0 to {max}");
        self.scalar(&expected, |text| text.strip_suffix(".0").unwrap_or(text).replace('_', "").parse().ok())
    }

    /// The entries that a struct is read from, under Posel's names. A key without a value keeps its default.
    fn fields(&self, section: &str, fields: &[&'static str]) -> Result<Vec<(&'static str, Self)>, Error> {
        let map = match (&self.node.value, hermes::shorthand(section)) {
            (Value::Map(map), _) => map,
            _ if self.node.is_empty() => return Ok(Vec::new()),
            (Value::Plain(_) | Value::Quoted(_), Some(key)) => return Ok(vec![(key, self.clone())]),
            _ => return Err(self.mismatch("a map of `key: value`")),
        };
        let mut entries = Vec::new();
        for (key, node) in map.iter() {
            let child = self.child(key, node);
            match fields.iter().copied().find(|field| field == key).or_else(|| hermes::respell(section, key)) {
                Some(field) if hermes::find(self.node, &[field]).is_some_and(|used| std::ptr::eq(used, node)) => {
                    entries.push((field, child));
                }
                Some(_) if node.is_empty() => {}
                Some(_) => child.leave_unused(),
                None if hermes::unused(section).any(|unused| unused == key) => {
                    if let Some(reason) = hermes::protection(section, key, node) {
                        return Err(child.error(format!("not supported, and not safe to ignore: {reason}")));
                    }
                    child.leave_unused();
                }
                None => return Err(Error::Placed(node.error(unknown_key(&child.path, key, section, fields)))),
            }
        }
        Ok(entries)
    }

    fn leave_unused(self) {
        self.unused.borrow_mut().push(self.path);
    }

    fn place<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| match error {
            Error::Unplaced(message) => self.error(message),
            placed => placed,
        })
    }
}

fn unknown_key(path: &str, key: &str, section: &str, fields: &[&'static str]) -> String {
    let hint = Some(suggestion(key, fields.iter().copied()))
        .filter(|hint| !hint.is_empty())
        .or_else(|| Some(suggestion(key, hermes::unused(section))).filter(|hint| !hint.is_empty()))
        .unwrap_or_else(|| format!("; the keys here are {}", fields.join(", ")));
    format!("unknown key `{path}`{hint}")
}

impl<'de> IntoDeserializer<'de, Error> for Decoder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.node.value {
            Value::Null => visitor.visit_unit(),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Plain(text) => match yaml::typed(text) {
                Some(value) => value.deserialize_any(visitor).map_err(|error| self.error(error)),
                None => self.deserialize_string(visitor),
            },
            _ => self.deserialize_string(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let digit = |text: &str| ["0", "1"].contains(&text).then_some(text == "1");
        visitor.visit_bool(self.scalar("true or false", |text| yaml::boolean(text).or_else(|| digit(text)))?)
    }

    fn deserialize_u16<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u16(self.integer(u16::MAX)?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u32(self.integer(u32::MAX)?)
    }

    /// Every number fits 32 bits, so that turning seconds into a deadline or megabytes into bytes cannot overflow.
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_u32(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let parse = |text: &str| text.parse().ok().filter(|number| (0.0..=f64::from(u32::MAX)).contains(number));
        visitor.visit_f64(self.scalar(&format!("a number from 0 to {}", u32::MAX), parse)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.place(visitor.visit_str(&self.text("text")?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// One value stands for a list of one.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.node.value {
            Value::List(items) => items,
            Value::Quoted(text) if text.starts_with('[') && text.ends_with(']') => {
                return Err(self.error("this list is in quotes, which makes it one piece of text"));
            }
            _ if self.node.is_empty() => &[][..],
            _ => std::slice::from_ref(self.node),
        };
        let items = items.iter().enumerate().filter(|(_, node)| !matches!(node.value, Value::Null));
        self.place(visitor.visit_seq(SeqDeserializer::new(items.map(|(index, node)| self.child(index, node)))))
    }

    /// A pair is written `KEY=VALUE`.
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        let text = self.text("KEY=VALUE")?;
        let (key, value) = text.split_once(['=', ' ']).ok_or_else(|| self.error("expected KEY=VALUE"))?;
        self.place(visitor.visit_seq(SeqDeserializer::new([key, value.trim_start_matches(['=', ' '])].into_iter())))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let mut entries = Vec::new();
        match &self.node.value {
            Value::Map(map) => {
                for (key, node) in map.iter() {
                    if self.path == "secrets" && hermes::SECRET_SOURCES.contains(&key.as_str()) {
                        self.child(key, node).leave_unused();
                    } else {
                        entries.push((key.as_str(), self.child(key, node)));
                    }
                }
            }
            _ if self.node.is_empty() => {}
            _ => return Err(self.mismatch("a map of `key: value`")),
        }
        self.place(visitor.visit_map(MapDeserializer::new(entries.into_iter())))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        section: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.place(visitor.visit_map(MapDeserializer::new(self.fields(section, fields)?.into_iter())))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let choices = format!("one of {}", variants.join(", "));
        let text = self.text(&choices)?;
        if name == "BackendKind" && hermes::OTHER_BACKENDS.contains(&&*text) {
            return Err(self.error(format!("the {text} back end is not supported; use {choices}")));
        }
        let variant = self.scalar(&choices, |text| {
            let switch = yaml::boolean(text).map(|on| if on { "on" } else { "off" });
            variants.iter().copied().find(|variant| variant.eq_ignore_ascii_case(text) || switch == Some(variant))
        })?;
        visitor.visit_enum(variant.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u128 f32 char bytes byte_buf unit unit_struct tuple_struct identifier ignored_any
    }
}
