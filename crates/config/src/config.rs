//! A native config: its layers read, merged and checked.

use std::collections::{BTreeSet, HashSet};

use nodeup_plan::{Facts, Plan};
use nodeup_render::settings::Settings;
use nodeup_types::{Origin, Problem, Problems, Sha256Digest};

use crate::document::DOCUMENT;
use crate::excerpt::MaskedText;
use crate::findings::{Findings, Kind};
use crate::source_file::SourceFile;
use crate::yaml::{self, Node};
use crate::{Diagnostics, Documents, Input, digests, field, layers, lower, secrets};

const WAYS_TO_JOIN: [&str; 6] = ["apiServer", "bootstrapToken", "ca", "caHash", "joinBy", "kubeconfig"];

/// A config that has been read, whether or not it is valid.
pub struct Config {
    pub(crate) files: Vec<SourceFile>,
    /// The layers as one document. None if a file could not be parsed.
    pub(crate) merged: Option<Node>,
    pub(crate) settings: Settings,
    /// The problems that no further layer could mend.
    in_layers: Findings,
    /// The problems of the config as a whole, such as a missing key.
    in_whole: Findings,
    notes: Problems,
}

impl Config {
    /// Later inputs win, as do later documents within one.
    pub fn read(inputs: &[Input]) -> Self {
        let (mut in_layers, mut in_whole) = (Findings::new(&DOCUMENT), Findings::new(&DOCUMENT));
        let (mut notes, mut budget) = (Problems::default(), yaml::Budget::default());
        let mut files = Vec::new();
        for (index, input) in (0..).zip(inputs) {
            files.push(SourceFile::parse(yaml::Repeats::Refused, index, input, &mut budget, &mut in_layers));
        }
        let layers = files.iter().flat_map(|file| file.documents.iter().flatten());
        let is_parsed = files.iter().all(|file| file.documents.is_some());
        let has_yaml_errors = in_layers.has_errors();
        let merged = if is_parsed { layers::merge(layers, &mut in_layers, &mut notes) } else { None };
        if merged.is_none() && !in_layers.has_errors() {
            in_layers.error(&Origin::start_of(0), "the config is empty", "start it with `apiVersion: nodeup/v1`");
        }
        let document = merged.as_ref().and_then(|node| field::read_at(node, String::new(), &mut in_layers));
        let mut settings = document.map(|document| lower::settings(document, &mut in_whole)).unwrap_or_default();
        drop_misplaced_keys(&mut in_whole, &in_layers, &files);
        if let Some(merged) = &merged {
            if let Some(rollout) = &mut settings.rollout {
                let (name, secrets) = digests::for_pool(merged);
                rollout.value.config = name;
                rollout.value.secrets = secrets;
            }
            // An unknown key may be a `secret: true` that has slipped out of its file's entry.
            if !has_yaml_errors && !in_layers.kinds().any(|kind| matches!(kind, Kind::UnknownKey(_))) {
                for at in secrets::public_contents(merged) {
                    files[at.file as usize].public_contents.insert(at);
                }
            }
        }
        Self { files, merged, settings, in_layers, in_whole, notes }
    }

    /// Layers that only add to a config of another dialect, which says how to join. There may be none.
    pub fn read_additions(inputs: &[Input]) -> Self {
        let mut config = Self::read(inputs).without_credentials();
        config.in_layers.retain(|_, _| !inputs.is_empty());
        config.in_whole.retain(|problem, kind| {
            !matches!(
                (problem.origin.key.as_str(), kind),
                ("", Some(Kind::MissingKey(_))) | ("kubelet", Some(Kind::MissingKey("version")))
            )
        });
        let cluster = config.merged.as_ref().and_then(|merged| merged.get("cluster"));
        for pair in cluster.map_or(&[][..], Node::pairs).iter().filter(|pair| WAYS_TO_JOIN.contains(&&*pair.key)) {
            let cause = "the NodeConfig says how this node joins its cluster";
            config.in_whole.error(&pair.origin(&Origin::key("cluster")), cause, "remove it");
        }
        config
    }

    /// The settings, and the problems with the files that they point into.
    pub fn into_parts(self) -> (Settings, Documents, Problems) {
        let problems = self.problems(|_| true);
        (self.settings, Documents(self.files), problems)
    }

