//! The native config dialect: bytes to layered, checked settings. No I/O.

mod diagnostic;
mod digests;
mod document;
mod documents;
mod download;
mod excerpt;
mod field;
mod foreign;
mod input;
mod layers;
mod lower;
mod pin;
mod registries;
mod schema;
mod secrets;
mod shape;
mod source;
mod source_file;
mod text;
mod values;
mod yaml;

use std::collections::BTreeSet;

use nodeup_plan::{Facts, Plan};
use nodeup_render::settings::Settings;
use nodeup_types::{Invalid, Origin, Problem, Problems};

pub use diagnostic::{Diagnostic, Diagnostics, Place};
pub use documents::Documents;
pub use input::Input;
pub use pin::{Pin, Pinned};
pub use schema::schema;
pub use shape::{Key, Shape};
use source_file::SourceFile;
pub use text::LARGEST_CONFIG;
use yaml::Node;

/// A config that has been read, whether or not it is valid.
pub struct Config {
    files: Vec<SourceFile>,
    /// The layers as one document. None if a file could not be parsed.
    merged: Option<Node>,
    settings: Settings,
    problems: Problems,
    /// How many of the problems no other layer could mend.
    certain: usize,
    notes: Problems,
}

impl Config {
    /// Later inputs win, as do later documents within one.
    pub fn read(inputs: &[Input]) -> Self {
        let (mut problems, mut notes) = (Problems::default(), Problems::default());
        let mut budget = yaml::Budget::default();
        let mut files = Vec::new();
        for (index, input) in (0..).zip(inputs) {
            files.push(SourceFile::parse(yaml::Repeats::Refused, index, input, &mut budget, &mut problems));
        }
        let layers = files.iter().flat_map(|file| file.documents.iter().flatten());
        let is_parsed = files.iter().all(|file| file.documents.is_some());
        let repeated = files.iter().flat_map(|file| &file.repeated_keys).map(|key| key.to_string()).collect();
        let is_whole = !problems.has_errors();
        let merged = if is_parsed { layers::merge(layers, &mut problems, &mut notes) } else { None };
        if merged.is_none() && !problems.has_errors() {
            problems.error(&Origin::start_of(0), "the config is empty", "start it with `apiVersion: nodeup/v1`");
        }
        let document = merged.as_ref().and_then(|node| field::read_at(node, String::new(), &mut problems));
        let certain = problems.len();
        let mut found = Problems::default();
        let mut settings = document.map(|document| lower::settings(document, &mut found)).unwrap_or_default();
        if let Some((rollout, merged)) = settings.rollout.as_mut().zip(merged.as_ref()) {
            (rollout.value.config, rollout.value.secrets) = digests::for_pool(merged);
        }
        field::add_unless_misplaced(&found, &repeated, &mut problems);
        // A stray key may be a `secret: true` that has lost its file.
        if let Some(merged) = &merged
            && is_whole
            && problems.iter().all(|problem| problem.cause != field::UNKNOWN_KEY)
        {
            for at in secrets::public_contents(merged) {
                files[at.file as usize].public_contents.insert(at);
            }
        }
        Self { files, merged, settings, problems, certain, notes }
    }

    /// For a plan that joins nothing: the config may lack the keys that say how to join.
    pub fn without_credentials(self) -> Self {
        let of_cluster = ["apiServer", "caHash", "bootstrapToken"].map(field::missing);
        let is_waived = |problem: &&Problem| {
            problem.cause == field::missing("cluster")
                || (problem.origin.key == "cluster" && of_cluster.contains(&problem.cause))
        };
        let mut problems = Problems::default();
        for Problem { severity, origin, cause, remedy } in self.problems.iter().filter(|problem| !is_waived(problem)) {
            problems.add(*severity, origin, Invalid::new(cause, remedy));
        }
        Self { problems, ..self }
    }

    /// Incomplete if the config has errors.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The plan, unless there is an error, and everything that is wrong.
    pub fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        let mut problems = self.problems.clone();
        let plan = self.merged.as_ref().map(|merged| Plan {
            config_digest: Some(digests::of_config(merged)),
            ..nodeup_render::render(&self.settings, facts, &mut problems)
        });
        (plan.filter(|_| !problems.has_errors()), Diagnostics::new(&problems, &self.files))
    }

    /// What is wrong with these layers, whatever others may add to them.
    pub fn check_partial(&self) -> Diagnostics {
        Diagnostics::new(&self.problems[..self.certain], &self.files)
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
        self.files.get(file).and_then(SourceFile::masked).map(excerpt::MaskedText::whole).unwrap_or_default()
    }

    /// The keys whose values are secrets, such as `cluster.bootstrapToken`, even if a later layer replaces them.
    pub fn secret_keys(&self) -> BTreeSet<String> {
        let layers = self.files.iter().flat_map(|file| file.documents.iter().flatten());
        layers.chain(&self.merged).flat_map(|node| secrets::secret_keys(node)).collect()
    }
}

/// Every key of the dialect.
pub fn shape() -> Shape {
    document::DOCUMENT.clone()
}
