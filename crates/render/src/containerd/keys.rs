//! Checks one setting against the keys and types of the containerd that will read it.
//!
//! No message quotes a value, since it may be a registry's password.

use nodeup_types::{Invalid, Problems, Severity, Version, redact_url};
use toml_edit::{Item, Table, TableLike, Value};

use super::format::{ConfigFormat, TABLE};
use super::fragment::{Setting, dotted, get};
use super::runtimes::RUNC;
use crate::schema::{Absence, Cursor, Entry, not_a_duration, seconds, suggest};

const RUNC_OPTIONS: &str = "(runc)";

type Finding = (Severity, Invalid);

pub(super) fn check(setting: &Setting, config: &Table, version: &Version, problems: &mut Problems) {
    if let Err((severity, invalid)) = (Checker { version }).setting(&setting.key(), &setting.item, config) {
        problems.add(severity, &setting.origin, invalid);
    }
}

pub(super) fn exists(key: &[&str], version: &Version) -> bool {
    Checker { version }.descend(key).is_ok()
}

struct Checker<'a> {
    version: &'a Version,
}

impl Checker<'_> {
    fn setting(&self, key: &[&str], item: &Item, config: &Table) -> Result<(), Finding> {
        let version = self.version;
        if let Some(moved) = ConfigFormat::of(version).moved(key) {
            let cause = format!("containerd {version} does not read {}", shown(key));
            match self.descend(&moved) {
                _ if item.is_table() && key[1..] != ["cri"] => return Ok(()),
                Ok(_) => return Err(error(cause, format!("write {}", shown(&moved)))),
                // The key does not exist there either, so it is checked where it is.
                Err(_) => {}
            }
        }
        let cursor = match key {
            ["plugins", name, ..] if version.line().0 < 2 && !is_plugin_uri(name) => return Err(short_name(name)),
            ["plugins", _, "containerd", "runtimes", _, "options", _, ..] if is_runc(config, &key[..5]) => {
                self.descend(&[&[RUNC_OPTIONS], &key[6..]].concat())?
            }
            _ => self.descend(key)?,
        };
        self.item(&cursor, item)
    }

    fn descend(&self, key: &[&str]) -> Result<Cursor, Finding> {
        let mut cursor = Cursor::top(&TABLE, self.version.line());
        for name in key {
            match cursor.entry() {
                Entry { kind: "any", .. } => break,
                Entry { kind: "table", is_list: false, .. } => cursor = self.key(&cursor, name)?,
                entry => return Err(wrong_type(entry)),
            }
        }
        Ok(cursor)
    }

    fn key(&self, cursor: &Cursor, name: &str) -> Result<Cursor, Finding> {
        cursor.key(name).map_err(|absence| {
            let (version, shown) = (self.version, shown(&[name]));
            let (cause, remedy) = match absence {
                Absence::Until((major, minor)) => {
                    (format!("containerd ignores {shown} before {major}.{minor}"), "remove it, or upgrade".to_owned())
                }
                Absence::RemovedAfter((major, minor)) => {
                    (format!("containerd ignores {shown} after {major}.{minor}"), "remove it".to_owned())
                }
                Absence::Unknown => (
                    format!("{shown} is not a known key here; it is written, but containerd {version} may ignore it"),
                    suggest(name, cursor.names(), "compare it with `containerd config default`"),
                ),
            };
            (Severity::Warning, Invalid::new(cause, remedy))
        })
    }

    fn item(&self, cursor: &Cursor, item: &Item) -> Result<(), Finding> {
        let entry = cursor.entry();
        match (item, entry.kind, entry.is_list) {
            (_, "any", _) | (Item::Table(_), "table", false) => Ok(()),
            (Item::ArrayOfTables(tables), "table", true) => tables.iter().try_for_each(|item| self.table(cursor, item)),
            (Item::Value(Value::Array(items)), _, true) => items.iter().try_for_each(|item| self.value(cursor, item)),
            (Item::Value(value), _, false) => self.value(cursor, value),
            _ => Err(wrong_type(entry)),
        }
    }

    fn table(&self, cursor: &Cursor, table: &dyn TableLike) -> Result<(), Finding> {
        table.iter().try_for_each(|(name, item)| self.item(&self.key(cursor, name)?, item))
    }

    fn value(&self, cursor: &Cursor, value: &Value) -> Result<(), Finding> {
        let entry = cursor.entry();
        let checked = match (entry.kind, value) {
            ("table", Value::InlineTable(table)) => return self.table(cursor, table),
            ("text", Value::String(_)) | ("bool", Value::Boolean(_)) => Ok(()),
            ("int", Value::Integer(_)) | ("float", Value::Float(_)) => Ok(()),
            ("float", Value::Integer(_)) if self.version.line().0 >= 2 => Ok(()),
            ("delay", Value::Integer(number)) if *number.value() == 0 => Ok(()),
            ("duration", Value::String(text)) if text.value().is_empty() => Ok(()),
            ("duration" | "delay", Value::String(text)) => seconds(text.value()).map(drop).ok_or_else(not_a_duration),
            ("choice", Value::String(text)) => entry.check_choice(text.value(), "containerd"),
            _ => return Err(wrong_type(entry)),
        };
        checked.map_err(|invalid| (Severity::Error, invalid))
    }
}

fn is_runc(config: &Table, runtime: &[&str]) -> bool {
    get(config, &[runtime, &["runtime_type"]].concat()).and_then(Item::as_str) == Some(RUNC)
}

pub(super) fn is_plugin_uri(name: &str) -> bool {
    name.starts_with("io.containerd.") && name.split('.').count() >= 4
}

/// Formats a key for a message. The keys of `registry.auths` are URLs, which may hold a password.
pub(super) fn shown(key: &[&str]) -> String {
    let names: Vec<String> = key.iter().map(|name| redact_url(name)).collect();
    dotted(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

fn error(cause: impl Into<String>, remedy: impl Into<String>) -> Finding {
    (Severity::Error, Invalid::new(cause, remedy))
}

fn short_name(name: &str) -> Finding {
    let remedy = "write its whole name between quotes, as in [plugins.\"io.containerd.grpc.v1.cri\"]";
    error(format!("containerd refuses {name:?} as the name of a plugin"), remedy)
}

fn wrong_type(entry: &Entry) -> Finding {
    let (wanted, remedy) = match (entry.kind, entry.is_list) {
        ("table", true) => ("a list of tables", "head each with [[…]]"),
        (_, true) => ("a list of strings", "write it as [\"a\", \"b\"]"),
        ("table", _) => ("a table", "write its keys below a [header]"),
        ("bool", _) => ("a boolean", "write true or false, without quotes"),
        ("int", _) => ("a whole number", "write digits, without quotes"),
        ("float", _) => ("a decimal number", "write it with a point and without quotes, as in 1.0"),
        ("duration" | "delay", _) => ("a duration", "write it between quotes, as in \"90s\""),
        _ => ("a string", "write it between quotes"),
    };
    error(format!("containerd wants {wanted} here"), remedy)
}
