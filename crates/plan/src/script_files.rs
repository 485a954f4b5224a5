//! Finds a plan's scripts, and the files and units that belong to them.

use std::collections::BTreeMap;

use nodeup_types::{NodePath, Sha256Digest, UnitName};

use crate::{Content, Plan, Script, Stage};

impl Plan {
    pub fn scripts_by_unit(&self) -> BTreeMap<&UnitName, &Script> {
        self.scripts.iter().map(|script| (&script.unit, script)).collect()
    }

    pub fn scripts_of(&self, stage: Stage) -> impl Iterator<Item = &Script> {
        self.scripts.iter().filter(move |script| script.stage == stage)
    }

    /// The hash of each of a script's inputs.
    pub fn script_hashes(&self, script: &Script) -> [Option<Sha256Digest>; 2] {
        script.inputs().map(|path| match &self.files.get(&path)?.content {
            Content::Text(text) => Some(Sha256Digest::of(text)),
            Content::Secret(secret) => Some(Sha256Digest::of(secret.expose())),
            _ => None,
        })
    }

    /// A plan with the scripts of one stage, and what else they need to run.
    pub fn only_scripts_of(&self, stage: Stage) -> Self {
        let mut plan = Self { scripts: self.scripts_of(stage).cloned().collect(), ..Self::new(self.timeout) };
        for script in &plan.scripts {
            let paths = script.inputs().into_iter().chain([NodePath::fixed(Script::RUNNER)]);
            plan.files.extend(paths.filter_map(|path| self.files.get(&path).map(|file| (path, file.clone()))));
            plan.units.extend(self.units.get(&script.unit).map(|unit| (script.unit.clone(), unit.clone())));
        }
        Self { unit_directory: self.unit_directory.clone(), ..plan }
    }
}