    /// A hash of what the config says, secrets included. None if it says nothing.
    pub fn digest(&self) -> Option<Sha256Digest> {
        self.merged.as_ref().map(digests::of_config)
    }

    /// Allows the config to lack the keys that say how to join, for a plan that joins no cluster.
    pub fn without_credentials(mut self) -> Self {
        self.in_whole.retain(|problem, kind| match kind {
            Some(Kind::MissingKey(key)) => *key != "cluster" && problem.origin.key != "cluster",
            _ => true,
        });
        self
    }

    /// They are incomplete if the config has errors.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The plan, unless there is an error, and everything that is wrong.
    pub fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        let mut problems = self.problems(|_| true);
        let has_unknown_keys = self.in_layers.kinds().any(|kind| matches!(kind, Kind::UnknownKey(_)));
        if let Some((wanted, own)) = self.settings.agent.version.as_ref().zip(nodeup_render::own_version())
            && has_unknown_keys
            && self.settings.agent.download.is_some()
            && wanted.value > own
        {
            let cause = format!("this config is for nodeup {}, which may know more keys than this {own}", wanted.value);
            problems.error(&wanted.origin, cause, "check it with that release");
        }
        let plan = self.merged.as_ref().map(|merged| Plan {
            config_digest: Some(digests::of_config(merged)),
            ..nodeup_render::render(&self.settings, facts, &mut problems)
        });
        (if problems.has_errors() { None } else { plan }, Diagnostics::new(&problems, &self.files))
    }

    /// The problems that reading found, of the wanted kinds.
    pub(crate) fn problems(&self, is_wanted: impl Fn(Option<&Kind>) -> bool) -> Problems {
        let mut problems = Problems::default();
        let found = self.in_layers.with_kinds().chain(self.in_whole.with_kinds());
        found.filter(|(_, kind)| is_wanted(*kind)).for_each(|(problem, _)| problems.push(problem.clone()));
        problems
    }

    /// What is wrong with these layers, whatever others may add to them.
    pub fn check_partial(&self) -> Diagnostics {
        Diagnostics::new(&self.in_layers, &self.files)
    }

    /// What is legal but easy to overlook: entries of a list that a later layer dropped.
    pub fn notes(&self) -> Diagnostics {
        Diagnostics::new(&self.notes, &self.files)
    }

    /// The layers as one YAML document, with placeholders for secrets.
    pub fn merged(&self) -> String {
        self.merged.as_ref().map(|node| yaml::emit(&secrets::conceal_for_display(node))).unwrap_or_default()
    }

    /// The text of one of the inputs with anything that may be a secret masked, for a diff.
    pub fn masked_text(&self, file: usize) -> String {
        self.files.get(file).and_then(SourceFile::masked).map(MaskedText::whole).unwrap_or_default()
    }

    /// The keys whose values are secrets, such as `cluster.bootstrapToken`, even if a later layer replaces them.
    pub fn secret_keys(&self) -> BTreeSet<String> {
        let layers = self.files.iter().flat_map(|file| file.documents.iter().flatten());
        layers.chain(&self.merged).flat_map(secrets::secret_keys).collect()
    }
}

/// A key is not reported as missing if it is only wrongly indented, or may lie beneath a repeated key.
fn drop_misplaced_keys(in_whole: &mut Findings, in_layers: &Findings, files: &[SourceFile]) {
    let mut misplaced = HashSet::new();
    for kind in in_layers.kinds() {
        if let Kind::UnknownKey(Some(path)) = kind {
            let (section, key) = path.rsplit_once('.').unwrap_or(("", path));
            misplaced.extend([(section, key), ("", section)]);
        }
    }
    let repeated: HashSet<&str> = files.iter().flat_map(|file| &file.repeated_keys).map(|key| &**key).collect();
    in_whole.retain(|Problem { origin, .. }, kind| {
        let key = match kind {
            Some(Kind::MissingKey(key)) => key,
            Some(Kind::MissingHash) => "sha256",
            _ => return true,
        };
        !misplaced.contains(&(&origin.key, key)) && !origin.key.split(['.', '[']).any(|key| repeated.contains(key))
    });
}
