use serde_json::{Value, json};

use super::{checked, offered};

fn with_property(property: &Value) -> Value {
    json!({"type": "object", "properties": {"p": property}, "$defs": {"name": {"type": "string"}}})
}

#[test]
fn odd_properties_are_offered_in_a_plain_form() {
    let cases = [
        (json!(true), json!({})),
        (json!("int"), json!({"type": "integer"})),
        (json!({"type": "object"}), json!({"type": "object", "properties": {}})),
        (json!({"type": "array", "items": [{"type": "string"}]}), json!({"type": "array", "items": {}})),
        (json!({"type": ["string", "null"], "default": null}), json!({"type": "string"})),
        (json!({"type": ["string", "integer"]}), json!({"anyOf": [{"type": "string"}, {"type": "integer"}]})),
        (json!({"anyOf": [{"$ref": "#/$defs/name"}, {"type": "null"}]}), json!({"type": "string"})),
        (json!({"$ref": "https://example.org/far", "description": "d"}), json!({"description": "d"})),
        (json!({"$ref": "#"}), json!({"type": "object", "properties": {}})),
        (json!({"const": 1, "maxLength": "long", "required": false}), json!({"enum": [1]})),
        (
            json!({"type": "object", "additionalProperties": "string", "required": ["gone"]}),
            json!({"type": "object", "properties": {}, "additionalProperties": {"type": "string"}}),
        ),
    ];
    for (odd, plain) in cases {
        assert_eq!(offered(with_property(&odd)), json!({"type": "object", "properties": {"p": plain}}), "{odd}");
    }
}

#[test]
fn references_that_multiply_are_not_all_written_out() {
    let level = |number: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", number + 1)});
        (number.to_string(), json!({"properties": (0..20).map(|n| (format!("p{n}"), next.clone())).collect::<Value>()}))
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": (0..30).map(level).collect::<Value>()});
    assert!(offered(schema).to_string().len() < 100_000);
}

#[test]
fn renamed_properties_get_their_names_back_at_any_depth() {
    let row = json!({"properties": {"@id": {"type": "string"}}});
    let properties = json!({"$filter": {"type": "string"}, "rows": {"items": row}, "free": {"type": "object"}});
    let schema = json!({"properties": properties, "required": ["$filter"]});
    assert_eq!(offered(schema.clone())["required"], json!(["_filter"]));
    let sent = checked(schema, json!({"_filter": "a", "rows": [{"_id": "b"}], "free": {"_filter": 1}})).unwrap();
    assert_eq!(sent, json!({"$filter": "a", "rows": [{"@id": "b"}], "free": {"_filter": 1}}));
}

#[test]
fn arguments_are_checked_against_the_original() {
    let error = |property: Value, arguments| checked(with_property(&property), arguments).unwrap_err().to_string();
    assert!(error(json!({"pattern": "^(?=.*\\d)"}), json!({"p": "abc"})).contains("p: value does not match"));
    assert!(error(json!({"not": {"const": 1}}), json!({"p": 1})).contains("is not allowed"));
    assert!(error(json!({"type": "string", "pattern": "(?<"}), json!({"p": 1})).contains("string"));
    assert!(error(json!({"required": true}), json!({})).contains("required"));
    assert!(error(json!({}), json!({"q": 1})).contains("unknown field `q`"));

    let number = with_property(&json!({"type": "integer"}));
    assert_eq!(checked(number.clone(), json!({"p": "7"})).unwrap(), json!({"p": 7}));
    assert_eq!(checked(number, json!({"p": null})).unwrap(), json!({}));
    for open in [json!({"type": "object"}), json!({"properties": {}, "additionalProperties": true})] {
        assert_eq!(checked(open, json!({"q": 1})).unwrap(), json!({"q": 1}));
    }
}

#[test]
fn alternatives_at_the_top_become_one_object() {
    let choice = |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {}}, "required": [kind]});
    let schema = json!({"oneOf": [choice("a"), choice("b")]});
    let properties = json!({"kind": {"enum": ["a", "b"]}, "a": {}, "b": {}});
    assert_eq!(offered(schema.clone()), json!({"type": "object", "properties": properties}));
    assert!(checked(schema.clone(), json!({"kind": "b", "b": 1})).is_ok());
    assert!(checked(schema, json!({"kind": "b", "a": 1})).is_err());
}
