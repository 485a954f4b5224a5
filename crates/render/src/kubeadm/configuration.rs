//! Checks `controlPlane.clusterConfiguration`, and gives each value the type that kubeadm decodes.

use std::sync::LazyLock;

use ipnet::IpNet;
use nodeup_types::{Invalid, Located, Problems, Severity};
use serde_json::Value;

use crate::kubelet::{severity_of_unknown, to_json};
use crate::schema::{Cursor, Entry, Release, not_a_duration, seconds, suggest_one_of};
use crate::settings::{Data, Fields};

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("configuration.txt")));

pub(super) fn typed(fields: &Fields, release: Release, problems: &mut Problems) -> Value {
    let etcd = fields.get("etcd").and_then(|etcd| etcd.fields());
    if let Some(external) = etcd.filter(|etcd| etcd.contains_key("local")).and_then(|etcd| etcd.get("external")) {
        problems.error(&external.origin, "etcd is either `local` or `external`", "keep one");
    }
    Checker { release, problems }.table(fields, &Cursor::top(&TABLE, release))
}

struct Checker<'a> {
    release: Release,
    problems: &'a mut Problems,
}

impl Checker<'_> {
    fn table(&mut self, fields: &Fields, cursor: &Cursor) -> Value {
        let present = fields.iter().filter(|(_, field)| !matches!(field.value, Data::Null));
        present.map(|(name, field)| (name.clone(), self.field(name, field, cursor))).collect()
    }

    fn field(&mut self, name: &str, field: &Located<Data>, table: &Cursor) -> Value {
        let Ok(key) = table.key(name) else {
            // kubeadm would only warn, and go on without it.
            let unknown = Invalid::new(format!("kubeadm has no `{name}` here"), suggest_one_of(name, table.names()));
            self.problems.add(severity_of_unknown(self.release), &field.origin, unknown);
            return to_json(field);
        };
        match field.items() {
            _ if !key.entry().is_list => self.value(field, &key),
            Some(items) => items.iter().map(|item| self.value(item, &key)).collect(),
            None => {
                let remedy = match name {
                    "extraArgs" => "write `[{name: FLAG, value: VALUE}]`, as v1beta4 has it",
                    _ => "put the values in `[…]`",
                };
                self.problems.error(&field.origin, "kubeadm wants a list here", remedy);
                Value::Null
            }
        }
    }

    fn value(&mut self, data: &Located<Data>, key: &Cursor) -> Value {
        let invalid = |cause: &str, remedy: &str| Err(Invalid::new(cause, remedy));
        let is_network = |text: &str| text.trim().parse::<IpNet>().is_ok();
        let typed = match (key.entry().kind, &data.value) {
            ("any", data) => Ok(to_json(data)),
            ("table", Data::Map(fields)) => Ok(self.table(fields, key)),
            ("table", _) => invalid("kubeadm wants a map here", "write each entry as `name: value`"),
            ("bool", data) => data
                .boolean()
                .map(Value::from)
                .ok_or(Invalid::new("kubeadm wants a boolean here", "write true or false")),
            (kind, Data::Scalar { text, .. }) => match kind {
                "choice" => key.entry().check_choice(text, "kubeadm").map(|()| text.as_str().into()),
                "duration" if !seconds(text).is_some_and(|seconds| seconds > 0.0) => Err(not_a_duration()),
                "flag" if text.starts_with('-') => invalid("kubeadm adds the dashes itself", "leave them out"),
                "networks" if !text.split(',').all(is_network) => invalid(
                    "this is not a network",
                    "write one such as 10.96.0.0/12, or one of each family with a comma",
                ),
                _ => Ok(text.as_str().into()),
            },
            _ => invalid("kubeadm wants a single value here", "write it without `[…]` or `{…}`"),
        };
        typed.unwrap_or_else(|invalid| {
            self.problems.add(Severity::Error, &data.origin, invalid);
            Value::Null
        })
    }
}
