//! Where two values differ.

use std::collections::BTreeSet;

use serde_json::Value;

pub(super) struct Difference {
    /// A path on the node, with `#` and the dotted keys if it is within that file.
    pub(super) place: String,
    pub(super) what: String,
}

/// `None` stands for a value that is absent.
pub(super) fn between(path: &str, keys: &[String], expected: Option<&Value>, got: Option<&Value>) -> Vec<Difference> {
    let beneath = |key: String, expected, got| between(path, &[keys, &[key]].concat(), expected, got);
    match (expected, got) {
        _ if expected == got => Vec::new(),
        (Some(Value::Object(expected)), Some(Value::Object(got))) => {
            let names: BTreeSet<&String> = expected.keys().chain(got.keys()).collect();
            names.into_iter().flat_map(|name| beneath(name.clone(), expected.get(name), got.get(name))).collect()
        }
        (Some(Value::Array(expected)), Some(Value::Array(got))) if expected.len() == got.len() => {
            (0..got.len()).flat_map(|index| beneath(index.to_string(), expected.get(index), got.get(index))).collect()
        }
        _ => {
            let show = |value: Option<&Value>| value.map_or("nothing".into(), Value::to_string);
            let place = if keys.is_empty() { path.into() } else { format!("{path}#{}", keys.join(".")) };
            vec![Difference { place, what: format!("expected {}, got {}", show(expected), show(got)) }]
        }
    }
}

/// `containerd config migrate` writes out every default, so a render may leave out all but the `required` keys.
pub(super) fn from_migrated(path: &str, expected: &Value, got: &Value, required: &Value) -> Vec<Difference> {
    let mut found = between(path, &[], Some(&only_keys_of(got, expected)), Some(got));
    for keys in required.as_array().into_iter().flatten().map(keys) {
        if at(got, &keys).is_none() {
            found.extend(between(path, &keys, at(expected, &keys), None));
        }
    }
    found
}

fn only_keys_of(shape: &Value, value: &Value) -> Value {
    let (Value::Object(shape), Value::Object(entries)) = (shape, value) else { return value.clone() };
    shape.iter().filter_map(|(key, shape)| Some((key, only_keys_of(shape, entries.get(key)?)))).collect()
}

/// The names and indexes in a list, as text.
pub(super) fn keys(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|key| key.as_str().map_or(key.to_string(), str::to_owned)).collect()
}

pub(super) fn at<'a>(value: &'a Value, keys: &[String]) -> Option<&'a Value> {
    keys.iter().try_fold(value, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn places(found: Vec<Difference>) -> Vec<String> {
        found.into_iter().map(|difference| difference.place).collect()
    }

    #[test]
    fn a_missing_an_extra_and_another_value_all_differ() {
        let (expected, got) = (json!({"a": 1, "b": [{"c": true}], "d": 1}), json!({"b": [{"c": 1}], "d": 1, "e": {}}));
        assert_eq!(places(between("/f", &[], Some(&expected), Some(&got))), ["/f#a", "/f#b.0.c", "/f#e"]);
        assert_eq!(places(from_migrated("/f", &expected, &got, &json!([["d"]]))), ["/f#b.0.c", "/f#e"]);
        assert_eq!(places(from_migrated("/f", &expected, &json!({}), &json!([["d"]]))), ["/f#d"]);
    }
}
