//! The contents of the node's files once the plan is applied, with what their sources have given.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_plan::{
    Content, HOSTS_DIRECTORY, Lookup, Source, Tree, UnitFile, UnitSource, environment_variables, split_words,
};
use nodeup_types::{NodePath, UNIT_DIRECTORY, UnitName, holds_credential};

use crate::Context;
#[derive(Clone, Copy)]
pub struct PlannedFiles<'a>(&'a Context<'a>);

impl Context<'_> {
    pub fn planned(&self) -> PlannedFiles<'_> {
        PlannedFiles(self)
    }
}

impl Tree for PlannedFiles<'_> {
    fn has(&self, path: &NodePath) -> bool {
        self.read(path).is_some()
    }

    fn text(&self, path: &NodePath) -> Option<String> {
        Some(String::from_utf8_lossy(&self.read(path)?).into_owned())
    }

    fn list(&self, directory: &NodePath) -> Vec<NodePath> {
        let Context { root, plan, state, .. } = self.0;
        let beneath = plan.files.keys().filter_map(|path| path.beneath(directory.as_str()));
        let planned = beneath.map(|rest| directory.join(rest.split('/').next().unwrap_or_default()));
        let is_ours = |path: &NodePath| state.files.contains_key(path) || state.directories.contains(path);
        let others = root.list(directory).into_iter().filter(|path| !is_ours(path));
        Vec::from_iter(BTreeSet::from_iter(others.chain(planned)))
    }
}

impl PlannedFiles<'_> {
    pub fn read(&self, path: &NodePath) -> Option<Vec<u8>> {
        let context = self.0;
        match context.plan.files.get(path).map(|file| &file.content) {
            Some(Content::Text(text)) => Some(text.clone().into_bytes()),
            Some(Content::Binary(bytes)) => Some(bytes.0.clone()),
            Some(Content::Secret(secret)) => Some(secret.expose().to_vec()),
            None if context.state.files.contains_key(path) => None,
            content => {
                let known = context.resolved.contents.get(path).and_then(|content| content.known().cloned());
                let masked =
                    content.and_then(|it| if let Content::Template(it) = it { Some(it.masked()) } else { None });
                known.or_else(|| context.root.read(path).ok()?).or(masked.map(String::into_bytes))
            }
        }
    }

    /// Whether a file of the plan is a secret: because the config says so, or as a copy of what others cannot read.
    pub(crate) fn is_secret(&self, path: &NodePath) -> bool {
        let (context, state) = (self.0, &self.0.state);
        let Some(file) = context.plan.files.get(path) else { return false };
        let Content::Sourced { source: Source::File(original), is_secret: false } = &file.content else {
            return file.content.is_secret();
        };
        let was_secret = state.files.get(path).is_some_and(|record| record.is_secret);
        let is_hidden = self.is_hidden(original).unwrap_or(was_secret);
        let content = context.resolved.contents.get(path).and_then(Lookup::known);
        let is_credential = !file.shows_whole && content.is_some_and(|bytes| holds_credential(bytes));
        let is_certificate = context.plan.trusted_cas.contains(path) || path.beneath(HOSTS_DIRECTORY).is_some();
        !is_certificate && (is_hidden || is_credential || (was_secret && context.intent.keeps_sources()))
    }

    /// Whether others cannot read a file, or the one that it is planned as a copy of. None if it is not there.
    fn is_hidden(&self, path: &NodePath) -> Option<bool> {
        let (mut path, mut seen) = (path, BTreeSet::new());
        while let Some(file) = self.0.plan.files.get(path)
            && seen.insert(path)
        {
            match &file.content {
                Content::Sourced { source: Source::File(original), .. } if !file.mode.hides_from_others() => {
                    path = original
                }
                _ => return Some(file.mode.hides_from_others()),
            }
        }
        self.0.root.is_hidden(path)
    }

    /// The variables that a service gets from its unit file in the plan, and from its drop-ins.
    pub fn environment(&self, service: &'static str) -> BTreeMap<String, String> {
        let mut unit = UnitFile::default();
        if let Some(UnitSource::Text(text)) = self.0.plan.units.get(&UnitName::fixed(service)).map(|it| &it.source) {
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
        stated
            .chain(paths.flatten().filter_map(|path| self.text(&path)).flat_map(|text| environment_variables(&text)))
            .collect()
    }
}
