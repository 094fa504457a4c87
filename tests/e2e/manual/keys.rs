//! The reference of `config.yaml`, from the comments of its types and from their defaults.

use std::fmt::Write;

use posel_config::{Config, McpServerConfig};
use posel_tests::repository;

use super::{assert_fresh, cell};

/// A struct with its fields, or an enum with its variants.
#[derive(Default)]
struct Item {
    name: String,
    comment: String,
    /// A field's type.
    kind: String,
    members: Vec<Item>,
}

/// It goes by lines, which rustfmt keeps regular.
fn read_schema() -> Vec<Item> {
    let files = std::fs::read_dir(repository().join("controller/crates/config/src/schema")).unwrap();
    let source: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let (mut items, mut open, mut comment, mut skipped) = (Vec::new(), None::<Item>, String::new(), false);
    for line in source.lines().map(str::trim) {
        if let Some(text) = line.strip_prefix("/// ") {
            comment = format!("{comment} {text}").trim().to_owned();
        } else if line.starts_with("#[") {
            skipped |= line == "#[serde(skip)]";
        } else if line == "///" {
            // Later paragraphs are for those who read the code.
            comment += "\n";
        } else {
            let comment = std::mem::take(&mut comment).lines().next().unwrap_or_default().to_owned();
            let declared = line.strip_prefix("pub struct ").or(line.strip_prefix("pub enum "));
            if let Some(name) = declared.and_then(|rest| rest.strip_suffix(" {")) {
                open = Some(Item { name: name.to_owned(), comment, ..Item::default() });
            } else if line == "}" {
                items.extend(open.take());
            } else if let (Some(item), Some(member)) = (&mut open, line.strip_suffix(',').filter(|_| !skipped)) {
                let (name, kind) =
                    member.trim_start_matches("pub ").trim_start_matches("r#").split_once(": ").unwrap_or((member, ""));
                item.members.push(Item { name: name.into(), comment, kind: kind.into(), members: Vec::new() });
            }
            skipped = false;
        }
    }
    items
}

/// The type inside any `Option`, list or map, and what those add to a key's path.
fn unwrap_type(kind: &str) -> (&str, &str) {
    let Some((outer, inner)) = kind.split_once('<') else { return (kind, "") };
    let inner = inner.strip_suffix('>').unwrap();
    match outer {
        "Option" => unwrap_type(inner),
        "Vec" => (inner, "[]"),
        _ => (inner.trim_start_matches("String, "), ".NAME"),
    }
}

fn snake_case(name: &str) -> String {
    let words = name.chars().flat_map(|letter| letter.is_uppercase().then_some('_').into_iter().chain([letter]));
    words.collect::<String>().trim_start_matches('_').to_lowercase()
}

struct Schema {
    items: Vec<Item>,
    /// As `{:#?}` shows them, since a target's are left out when it is serialised.
    defaults: String,
}

impl Schema {
    fn item(&self, name: &str) -> Option<&Item> {
        self.items.iter().find(|item| item.name == name)
    }

    fn section(&self, field: &Item) -> Option<&Item> {
        self.item(unwrap_type(&field.kind).0).filter(|item| item.members.iter().all(|it| !it.kind.is_empty()))
    }

    /// Adds each section at and below `item`, with the paths at which it can stand.
    fn collect<'a>(&'a self, item: &'a Item, path: &str, sections: &mut Vec<(&'a Item, Vec<String>)>) {
        match sections.iter_mut().find(|(known, _)| known.name == item.name) {
            Some((_, paths)) => paths.push(path.to_owned()),
            None => sections.push((item, vec![path.to_owned()])),
        }
        for field in &item.members {
            if let Some(section) = self.section(field) {
                let path = format!("{path}.{}{}", field.name, unwrap_type(&field.kind).1);
                self.collect(section, path.trim_start_matches('.'), sections);
            }
        }
    }

    fn value(&self, field: &Item) -> String {
        let (inner, around) = unwrap_type(&field.kind);
        let value = match (inner, self.item(inner)) {
            _ if self.section(field).is_some() => "section".to_owned(),
            ("bool", _) => "switch".to_owned(),
            ("u16" | "u32" | "u64" | "usize" | "f64", _) => "number".to_owned(),
            ("PathBuf", _) => "path".to_owned(),
            ("(String, String)", _) => "KEY=VALUE".to_owned(),
            ("Vec<String>", _) => "lists".to_owned(),
            ("serde_json::Value", _) => "any".to_owned(),
            ("PrivateUrls", _) => "switch, or list of hosts".to_owned(),
            (_, Some(choice)) if choice.members.iter().all(|variant| !variant.name.contains('(')) => {
                choice.members.iter().map(|it| format!("`{}`", snake_case(&it.name))).collect::<Vec<_>>().join(", ")
            }
            _ => "text".to_owned(),
        };
        match around {
            "[]" => format!("list: {value}"),
            ".NAME" => format!("map: {value}"),
            _ => value,
        }
    }

    fn default(&self, item: &Item, field: &Item) -> String {
        let mut lines =
            self.defaults.lines().skip_while(|line| line.split_whitespace().nth_back(1) != Some(&item.name));
        let indent = lines.next().map_or(0, |header| header.len() - header.trim_start().len());
        let key = format!("{}    {}: ", " ".repeat(indent), field.name);
        let value = lines.find_map(|line| line.strip_prefix(&key)).and_then(|value| value.strip_suffix(','));
        value.filter(|value| !["None", "[]", "{}"].contains(value)).map(snake_case).unwrap_or_default()
    }
}

#[test]
fn the_configuration_reference_is_fresh() {
    let defaults = format!("{:#?}\n{:#?}", Config::default(), McpServerConfig::default());
    let schema = Schema { items: read_schema(), defaults };
    let mut sections = Vec::new();
    schema.collect(schema.item("Config").unwrap(), "", &mut sections);

    let mut page = "[Configuration](../configuration.md) says how the file is read.\n".to_owned();
    for (item, paths) in sections {
        if item.members.iter().all(|field| field.comment.is_empty() && schema.section(field).is_some()) {
            continue;
        }
        let is_top = item.name == "Config";
        let title = if is_top { "Top level".to_owned() } else { format!("`{}`", paths.join("`, `")) };
        let comment = if is_top || item.comment.is_empty() { String::new() } else { format!("{}\n\n", item.comment) };
        write!(page, "\n## {title}\n\n{comment}| Key | Value | Default | Meaning |\n|---|---|---|---|\n").unwrap();
        for field in &item.members {
            if field.comment.is_empty() {
                assert!(schema.section(field).is_some(), "{}.{} needs a comment", item.name, field.name);
                continue;
            }
            let (value, default) = (schema.value(field), schema.default(item, field));
            writeln!(page, "| `{}` | {value} | {default} | {} |", field.name, cell(&field.comment)).unwrap();
        }
    }
    assert_fresh("configuration.md", "Configuration keys", &page);
}
