//! The node's files as they are once the plan is applied.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{Content, Tree, UnitFile, UnitSource, split_words};
use nodeup_types::{NodePath, UNIT_DIRECTORY, UnitName};

use crate::context::Context;
use crate::sources::variables;
use crate::state::State;

#[derive(Clone, Copy)]
pub(crate) struct Files<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) state: &'a State,
}

impl Tree for Files<'_> {
    fn has(&self, path: &NodePath) -> bool {
        self.read(path).is_some()
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        Files::text(self, path)
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        Files::list(self, directory).into_iter().collect()
    }
}

impl Files<'_> {
    pub(crate) fn read(&self, path: &NodePath) -> Option<Vec<u8>> {
        let context = self.context;
        match context.plan.files.get(path).map(|file| &file.content) {
            Some(Content::Text(text)) => Some(text.clone().into_bytes()),
            Some(Content::Binary(bytes)) => Some(bytes.0.clone()),
            Some(Content::Secret(secret)) => Some(secret.expose().to_vec()),
            None if self.state.files.contains_key(path) => None,
            content => {
                let known = context.contents.get(path).and_then(|content| content.known().cloned());
                let masked =
                    content.and_then(|it| if let Content::Template(it) = it { Some(it.masked()) } else { None });
                known.or_else(|| context.root.read(path).ok()?).or(masked.map(String::into_bytes))
            }
        }
    }

    pub(crate) fn text(&self, path: &NodePath) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path)?).into_owned())
    }

    pub(crate) fn list(&self, directory: &NodePath) -> BTreeSet<NodePath> {
        let beneath = self.context.plan.files.keys().filter_map(|path| path.beneath(directory.as_str()));
        let planned = beneath.map(|rest| directory.join(rest.split('/').next().unwrap_or_default()));
        let is_ours = |path: &NodePath| self.state.files.contains_key(path) || self.state.directories.contains(path);
        self.context.root.list(directory).into_iter().filter(|path| !is_ours(path)).chain(planned).collect()
    }

    /// The variables that a service gets from its unit file in the plan, and from its drop-ins.
    pub(crate) fn environment(&self, service: &'static str) -> BTreeMap<String, String> {
        let mut unit = UnitFile::default();
        if let Some(UnitSource::Text(text)) =
            self.context.plan.units.get(&UnitName::fixed(service)).map(|it| &it.source)
        {
            unit.append(text);
        }
        let drop_ins = self.list(&NodePath::fixed(UNIT_DIRECTORY).join(format!("{service}.d")));
        for path in drop_ins.iter().filter(|path| path.name().ends_with(".conf")) {
            unit.append(&self.text(path).unwrap_or_default());
        }
        let words = unit.values("Service", "Environment").into_iter().filter_map(split_words).flatten();
        let stated = words.filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())));
        let paths =
            unit.values("Service", "EnvironmentFile").into_iter().map(|path| path.trim_start_matches('-').parse());
        stated.chain(paths.flatten().filter_map(|path| self.text(&path)).flat_map(|text| variables(&text))).collect()
    }
}
