//! TOML as plain values.

use serde_json::Value;
use toml_edit::{Item, TableLike};

/// Every value that is no table, under its whole key.
pub(super) fn leaves(table: &dyn TableLike) -> Vec<(Vec<&str>, Value)> {
    let mut found = Vec::new();
    for (name, item) in table.iter() {
        match item.as_table_like() {
            Some(inner) => found.extend(leaves(inner).into_iter().map(|(key, it)| ([&[name], &key[..]].concat(), it))),
            None => found.push((vec![name], to_json(item))),
        }
    }
    found
}

pub(super) fn to_json(item: &Item) -> Value {
    item.clone().into_value().map_or(Value::Null, |value| value_to_json(&value))
}

fn value_to_json(value: &toml_edit::Value) -> Value {
    use toml_edit::Value::{Array, Boolean, Datetime, Float, InlineTable, Integer, String};
    match value {
        String(text) => text.value().as_str().into(),
        Integer(number) => (*number.value()).into(),
        Float(number) => (*number.value()).into(),
        Boolean(flag) => (*flag.value()).into(),
        Datetime(time) => time.value().to_string().into(),
        Array(items) => items.iter().map(value_to_json).collect(),
        InlineTable(table) => table.iter().map(|(name, value)| (name, value_to_json(value))).collect(),
    }
}
