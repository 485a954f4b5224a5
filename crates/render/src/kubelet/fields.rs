//! Checks each field of `kubelet.config` against its type, and gives it the type that the kubelet decodes.

use std::sync::LazyLock;

use nodeup_types::{Invalid, Located, Origin, Problems, Severity};

use super::values;
use crate::nearest;
use crate::schema::{Absence, Entry, Place, Release, suggest};
use crate::settings::{Data, Fields};

/// The last release that the tables describe.
pub(super) const NEWEST_KNOWN: Release = (1, 37);

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("fields.txt")));

/// The fields as they are to be written. Those that are unknown or faulty stay as they are.
pub(super) fn typed(fields: &Fields, release: Release, problems: &mut Problems) -> Fields {
    Checker { release, is_rewritten: true, problems }.config(fields)
}

/// For a file that the kubelet gets as it was written, so that each value has to have its type already.
pub(super) fn typed_as_written(fields: &Fields, release: Release, problems: &mut Problems) -> Fields {
    Checker { release, is_rewritten: false, problems }.config(fields)
}

/// By a path such as `kubeReserved/cpu`.
pub(super) fn at<'a>(fields: &'a Fields, path: &str) -> Option<&'a Located<Data>> {
    match path.split_once('/') {
        Some((table, rest)) => at(fields.get(table)?.fields()?, rest),
        None => fields.get(path),
    }
}

pub(super) fn is_known(name: &str, release: Release) -> bool {
    Place::top(&TABLE, release).key(name).is_ok()
}

/// How grave an unknown word is: a release newer than the tables may have added it.
pub(super) fn severity_of_unknown(release: Release) -> Severity {
    if release > NEWEST_KNOWN { Severity::Warning } else { Severity::Error }
}

/// It descends only as far as the table does, whatever the input.
struct Checker<'a> {
    release: Release,
    is_rewritten: bool,
    problems: &'a mut Problems,
}

impl Checker<'_> {
    fn config(mut self, fields: &Fields) -> Fields {
        let mut fields = fields.clone();
        self.table(&mut fields, &Place::top(&TABLE, self.release));
        fields
    }

    fn table(&mut self, fields: &mut Fields, place: &Place) {
        for (name, field) in fields.iter_mut().filter(|(_, field)| !matches!(field.value, Data::Null)) {
            match (place.key(name), &mut field.value) {
                (Err(absence), _) => self.absent(name, &field.origin, place, absence),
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

    fn value(&mut self, Located { value: data, origin }: &mut Located<Data>, place: &Place) {
        let entry = place.entry();
        let boolean = data.boolean();
        if let Data::Scalar { value, .. } = data
            && let Some(invalid) = values::mistyped(entry, value).filter(|_| !self.is_rewritten)
        {
            return self.problems.add(Severity::Error, origin, invalid);
        }
        match (entry.kind, data) {
            (_, Data::Null) => {}
            ("table" | "closed", Data::Map(fields)) => self.table(fields, place),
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
                if let Some(doubt) = values::doubt(entry, text) {
                    self.problems.add(Severity::Warning, origin, doubt);
                }
            }
        }
    }

    fn absent(&mut self, name: &str, origin: &Origin, place: &Place, absence: Absence) {
        if place.entry().kind == "closed" {
            let all = format!("write one of {}", place.names().collect::<Vec<_>>().join(", "));
            let invalid =
                Invalid::new(format!("the kubelet refuses `{name}` here"), suggest(name, place.names(), &all));
            return self.problems.add(severity_of_unknown(self.release), origin, invalid);
        }
        let (cause, remedy) = match (absence, nearest(name, place.names())) {
            (Absence::Until((major, minor)), _) => (
                format!("the kubelet ignores `{name}` before {major}.{minor}"),
                "remove it, or use a newer kubelet".to_owned(),
            ),
            (_, Some(meant)) if meant.eq_ignore_ascii_case(name) => {
                (format!("the kubelet ignores `{name}`, since the case of a field matters"), format!("write `{meant}`"))
            }
            _ => (
                format!("`{name}` is not a known field; it is written, but the kubelet may ignore it"),
                suggest(name, place.names(), "check its spelling and its place in the KubeletConfiguration"),
            ),
        };
        self.problems.warn(origin, cause, remedy);
    }
}
