//! A component's settings, read and turned into flags and config by one table for each component.
//!
//! A table's line is `FIELD KIND TARGET [NOTE]`:
//! - KIND is `text`, `bool`, `int`, `duration`, `quantity`, `list`, `map` or `data`, or `section` for a map whose
//!   fields have lines of their own, as `section.field`.
//! - TARGET is `--flag`, a dotted key of the component's config file, or `-` if a builder reads the field or none does.
//! - NOTE is `unless=VALUE` for a value that is left out, `else=VALUE` for one that stands in for none, `repeat` for a
//!   list that is a flag for each item, or `even-empty` for text that is not left out when it is empty.

use std::collections::BTreeMap;

use nodeup_render::settings::Data;
use nodeup_types::{Located, Origin, Problems};
use serde_json::{Value, json};

use crate::go::{Decode, Duration, Quantity, fields, to_json, unknown_field};

/// Declares, for each component, [`Settings`] that know their table before they are read.
macro_rules! components {
    ($($name:ident $table:literal,)*) => {$(
        #[derive(Clone, Debug, derive_more::Deref)]
        pub(crate) struct $name(Settings);

        impl Default for $name {
            fn default() -> Self {
                Self(Settings { table: include_str!($table), values: BTreeMap::new() })
            }
        }

        impl Decode for $name {
            fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
                let mut component = Self::default();
                component.0.read("", data, problems);
                component
            }
        }
    )*};
}

components! {
    ApiServer "kube-apiserver.txt",
    ControllerManager "kube-controller-manager.txt",
    Kubelet "kubelet.txt",
    Proxy "kube-proxy.txt",
    Scheduler "kube-scheduler.txt",
}

#[derive(Clone, Copy)]
struct Row {
    field: &'static str,
    kind: &'static str,
    target: &'static str,
    note: &'static str,
}

fn rows(table: &'static str) -> impl Iterator<Item = Row> {
    table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut words = line.split_whitespace();
        Some(Row { field: words.next()?, kind: words.next()?, target: words.next()?, note: words.next().unwrap_or("") })
    })
}

/// The fields that a config sets, by the table's spelling.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    table: &'static str,
    values: BTreeMap<&'static str, Located<Value>>,
}

impl Settings {
    fn read(&mut self, section: &str, data: &Located<Data>, problems: &mut Problems) {
        for (key, data) in fields(data, problems) {
            let name = format!("{section}{key}");
            let Some(row) = rows(self.table).find(|row| row.field.eq_ignore_ascii_case(&name)) else {
                let known: Vec<&str> = rows(self.table).filter_map(|row| row.field.strip_prefix(section)).collect();
                unknown_field(key, &data.origin, &known.join(" "), problems);
                continue;
            };
            let value = match row.kind {
                _ if matches!(data.value, Data::Null) => continue,
                "section" => {
                    self.read(&format!("{}.", row.field), data, problems);
                    continue;
                }
                "bool" => json!(bool::decode(data, problems)),
                "int" => json!(i64::decode(data, problems)),
                "duration" => json!(Duration::decode(data, problems).to_string()),
                "quantity" => {
                    let quantity = Quantity::decode(data, problems);
                    json!(if row.target == "-" { quantity.to_string() } else { quantity.plain() })
                }
                "list" => json!(Vec::<String>::decode(data, problems)),
                "map" => json!(BTreeMap::<String, String>::decode(data, problems)),
                "data" => to_json(data),
                _ => json!(String::decode(data, problems)),
            };
            self.values.insert(row.field, Located { value, origin: data.origin.clone() });
        }
    }

    pub(crate) fn get(&self, field: &str) -> Option<&Value> {
        debug_assert!(rows(self.table).any(|row| row.field == field), "{field} is in no line of the table");
        self.values.get(field).map(|located| &located.value)
    }

    /// Returns "" if the field is not set.
    pub(crate) fn text(&self, field: &str) -> &str {
        self.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn integer(&self, field: &str) -> i64 {
        self.get(field).and_then(Value::as_i64).unwrap_or_default()
    }

    pub(crate) fn list(&self, field: &str) -> Vec<String> {
        self.get(field).map(items).unwrap_or_default()
    }

    pub(crate) fn origin(&self, field: &str) -> Origin {
        self.values.get(field).map_or_else(|| Origin::key(field), |located| located.origin.clone())
    }

    pub(crate) fn set(&mut self, field: &'static str, value: impl Into<Value>) {
        debug_assert!(rows(self.table).any(|row| row.field == field), "{field} is in no line of the table");
        self.values.insert(field, Located { value: value.into(), origin: self.origin(field) });
    }

    /// Sets a field that has no value, or only empty text.
    pub(crate) fn set_default(&mut self, field: &'static str, value: impl Into<Value>) {
        if self.get(field).is_none_or(|value| value == "") {
            self.set(field, value);
        }
    }

    /// Returns the rows that have a target, each with the value to write there.
    fn with_values(&self) -> impl Iterator<Item = (Row, Value)> {
        rows(self.table).filter(|row| row.target != "-").filter_map(|row| {
            let value = self.get(row.field).cloned().or_else(|| row.note.strip_prefix("else=").map(Value::from))?;
            let text = items(&value).join(",");
            let is_left_out =
                row.note.strip_prefix("unless=") == Some(&text) || text.is_empty() && row.note != "even-empty";
            (!is_left_out).then_some((row, value))
        })
    }

    /// Returns the flags in sorted order.
    pub(crate) fn flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for (row, value) in self.with_values().filter(|(row, _)| row.target.starts_with("--")) {
            let values = if row.note == "repeat" { items(&value) } else { vec![items(&value).join(",")] };
            flags.extend(values.iter().map(|value| format!("{}={value}", row.target)));
        }
        flags.sort();
        flags
    }

    /// Adds the fields that belong in the config file. If two have the same key, the later row wins.
    pub(crate) fn add_to(&self, config: &mut Value) {
        for (row, value) in self.with_values().filter(|(row, _)| !row.target.starts_with("--")) {
            let number = if row.kind == "quantity" { value.as_str().and_then(|text| text.parse().ok()) } else { None };
            *row.target.split('.').fold(&mut *config, |parent, key| &mut parent[key]) =
                number.map_or(value, Value::Number);
        }
    }
}

/// A list's items, a map's sorted `key=value` pairs, or the one value.
fn items(value: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        Value::Object(map) => {
            let mut pairs: Vec<String> = map.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
            pairs.sort();
            pairs
        }
        _ => vec![text(value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_every_table_is_well_formed() {
        let kinds = ["text", "bool", "int", "duration", "quantity", "list", "map", "data", "section"];
        for table in [
            ApiServer::default().table,
            ControllerManager::default().table,
            Kubelet::default().table,
            Proxy::default().table,
            Scheduler::default().table,
        ] {
            let mut seen = std::collections::BTreeSet::new();
            for row in rows(table) {
                assert!(seen.insert(row.field.to_lowercase()), "{} is repeated", row.field);
                assert!(kinds.contains(&row.kind), "{}", row.field);
                let note = row.note.split('=').next().unwrap();
                assert!(["", "unless", "else", "repeat", "even-empty"].contains(&note), "{}", row.field);
            }
            assert_eq!(seen.len(), table.lines().filter(|line| !line.starts_with('#')).count());
        }
    }
}
