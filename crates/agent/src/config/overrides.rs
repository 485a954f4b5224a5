//! `--set` and `--set-file`, as one last layer.

use std::path::Path;

use nodeup_config::{Input, decode_text};
use nodeup_types::Invalid;
use serde_json::{Value, json};

use super::read_whole;

/// Each entry is `KEY=VALUE`, or `KEY=FILE`.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub values: Vec<String>,
    pub files: Vec<String>,
}

impl Overrides {
    /// None if there are none. No value is read as YAML.
    pub fn layer(&self, is_signed: bool) -> Result<Option<Input>, Invalid> {
        if self.values.is_empty() && self.files.is_empty() {
            return Ok(None);
        } else if is_signed {
            return Err(Invalid::new(
                "--set makes a layer that is not signed",
                "with --conf-key, put the key in a file",
            ));
        }
        let mut document = json!({});
        for entry in &self.values {
            let (key, value) = split("--set", entry)?;
            insert(&mut document, key, value)?;
        }
        for entry in &self.files {
            let (key, path) = split("--set-file", entry)?;
            if self.values.iter().any(|other| other.split_once('=').is_some_and(|(other, _)| other == key)) {
                return Err(Invalid::new(format!("both --set and --set-file give {key:.80}"), "keep one of them"));
            }
            let refuse =
                |cause: String| Invalid::new(format!("--set-file cannot take {path}: {cause}"), "give a file of text");
            let bytes = read_whole(Path::new(path)).map_err(|error| refuse(error.to_string()))?;
            let text = decode_text(&bytes).map_err(|invalid| refuse(invalid.cause))?;
            // The end of a file's only line is no part of the value, as with a shell's `$(cat FILE)`.
            let line = text.lines().next().filter(|_| text.lines().count() == 1);
            insert(&mut document, key, line.unwrap_or(&text))?;
        }
        Ok(Some(Input { name: Input::FLAGS.into(), bytes: format!("{document:#}\n").into_bytes() }))
    }
}

/// The error quotes nothing, since a value without its key may be a secret.
fn split<'a>(flag: &str, entry: &'a str) -> Result<(&'a str, &'a str), Invalid> {
    entry.split_once('=').ok_or_else(|| Invalid::new(format!("a {flag} has no `=`"), "write it as node.name=worker-1"))
}

/// `\.` is a dot within one key, as in a label's name.
fn insert(document: &mut Value, key: &str, text: &str) -> Result<(), Invalid> {
    let refuse = |cause: &str, remedy| Invalid::new(format!("--set {key:.80} {cause}"), remedy);
    let mut place = document;
    for (depth, part) in key.replace("\\.", "\0").split('.').enumerate() {
        if part.is_empty() || part.contains('[') || depth == 64 {
            return Err(refuse("names no key", "join the keys with dots; a list has to be in a file"));
        } else if place.is_string() {
            return Err(refuse("lies beneath a key that another sets", "keep one of them"));
        }
        place = &mut place[part.replace('\0', ".")];
    }
    if place.is_object() {
        return Err(refuse("replaces a key that another sets", "keep one of them"));
    }
    *place = text.into();
    Ok(())
}
