//! Splits the config's TOML fragments into single settings, and merges settings into a document.

use nodeup_types::{Located, Origin, Problems};
use toml_edit::{Document, DocumentMut, Item, Key, Table, TableLike, Value};

/// One value of the config's TOML.
#[derive(Clone)]
pub(super) struct Setting {
    pub(super) key: Vec<String>,
    pub(super) item: Item,
    pub(super) origin: Origin,
}

impl Setting {
    pub(super) fn new(key: &[&str], item: impl Into<Item>, origin: &Origin) -> Self {
        Self { key: key.iter().map(|&name| name.into()).collect(), item: item.into(), origin: origin.clone() }
    }

    pub(super) fn key(&self) -> Vec<&str> {
        self.key.iter().map(String::as_str).collect()
    }

    pub(super) fn is_login(&self) -> bool {
        match self.key()[..] {
            _ if self.item.is_table() || self.item.as_str() == Some("") => false,
            ["plugins", _, "registry", "auths", ..] | ["plugins", _, "registry", "configs", _, "auth", ..] => true,
            ["plugins", _, "registry", "headers", name] => name.eq_ignore_ascii_case("authorization"),
            _ => false,
        }
    }
}

/// Whether a fragment has a registry's login, which makes it and the whole file a secret.
pub fn has_registry_login(fragment: &str) -> bool {
    let fragment = Located { value: fragment.to_owned(), origin: Origin::default() };
    parse(&fragment, &mut Problems::default()).iter().any(Setting::is_login)
}

/// Returns a fragment's settings other than logins, one on each line.
pub fn without_login(fragment: &str) -> String {
    let fragment = Located { value: fragment.to_owned(), origin: Origin::default() };
    let line = |setting: &Setting| format!("{} = {}\n", dotted(&setting.key()), setting.item.to_string().trim());
    parse(&fragment, &mut Problems::default()).iter().filter(|setting| !setting.is_login()).map(line).collect()
}

/// Merges the fragments into one document, in which later ones win. Those that do not parse are left out.
pub fn merge_toml(fragments: &[Located<String>]) -> String {
    let settings: Vec<_> = fragments.iter().flat_map(|fragment| parse(fragment, &mut Problems::default())).collect();
    DocumentMut::from(with_settings(Table::new(), &settings)).to_string().trim_start().to_owned()
}

pub fn dotted(key: &[&str]) -> String {
    key.iter().map(|name| Key::new(*name).display_repr().into_owned()).collect::<Vec<_>>().join(".")
}

pub(super) fn parse(fragment: &Located<String>, problems: &mut Problems) -> Vec<Setting> {
    let line_starts: Vec<usize> = fragment.match_indices('\n').map(|(offset, _)| offset + 1).collect();
    let origin_at = |offset: usize| fragment.origin.line(line_starts.partition_point(|&start| start <= offset));
    let mut settings = Vec::new();
    match Document::parse(fragment.as_str()) {
        Ok(document) => flatten(document.as_table(), &[], &origin_at, &mut settings),
        Err(error) => {
            let cause = format!("this is not TOML: {}", error.message().trim().replace('\n', "; "));
            let origin = origin_at(error.span().map_or(0, |span| span.start));
            problems.error(&origin, cause, "write it as in containerd's config.toml");
        }
    }
    settings
}

/// Every value and every empty table, under its whole key. Layout and comments are dropped.
fn flatten(table: &dyn TableLike, prefix: &[String], origin_at: &dyn Fn(usize) -> Origin, into: &mut Vec<Setting>) {
    for (name, item) in table.iter() {
        let key = [prefix, &[name.to_owned()]].concat();
        let origin = origin_at(table.key(name).and_then(Key::span).map_or(0, |span| span.start));
        match item.as_table_like() {
            Some(inner) if !inner.is_empty() => flatten(inner, &key, origin_at, into),
            _ => into.push(Setting { key, item: without_layout(item), origin }),
        }
    }
}

fn without_layout(item: &Item) -> Item {
    let table =
        |table: &dyn TableLike| -> Table { table.iter().map(|(name, item)| (name, without_layout(item))).collect() };
    match item {
        Item::Value(Value::InlineTable(inner)) => Item::Table(table(inner)),
        Item::Table(inner) => Item::Table(table(inner)),
        Item::ArrayOfTables(tables) => Item::ArrayOfTables(tables.iter().map(|inner| table(inner)).collect()),
        Item::Value(value) => Item::Value(plain_value(value)),
        Item::None => Item::None,
    }
}

/// Drops a value's spelling, since containerd 1.x does not read the newer forms of TOML.
fn plain_value(value: &Value) -> Value {
    match value {
        Value::String(text) => text.value().into(),
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(flag) => (*flag.value()).into(),
        Value::Datetime(time) => (*time.value()).into(),
        Value::Array(items) => items.iter().map(plain_value).collect(),
        Value::InlineTable(table) => table.iter().map(|(name, value)| (name, plain_value(value))).collect(),
    }
}

pub(super) fn get<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Item> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(first)?, |item, name| item.get(name))
}

pub fn set(table: &mut Table, key: &[&str], item: impl Into<Item>) {
    let (item, Some((last, parents))) = (item.into(), key.split_last()) else { return };
    let mut table = table;
    for name in parents {
        let entry = table.entry(name).or_insert(Item::None);
        if !entry.is_table() {
            let mut inner = Table::new();
            inner.set_implicit(true);
            *entry = Item::Table(inner);
        }
        let Item::Table(inner) = entry else { return };
        table = inner;
    }
    if !(item.is_table() && table.contains_table(last)) {
        table.insert(last, item);
    }
}

pub(super) fn with_settings(mut config: Table, settings: &[Setting]) -> Table {
    for setting in settings {
        set(&mut config, &setting.key(), setting.item.clone());
    }
    config
}
