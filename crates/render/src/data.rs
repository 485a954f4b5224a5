//! YAML values that nodeup passes on to another program, each with its place in the config.

use std::collections::BTreeMap;

use nodeup_types::{Located, Origin, yaml_boolean};
use serde_json::{Map, Value};

/// A YAML map. Each origin points at the field's name.
pub type Fields = BTreeMap<String, Located<Data>>;

#[derive(Clone, Debug)]
pub enum Data {
    /// In `kubelet.config`, a null removes the default.
    Null,
    /// The value as it was written and as YAML reads it. `1.10` is the number 1.1, but may be meant as text.
    Scalar {
        text: String,
        value: Value,
    },
    List(Vec<Located<Data>>),
    Map(Fields),
}

impl Data {
    pub fn text(&self) -> Option<&str> {
        if let Self::Scalar { text, .. } = self { Some(text) } else { None }
    }

    pub fn fields(&self) -> Option<&Fields> {
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    pub fn items(&self) -> Option<&[Located<Data>]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Scalar { value, .. } => value.clone(),
            Self::List(items) => items.iter().map(|item| item.to_json()).collect(),
            Self::Map(fields) => fields.iter().map(|(name, field)| (name.as_str(), field.to_json())).collect(),
        }
    }

    /// YAML 1.1's booleans, quoted or not.
    pub fn boolean(&self) -> Option<bool> {
        yaml_boolean(self.text()?)
    }
}

/// Each field's origin is its name after `prefix`.
pub fn fields_from_json(table: &Map<String, Value>, prefix: &str) -> Fields {
    table.iter().map(|(name, value)| (name.clone(), from_json(value, &format!("{prefix}{name}")))).collect()
}

pub(crate) fn from_json(value: &Value, key: &str) -> Located<Data> {
    let value = match value {
        Value::Null => Data::Null,
        Value::Array(items) => Data::List(items.iter().map(|item| from_json(item, key)).collect()),
        Value::Object(table) => Data::Map(fields_from_json(table, &format!("{key}."))),
        Value::String(text) => Data::Scalar { text: text.clone(), value: value.clone() },
        Value::Bool(_) | Value::Number(_) => Data::Scalar { text: value.to_string(), value: value.clone() },
    };
    Located { value, origin: Origin::key(key) }
}
