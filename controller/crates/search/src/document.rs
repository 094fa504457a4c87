use serde_json::Value;

use crate::terms;

/// How deep into a schema parameters are looked for, and how much of a field is indexed.
const DEPTH: usize = 4;
const FIELD_BYTES: usize = 8 << 10;

/// A tool, as search sees it.
#[derive(Debug, Clone, Default)]
pub struct Document {
    pub(crate) name: String,
    pub(crate) source: String,
    /// Other spellings of the name and the source. Only a query that is exactly one of them matches it.
    pub(crate) aliases: [String; 2],
    pub(crate) description: String,
    pub(crate) parameter_names: String,
    pub(crate) parameter_notes: String,
    pub(crate) enum_values: String,
}

impl Document {
    /// `source` is its toolset or server, and `parameters` its JSON Schema.
    pub fn new(name: &str, source: &str, description: &str, parameters: &Value) -> Self {
        let mut document = Self { name: name.to_owned(), source: source.to_owned(), ..Self::default() };
        append(&mut document.description, description);
        document.describe(parameters, DEPTH);
        document
    }

    /// Adds what the caller calls it and its source, where those have a prefix or lack some characters.
    pub fn known_as(self, name: &str, source: &str) -> Self {
        Self { aliases: [name.to_owned(), source.to_owned()], ..self }
    }

    fn describe(&mut self, schema: &Value, depth: usize) {
        append(&mut self.parameter_notes, schema["description"].as_str().unwrap_or_default());
        for value in schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            append(&mut self.enum_values, value);
        }
        let Some(depth) = depth.checked_sub(1) else { return };
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            append(&mut self.parameter_names, name);
            self.describe(property, depth);
        }
        let definitions = schema["$defs"].as_object().into_iter().flat_map(|definitions| definitions.values());
        let choices =
            ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
        schema.get("items").into_iter().chain(definitions).chain(choices).for_each(|part| self.describe(part, depth));
    }

    /// What is embedded. The model knows words, not identifiers.
    pub(crate) fn sentence(&self) -> String {
        let spaced = |text| terms::words(text).collect::<Vec<_>>().join(" ");
        let sentence = format!("{}: {} {}", spaced(&self.name), self.description, spaced(&self.parameter_names));
        sentence.trim().to_owned()
    }
}

fn append(field: &mut String, text: &str) {
    let text = text.split_at(text.floor_char_boundary(FIELD_BYTES.saturating_sub(field.len()))).0;
    if !text.is_empty() {
        field.extend([text, " "]);
    }
}
