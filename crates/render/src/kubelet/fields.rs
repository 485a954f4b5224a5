//! Checks each field of `kubelet.config` against its type, and gives it the type that the kubelet decodes.

use std::sync::LazyLock;

use nodeup_types::{Invalid, Located, Origin, Problems, Severity};

use super::values;
use super::version::severity_of_unknown;
use crate::schema::{Absence, Cursor, Entry, Release, nearest, suggest, suggest_one_of};
use crate::settings::{Data, Fields};

pub(super) const HEADER: [(&str, &str); 2] =
    [("apiVersion", "kubelet.config.k8s.io/v1beta1"), ("kind", "KubeletConfiguration")];

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("fields.txt")));

/// Returns the fields as they are to be written. Those that are unknown or invalid stay as they are.
pub fn typed(fields: &Fields, release: Release, problems: &mut Problems) -> Fields {
    Checker { release, is_rewritten: true, problems }.config(fields)
}

/// Checks a file that the kubelet gets as it was written, in which each value must already have the right type.
pub(super) fn typed_as_written(fields: &Fields, release: Release, problems: &mut Problems) -> Fields {
    Checker { release, is_rewritten: false, problems }.config(fields)
}

/// Finds a field by a path such as `kubeReserved/cpu`.
pub(super) fn at<'a>(fields: &'a Fields, path: &str) -> Option<&'a Located<Data>> {
    match path.split_once('/') {
        Some((table, rest)) => at(fields.get(table)?.fields()?, rest),
        None => fields.get(path),
    }
}

pub(super) fn is_known(name: &str, release: Release) -> bool {
    Cursor::top(&TABLE, release).key(name).is_ok()
}

/// It recurses only as deep as the table of fields, however deep the input is.
struct Checker<'a> {
    release: Release,
    is_rewritten: bool,
    problems: &'a mut Problems,
}

impl Checker<'_> {
    fn config(mut self, fields: &Fields) -> Fields {
        let mut fields = fields.clone();
        self.table(&mut fields, &Cursor::top(&TABLE, self.release));
        fields
    }

    fn table(&mut self, fields: &mut Fields, cursor: &Cursor) {
        for (name, field) in fields.iter_mut().filter(|(_, field)| !matches!(field.value, Data::Null)) {
            match (cursor.key(name), &mut field.value) {
                (Err(absence), _) => self.absent(name, &field.origin, cursor, absence),
                (Ok(key), Data::List(items)) if key.entry().is_list => {
                    items.iter_mut().for_each(|item| self.value(item, &key));
                }
                (Ok(key), _) if key.entry().is_list => {
                    self.problems.error(&field.origin, "the kubelet wants a list here", "put the values in `[…]`");
                }
                (Ok(key), _) => self.value(field, &key),
            }
        }
    }

    fn value(&mut self, Located { value: data, origin }: &mut Located<Data>, cursor: &Cursor) {
        let entry = cursor.entry();
        let boolean = data.boolean();
        if !self.is_rewritten
            && let Data::Scalar { value, .. } = data
            && let Some(invalid) = values::type_error(entry, value)
        {
            return self.problems.add(Severity::Error, origin, invalid);
        }
        match (entry.kind, data) {
            (_, Data::Null) => {}
            ("table" | "closed", Data::Map(fields)) => self.table(fields, cursor),
            ("table" | "closed", _) => {
                self.problems.error(origin, "the kubelet wants a map here", "write each entry as `name: value`");
            }
            (_, Data::List(_) | Data::Map(_)) => {
                self.problems.error(origin, "the kubelet wants a single value here", "write it without `[…]` or `{…}`");
            }
            ("bool", Data::Scalar { value, .. }) => match boolean {
                Some(boolean) => *value = boolean.into(),
                None => self.problems.error(origin, "the kubelet wants a boolean here", "write true or false"),
            },
            ("choice", Data::Scalar { text, .. }) if text.is_empty() && entry.is_list => {
                self.problems.error(origin, "the kubelet refuses an empty item", "remove it");
            }
            ("choice", Data::Scalar { text, value }) => {
                if let Err(invalid) = entry.check_choice(text, "the kubelet") {
                    self.problems.add(severity_of_unknown(self.release), origin, invalid);
                }
                *value = text.as_str().into();
            }
            (_, Data::Scalar { text, value }) => {
                if let Some(typed) = self.problems.check(origin, values::typed(entry, text, value)) {
                    *value = typed;
                }
                if let Some(warning) = values::warning_for(entry, text) {
                    self.problems.add(Severity::Warning, origin, warning);
                }
            }
        }
    }

    fn absent(&mut self, name: &str, origin: &Origin, cursor: &Cursor, absence: Absence) {
        if cursor.entry().kind == "closed" {
            let invalid =
                Invalid::new(format!("the kubelet refuses `{name}` here"), suggest_one_of(name, cursor.names()));
            return self.problems.add(severity_of_unknown(self.release), origin, invalid);
        }
        let (cause, remedy) = match (absence, nearest(name, cursor.names())) {
            (Absence::Until((major, minor)), _) => (
                format!("the kubelet ignores `{name}` before {major}.{minor}"),
                "remove it, or use a newer kubelet".to_owned(),
            ),
            (_, Some(meant)) if meant.eq_ignore_ascii_case(name) => {
                (format!("the kubelet ignores `{name}`, since the case of a field matters"), format!("write `{meant}`"))
            }
            _ => (
                format!("`{name}` is not a known field; it is written, but the kubelet may ignore it"),
                suggest(name, cursor.names(), "check its spelling and its place in the KubeletConfiguration"),
            ),
        };
        self.problems.warn(origin, cause, remedy);
    }
}
