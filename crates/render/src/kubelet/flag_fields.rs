//! A flag wins over the field that it stands for, so the kubelet's rules apply to the two together.

use std::sync::LazyLock;

use nodeup_types::{Invalid, Located, Origin, Problems, go_boolean};
use serde_json::Value;

use super::version::NEWEST_KNOWN;
use super::{fields, flags};
use crate::schema::{Cursor, Entry, Release};
use crate::settings::{Data, Fields, Kubelet};

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("flag_fields.txt")));

/// The flags for these two fields add to the field, where other flags replace it.
const GATES: &str = "featureGates";
const MODULES: &str = "logging/vmodule";

type Field = (String, Located<Data>);

/// The flags that correspond to fields, converted to those fields.
pub(super) struct FlagFields {
    pub(super) fields: Fields,
    paths: Vec<&'static str>,
}

impl FlagFields {
    /// Each flag's value is checked as its field's would be.
    pub(super) fn of(kubelet: &Kubelet, release: Release, problems: &mut Problems) -> Self {
        let (mut given, mut paths) = (Fields::new(), Vec::new());
        for pair in &kubelet.flags {
            let (name, origin) = (pair.0.trim_start_matches('-').replace('_', "-"), &pair.origin);
            if let Ok(flag) = Cursor::top(&TABLE, release).key(&name)
                && let Some(path) = flag.entry().choices().next()
                && flags::key_in_place_of(&name, release).is_none()
                && flags::problem_with(&name, &pair.1, release).is_none()
                && let Some(value) = problems.check(origin, read(flag.entry().kind, &pair.1, origin))
            {
                set(&mut given, path, Located { value, origin: origin.clone() });
                paths.push(path);
            }
        }
        Self { fields: fields::typed(&given, release, problems), paths }
    }

    /// Whether a flag sets this field. In a flag, zero and the empty text do not stand for the default.
    pub(super) fn sets(&self, path: &str) -> bool {
        self.paths.contains(&path)
    }

    pub(super) fn merge_into(&self, config: &mut Fields) {
        for (path, field) in self.paths.iter().filter_map(|path| Some((*path, fields::at(&self.fields, path)?))) {
            let value = match (fields::at(config, path).map(|known| known.value.clone()), field.value.clone()) {
                (Some(Data::Map(gates)), Data::Map(more)) if path == GATES => {
                    Data::Map(gates.into_iter().chain(more).collect())
                }
                (Some(Data::List(modules)), Data::List(more)) if path == MODULES => {
                    Data::List([modules, more].concat())
                }
                (_, value) => value,
            };
            set(config, path, Located { value, origin: field.origin.clone() });
        }
    }
}

/// The field that a flag stands for, as a path such as `logging/verbosity`, with the value that it gives the field.
pub(crate) fn field_of_flag(name: &str, text: &str) -> Option<(&'static str, Value)> {
    let flag = Cursor::top(&TABLE, NEWEST_KNOWN).key(name).ok()?.entry();
    let (path, origin, mut given) = (flag.choices().next()?, Origin::default(), Fields::new());
    set(&mut given, path, Located { value: read(flag.kind, text, &origin).ok()?, origin });
    Some((path, fields::at(&fields::typed(&given, NEWEST_KNOWN, &mut Problems::default()), path)?.to_json()))
}

fn set(fields: &mut Fields, path: &str, field: Located<Data>) {
    let Some((name, rest)) = path.split_once('/') else {
        fields.insert(path.into(), field);
        return;
    };
    let mut table = fields.get(name).and_then(|table| table.fields()).cloned().unwrap_or_default();
    let origin = field.origin.clone();
    set(&mut table, rest, field);
    fields.insert(name.into(), Located { value: Data::Map(table), origin });
}

/// `form` is one of those that flag_fields.txt describes.
fn read(form: &str, text: &str, origin: &Origin) -> Result<Data, Invalid> {
    let at = |value: Data| Located { value, origin: origin.clone() };
    let scalar = |text: &str| Data::Scalar { text: text.into(), value: text.into() };
    let boolean = |text: &str| match go_boolean(text) {
        Ok(value) => Ok(scalar(&value.to_string())),
        Err(_) => Err(Invalid::new("the kubelet wants a boolean here", "write true or false")),
    };
    let items = |separator: char| text.split(separator).filter(|item| !item.is_empty());
    let halves = |item: &str, sign: char| {
        let wrong = || Invalid::new(format!("each entry needs a `{sign}`"), format!("write a{sign}1,b{sign}2"));
        item.split_once(sign).map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).ok_or_else(wrong)
    };
    let pair = |item: &str, sign: char| halves(item, sign).map(|(name, value)| (name, at(scalar(&value))));
    let map =
        |entry: &dyn Fn(&str) -> Result<Field, Invalid>| items(',').map(entry).collect::<Result<_, _>>().map(Data::Map);
    let list = |item: &dyn Fn(&str) -> Result<Data, Invalid>, parts: Vec<&str>| {
        parts.into_iter().map(|part| item(part).map(at)).collect::<Result<_, _>>().map(Data::List)
    };
    match form {
        "bool" => boolean(text),
        "int" => Ok(flags::go_integer(text).map_or(Data::Null, |number| scalar(&number.to_string()))),
        "list" | "reservations" if text.is_empty() => Ok(Data::List(Vec::new())),
        "list" => list(&|item| Ok(scalar(item.trim_matches('"'))), text.split(',').collect()),
        "pairs" => map(&|item| pair(item, '=')),
        "pair" => Ok(Data::Map([pair(text, '=')?].into())),
        "thresholds" => map(&|item| pair(item, '<')),
        "headers" => map(&|item| pair(item, ':').map(|(name, value)| (name, at(Data::List(vec![value]))))),
        "gates" => map(&|item| {
            let (name, value) = halves(item, '=')?;
            Ok((name, at(boolean(&value)?)))
        }),
        "modules" => {
            let module = |item: &str| {
                let (pattern, level) = halves(item, '=')?;
                let fields = [("filePattern", pattern), ("verbosity", level)];
                Ok(Data::Map(fields.map(|(name, text)| (name.into(), at(scalar(&text)))).into()))
            };
            list(&module, items(',').collect())
        }
        "reservations" => {
            let reservation = |item: &str| {
                let wrong = || Invalid::new("each reservation needs its NUMA node", "write 0:memory=1Gi;1:memory=1Gi");
                let (node, limits) = item.split_once(':').filter(|(_, limits)| !limits.is_empty()).ok_or_else(wrong)?;
                let limits = read("pairs", limits, origin)?;
                Ok(Data::Map([("numaNode".into(), at(scalar(node))), ("limits".into(), at(limits))].into()))
            };
            list(&reservation, text.split(';').collect())
        }
        _ => Ok(scalar(text)),
    }
}
