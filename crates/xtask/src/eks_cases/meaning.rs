//! Reduces a node's file to the data in it, so that two spellings compare as equal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nodeup_types::GoDuration;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Value as Toml};

pub(super) fn of_file(path: &str, text: &str) -> Result<Value> {
    Ok(of_value(match path {
        _ if path.ends_with(".toml") => toml(&text.parse::<DocumentMut>()?.into_table().into_inline_table().into()),
        _ if path.contains(".json") => serde_json::from_str(text)?,
        _ if path.contains("/systemd/") => unit(text)?,
        _ if path.ends_with("kubeconfig") => kubeconfig(text)?,
        _ => lines(text).map(assignment).collect::<Result<_>>()?,
    }))
}

/// Durations count by their value, and `matchImages` is a set.
pub(super) fn of_value(value: Value) -> Value {
    match value {
        Value::String(text) if text.ends_with(['h', 'm', 's']) => {
            text.parse().map_or(text.clone(), |GoDuration(duration)| format!("{duration:?}")).into()
        }
        Value::Array(items) => items.into_iter().map(of_value).collect(),
        Value::Object(mut entries) => {
            if let Some(Value::Array(patterns)) = entries.get_mut("matchImages") {
                patterns.sort_by_key(Value::to_string);
                patterns.dedup();
            }
            entries.into_iter().map(|(key, value)| (key, of_value(value))).collect()
        }
        other => other,
    }
}

fn toml(value: &Toml) -> Value {
    match value {
        Toml::String(text) => json!(text.value()),
        Toml::Integer(number) => json!(number.value()),
        Toml::Float(number) => json!(number.value()),
        Toml::Boolean(truth) => json!(truth.value()),
        Toml::Datetime(moment) => json!(moment.value().to_string()),
        Toml::Array(items) => items.iter().map(toml).collect(),
        Toml::InlineTable(table) => table.iter().map(|(key, value)| (key, toml(value))).collect(),
    }
}

/// The token may come from nodeup, under either of its names.
fn kubeconfig(text: &str) -> Result<Value> {
    let mut kubeconfig: Value = serde_saphyr::from_str(text)?;
    if let Some(Value::String(command)) = kubeconfig.pointer_mut("/users/0/user/exec/command")
        && ["nodeup", "nodeadm"].iter().any(|name| Path::new(command).ends_with(name))
    {
        *command = "aws".into();
    }
    Ok(kubeconfig)
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

fn assignment(line: &str) -> Result<(&str, &str)> {
    line.split_once('=').with_context(|| format!("{line} assigns nothing"))
}

/// Each setting's words, in their order unless they are variables.
fn unit(text: &str) -> Result<Value> {
    let (mut settings, mut section) = (BTreeMap::<String, Vec<String>>::new(), "");
    for line in lines(text) {
        if line.starts_with('[') {
            section = line.trim_matches(['[', ']']);
            continue;
        }
        let (key, value) = assignment(line)?;
        let values = settings.entry(format!("{section}.{key}")).or_default();
        values.extend(words(value)?);
        if key.ends_with("Environment") {
            values.sort();
        }
    }
    Ok(json!(settings))
}

/// Splits and unquotes as systemd does.
pub(super) fn words(text: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => word.get_or_insert_default().push(match letters.next().context("a backslash ends the line")? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            }),
            _ if quote == Some(letter) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(letter);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && letter.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(letter),
        }
    }
    ensure!(quote.is_none(), "a quote is not closed in {text}");
    words.extend(word);
    Ok(words)
}

/// The last value of each flag, except that labels add up.
pub(super) fn flags(words: &[String]) -> BTreeMap<String, Value> {
    let (mut flags, mut labels) = (BTreeMap::new(), BTreeSet::new());
    for (name, value) in words.iter().map(|word| word.split_once('=').unwrap_or((word, "true"))) {
        if name == "--node-labels" {
            labels.extend(value.split(','));
        }
        flags.insert(name.to_owned(), if name == "--node-labels" { json!(labels) } else { json!(value) });
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spelling_is_lost() {
        for (path, text, same, other) in [
            ("/a.json", r#"{"a": "2m30s"}"#, r#"{"a": "150s"}"#, r#"{"a": "150m"}"#),
            ("/a.toml", "[a]\nb = 4", "a = {b = 4}", "a.b = 4.0"),
            ("/systemd/a", "[A]\nEnvironment=a=1 b=2", "[A]\nEnvironment='b=2' a=1", "[A]\nEnvironment='a=1 b=2'"),
        ] {
            let [text, same, other] = [text, same, other].map(|text| of_file(path, text).unwrap());
            assert!(text == same && text != other, "{text} {same} {other}");
        }
        let given = flags(&words(r#"--v=1 --node-labels="b=2,a=1" --v=2 --node-labels=c=3"#).unwrap());
        assert_eq!(json!(given), json!({"--v": "2", "--node-labels": ["a=1", "b=2", "c=3"]}));
    }
}
