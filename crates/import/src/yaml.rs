//! Writes keys and their comments as YAML, in the order in which a reader expects them.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_render::in_effect::Key;
use serde_json::Value;

/// The order of the sections, and of the keys in each. Any other key follows these.
const ORDER: &str = "cluster controlPlane node kubelet containerd runc cni kubeadm files \
                     joinBy apiServer caHash ca bootstrapToken name address version install rootDir sandboxImage runtimes \
                     registryMirrors registries config flags";
/// What YAML 1.1 reads as something other than text.
const RESERVED: [&str; 11] = ["false", "inf", "n", "nan", "no", "null", "off", "on", "true", "y", "yes"];

/// A comment that several keys have is written once.
pub(crate) fn document(values: &BTreeMap<Key, Value>, comments: &BTreeMap<Key, String>) -> String {
    let rank = |name: &str| ORDER.split(' ').position(|known| known == name).unwrap_or(usize::MAX);
    let mut entries: Vec<(Vec<&str>, &Value)> = values.iter().map(|(key, value)| (key.names(), value)).collect();
    entries.sort_by_key(|(names, _)| names.iter().take(2).map(|name| rank(name)).collect::<Vec<_>>());

    let (mut text, mut previous, mut said) = (String::new(), &Vec::new(), BTreeSet::new());
    for (names, value) in &entries {
        let shared = names.iter().zip(previous).take_while(|(one, other)| one == other).count();
        for (depth, name) in names.iter().enumerate().skip(shared) {
            let indent = "  ".repeat(depth);
            let comment = comments.get(&Key::new(&names[..=depth])).filter(|comment| said.insert(*comment));
            text.extend(comment.map(|comment| format!("{indent}# {comment}\n")));
            let rest =
                if depth + 1 == names.len() { after_colon(value, &format!("{indent}  ")) } else { String::new() };
            text += &format!("{indent}{}:{rest}\n", scalar(name));
        }
        previous = names;
    }
    text
}

/// `indent` is for the lines that follow.
fn after_colon(value: &Value, indent: &str) -> String {
    match value {
        Value::String(text) if fits_a_block(text) => {
            let line = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{indent}{line}") };
            format!(" |{}", text.lines().map(line).collect::<String>())
        }
        Value::Array(items) if items.iter().any(Value::is_object) => {
            items.iter().map(|item| format!("\n{indent}- {}", inline(item))).collect()
        }
        _ => format!(" {}", inline(value)),
    }
}

fn fits_a_block(text: &str) -> bool {
    let is_plain = |letter: char| letter == '\n' || letter == ' ' || letter.is_ascii_graphic();
    text.ends_with('\n') && !text.ends_with("\n\n") && !text.starts_with([' ', '\n']) && text.chars().all(is_plain)
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(name, _)| !["endpoint", "path"].contains(&name.as_str()));
            let pairs = fields.iter().map(|(name, value)| format!("{}: {}", scalar(name), inline(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

/// The text, in quotes unless it is certain to be read as text without them.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && !RESERVED.contains(&text.to_ascii_lowercase().as_str());
    // A version, an address, or an amount with its unit.
    let is_no_number = text.starts_with(|first: char| matches!(first, '1'..='9'))
        && (text.matches('.').count() > 1 || text.ends_with(|last: char| last.is_ascii_alphabetic() || last == '%'));
    let is_plain = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "%-./:=_".contains(letter));
    if (is_word || is_no_number) && is_plain && !text.ends_with(':') {
        text.into()
    } else {
        Value::from(text).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_could_be_read_as_something_else_gets_quotes() {
        for text in ["", "on", "No", "1.10", "0644", "0x1f", "1e3", "1:30", "*", "a: b", "a #b", "a,b", "a:", "~"] {
            assert_eq!(scalar(text), format!("\"{text}\""));
        }
        for text in ["1.34.3", "100Mi", "10%", "https://a.test:6443", "/etc/a", "gpu=true:NoSchedule"] {
            assert_eq!(scalar(text), text);
        }
    }
}
