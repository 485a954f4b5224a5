//! The config while it is being written.

use std::collections::BTreeMap;

use nodeup_config::{Config, Input};
use nodeup_plan::{Facts, Plan};
use nodeup_render::in_effect::Key;
use nodeup_types::{NodePath, Problems};
use serde_json::Value;

use crate::{spelling, yaml};

const HEADER: &str = "\
# Written by `nodeup import`. It has what this node does differently from nodeup's defaults and from its cluster's
# kubelet-config. Preview the take-over with `sudo nodeup --dry-run --conf FILE`.
apiVersion: nodeup/v1
kind: NodeConfig
";

#[derive(Default)]
pub(crate) struct Draft {
    values: BTreeMap<Key, Value>,
    comments: BTreeMap<Key, String>,
    /// Comments for the end of the file.
    pub(crate) footer: String,
    pub(crate) notes: Vec<String>,
}

impl Draft {
    /// A key keeps the value that it got first.
    pub(crate) fn set(&mut self, key: &[&str], value: impl Into<Value>) {
        self.values.entry(Key::new(key)).or_insert(value.into());
    }

    /// Sets a key, with a comment above it.
    pub(crate) fn explain(&mut self, key: &[&str], value: impl Into<Value>, comment: &str) {
        self.set(key, value);
        self.comment(key, comment);
    }

    pub(crate) fn comment(&mut self, key: &[&str], comment: &str) {
        self.comments.insert(Key::new(key), comment.into());
    }

    /// Adds an item to a list, unless that has it.
    pub(crate) fn push(&mut self, key: &[&str], item: String) {
        let (list, item) = (self.values.entry(Key::new(key)).or_insert(Value::Array(Vec::new())), Value::from(item));
        list.as_array_mut().filter(|list| !list.contains(&item)).into_iter().for_each(|list| list.push(item.clone()));
    }

    pub(crate) fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub(crate) fn note_what_stays(&mut self, path: &NodePath) {
        self.note(format!("{path} stays in effect on this node; a new node gets it only if you add it to the config"));
    }

    pub(crate) fn has(&self, key: &[&str]) -> bool {
        self.values.contains_key(&Key::new(key))
    }

    pub(crate) fn size(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn text(&self) -> String {
        [HEADER, &yaml::document(&spelling::as_config(&self.values), &self.comments), &self.footer].concat()
    }

    pub(crate) fn config(&self) -> Config {
        Config::read(&[Input { name: "the imported config".into(), bytes: self.text().into() }])
    }

    /// Errors do not count yet, since a later key may mend them.
    pub(crate) fn plan(&self, facts: &Facts) -> Plan {
        nodeup_render::render(self.config().settings(), facts, &mut Problems::default())
    }
}
