//! Writes `docs/reference/config-keys.md` from the dialect's shapes.

use std::collections::VecDeque;
use std::{env, fs};

use nodeup_config::{Key, Shape};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/config-keys.md");

const OPENING: &str = "\
# Config reference

<!-- Generated from crates/config. To update: cargo xtask bless -->

Every key of a `nodeup/v1` config. `nodeup schema` prints the same for editors.

A config is YAML or JSON, in UTF-8 or UTF-16, plain or gzipped. A number or a boolean may stand where text is meant, \
and is taken as written. A required key may be in any layer. `null` removes what an earlier layer set; an empty \
section does not.
";

/// The kinds of text whose name does not say enough.
const FORMATS: [(&str, &str); 8] = [
    ("CIDR", "An address and a prefix length: `10.96.0.0/12`."),
    ("duration", "As in Go: `90s`, `1h30m`."),
    ("mode", "Octal: `\"0644\"`, `0644` or `0o644`. A bare `644` is refused, since YAML reads it as decimal."),
    ("path", "An absolute path on the node."),
    ("SHA-256", "64 hexadecimal digits, with or without `sha256:` before them."),
    ("taint", "`key=value:Effect` or `key:Effect`."),
    ("unit name", "A systemd unit. `.service` is added if it has no unit suffix."),
    ("version", "Three numbers, with or without a `v`: `1.34.3`."),
];

/// The tables that are still to be written.
#[derive(Default)]
struct Tables<'a> {
    sections: VecDeque<(String, &'a [Key])>,
    shared: Vec<(&'a str, &'a Shape)>,
}

impl<'a> Tables<'a> {
    fn type_of(&mut self, shape: &'a Shape, path: &str) -> String {
        match shape {
            Shape::Text(kind) => (*kind).into(),
            Shape::Choice(words) => words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", "),
            Shape::Boolean => "boolean".into(),
            Shape::Any => "anything".into(),
            Shape::List(item) => format!("list of {}", self.type_of(item, &format!("{path}[]"))),
            Shape::Map(value) => format!("map to {}", self.type_of(value, path)),
            Shape::Either(forms) => forms.iter().map(|form| self.type_of(form, path)).collect::<Vec<_>>().join(" or "),
            Shape::Section(keys) => {
                self.sections.push_back((path.into(), keys));
                format!("[section](#{})", path.to_lowercase().replace(['.', '[', ']'], ""))
            }
            Shape::Named(name, shape) => {
                if self.shared.iter().all(|(known, _)| known != name) {
                    self.shared.push((name, shape));
                }
                format!("[*{name}*](#{name})")
            }
        }
    }

    /// A table, and then those of the sections in it.
    fn table(&mut self, path: &str, keys: &'a [Key]) -> String {
        let mut text = String::from("\n| Key | Type | Meaning |\n| --- | --- | --- |\n");
        for key in keys {
            let kind = self.type_of(&key.shape, format!("{path}.{}", key.name).trim_start_matches('.'));
            text += &format!("| `{}` | {kind} | {} |\n", key.name, key.description);
        }
        for (inner, keys) in std::mem::take(&mut self.sections) {
            let level = if path.is_empty() { "##" } else { "###" };
            text += &format!("\n{level} `{inner}`\n{}", self.table(&inner, keys));
        }
        text
    }
}

fn reference() -> String {
    let shape = nodeup_config::shape();
    let Shape::Section(keys) = &shape else { panic!("a config is a section") };
    let mut tables = Tables::default();
    let mut text = format!("{OPENING}\n## Top level\n{}\n## Shared types\n", tables.table("", keys));
    for (name, shape) in tables.shared.clone() {
        text += &format!("\n### *{name}*\n");
        for form in if let Shape::Either(forms) = shape { forms } else { std::slice::from_ref(shape) } {
            text += &match form {
                Shape::Section(keys) => tables.table(name, keys),
                plain => format!("\nEither the {} itself, or a map of these keys.\n", tables.type_of(plain, name)),
            };
        }
    }
    text += "\n## Kinds of text\n\n| Type | Form |\n| --- | --- |\n";
    text + &FORMATS.map(|(kind, form)| format!("| {kind} | {form} |\n")).concat()
}

#[test]
fn the_reference_is_up_to_date() {
    if env::var_os("NODEUP_BLESS").is_some_and(|value| value == "1") {
        fs::write(PATH, reference()).unwrap();
    }
    let is_current = fs::read_to_string(PATH).is_ok_and(|text| text == reference());
    assert!(is_current, "docs/reference/config-keys.md is stale; run this test with NODEUP_BLESS=1");
}
