//! Turns the settings that a config has no single key for into TOML, runtimes and files.

use std::collections::BTreeMap;

use nodeup_render::in_effect::{FORMAT, Key};
use nodeup_render::parts::{RUNC, set};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Table};

/// It sorts before the drop-ins that stay, as the unit that it replaces did.
const DROP_IN: &str = "00-imported.conf";

/// `PROGRAM.unit.KEY` is the lines of a drop-in, and `files.PATH` is a file's content.
pub(crate) fn as_config(values: &BTreeMap<Key, Value>) -> BTreeMap<Key, Value> {
    let (mut config, mut toml, mut files) = (BTreeMap::new(), Table::new(), BTreeMap::<String, String>::new());
    for (key, value) in values {
        match key.names()[..] {
            ["containerd", "config", ref inner @ ..] => match as_runtime(inner, value, values) {
                Some((key, value)) => _ = config.insert(key, value),
                None => to_toml(value).into_iter().for_each(|value| set(&mut toml, inner, value)),
            },
            [program, "unit", name] => {
                let path = format!("/etc/systemd/system/{program}.service.d/{DROP_IN}");
                let lines = value.as_array().into_iter().flatten().filter_map(Value::as_str);
                files.entry(path).or_insert("[Service]\n".into()).extend(lines.map(|line| format!("{name}={line}\n")));
            }
            ["files", path] => _ = files.insert(path.into(), value.as_str().unwrap_or_default().into()),
            _ => _ = config.insert(key.clone(), value.clone()),
        }
    }
    if !toml.is_empty() {
        let text = format!("version = {}\n{}", FORMAT.0, DocumentMut::from(toml));
        config.insert(Key::new(&["containerd", "config"]), text.into());
    }
    if !files.is_empty() {
        let entries = files.iter().map(|(path, content)| json!({"path": path, "content": content}));
        config.insert(Key::new(&["files"]), entries.collect());
    }
    config
}

/// The key of `containerd.runtimes` that says the same as a key of config.toml, if there is one.
fn as_runtime(key: &[&str], value: &Value, values: &BTreeMap<Key, Value>) -> Option<(Key, Value)> {
    let ["plugins", plugin, "containerd", ref rest @ ..] = *key else { return None };
    let text = value.as_str()?;
    let name = if let ["runtimes", name, ..] = *rest { name } else { text };
    let kind = ["containerd", "config", "plugins", plugin, "containerd", "runtimes", name, "runtime_type"];
    let kind = values.get(&Key::new(&kind)).filter(|_| is_handler(name))?;
    let (field, value) = match *rest {
        ["default_runtime_name"] => ("default", true.into()),
        ["runtimes", _, "runtime_type"] => ("type", value.clone()),
        ["runtimes", _, "options", "BinaryName"] if kind == RUNC && text.starts_with('/') => ("binary", value.clone()),
        _ => return None,
    };
    Some((Key::new(&["containerd", "runtimes", name, field]), value))
}

fn is_handler(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    name.chars().all(is_allowed) && name.trim_matches('-') == name && !name.is_empty()
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(to_toml).collect(),
        Value::Object(table) => table.iter().filter_map(|(name, value)| Some((name, to_toml(value)?))).collect(),
    })
}
