//! The dialect as a JSON Schema, for editors. It describes one layer, so it requires no key.

use serde_json::{Map, Value, json};

use crate::document::DOCUMENT;
use crate::shape::Shape;

/// YAML 1.1's booleans, which an editor that reads YAML 1.2 takes for text.
const BOOLEAN_WORDS: &str = "^([Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee]|[Yy]([Ee][Ss])?|[Nn][Oo]?|[Oo][Nn]|[Oo][Ff][Ff])$";

/// In draft-07, which is the newest that most editors know.
pub fn schema() -> Value {
    let mut definitions = Map::new();
    let mut schema = or_null(describe(&DOCUMENT, &mut definitions));
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "nodeup config".into();
    schema["description"] = "A nodeup/v1 config, or one layer of it. `nodeup validate` checks the whole.".into();
    schema["definitions"] = definitions.into();
    schema
}

fn describe(shape: &Shape, definitions: &mut Map<String, Value>) -> Value {
    match shape {
        Shape::Text(_) => json!({"type": ["string", "number", "boolean"]}),
        Shape::Choice(words) => json!({"enum": words}),
        Shape::Boolean => json!({"type": ["boolean", "string"], "pattern": BOOLEAN_WORDS}),
        Shape::Any => json!({}),
        Shape::List(item) => json!({"type": ["array"], "items": describe(item, definitions)}),
        Shape::Map(value) => json!({"type": ["object"], "additionalProperties": or_null(describe(value, definitions))}),
        Shape::Section(keys) => {
            let properties = keys.iter().map(|key| {
                let mut property = or_null(describe(&key.shape, definitions));
                property["description"] = key.description.into();
                (key.name.to_owned(), property)
            });
            json!({"type": ["object"], "properties": properties.collect::<Map<_, _>>(), "patternProperties": {"\\+$": {"type": "array"}}, "additionalProperties": false})
        }
        Shape::Either(shapes) => shapes.iter().map(|shape| describe(shape, definitions)).fold(json!({}), unite),
        Shape::Named(name, shape) => {
            let definition = or_null(describe(shape, definitions));
            definitions.insert((*name).into(), definition);
            // Beside a bare `$ref`, a description would be ignored.
            json!({"allOf": [{"$ref": format!("#/definitions/{name}")}]})
        }
    }
}

/// The forms of a value differ in type, so one schema holds them all. With `anyOf`, an editor would underline the
/// whole value for one wrong key.
fn unite(mut united: Value, form: Value) -> Value {
    for (keyword, value) in form.as_object().into_iter().flatten() {
        match (united[keyword].as_array_mut(), value.as_array()) {
            (Some(known), Some(more)) => known.extend(more.iter().cloned()),
            _ => united[keyword] = value.clone(),
        }
    }
    united
}

/// An empty section and a key that a layer removes are both null.
fn or_null(mut schema: Value) -> Value {
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(allowed) = schema.get_mut(keyword).and_then(Value::as_array_mut) {
            allowed.push(null);
        }
    }
    schema
}
