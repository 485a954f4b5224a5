//! The problems that reading a config finds, with what later steps need to know about each.

use std::collections::HashMap;

use derive_more::{Deref, DerefMut};
use nodeup_types::{Invalid, Origin, Problem, Problems, Severity};

use crate::shape::Shape;

pub(crate) enum Kind {
    /// A section lacks this required key.
    MissingKey(&'static str),
    /// A download has no hash, which `nodeup pin` can add.
    MissingHash,
    /// A section has a key that does not belong there. If it belongs elsewhere, this has its full path.
    UnknownKey(Option<String>),
}

#[derive(Deref, DerefMut)]
pub(crate) struct Findings {
    #[deref]
    #[deref_mut]
    problems: Problems,
    /// Most problems have none.
    kinds: HashMap<Problem, Kind>,
    /// The shape of a whole config, which tells where a misplaced key belongs.
    pub(crate) document: &'static Shape,
}

impl Findings {
    pub(crate) fn new(document: &'static Shape) -> Self {
        Self { problems: Problems::default(), kinds: HashMap::new(), document }
    }

    pub(crate) fn error_of_kind(&mut self, kind: Kind, origin: &Origin, remedy: &str) {
        let cause = match kind {
            Kind::MissingKey(key) => format!("`{key}` is missing"),
            Kind::MissingHash => "`sha256` is missing".into(),
            Kind::UnknownKey(_) => "unknown key".into(),
        };
        let problem = Problem { severity: Severity::Error, origin: origin.clone(), cause, remedy: remedy.into() };
        self.problems.push(problem.clone());
        self.kinds.insert(problem, kind);
    }

    /// Records why a value cannot be read, and returns None in its place.
    pub(crate) fn refuse<T>(&mut self, origin: &Origin, invalid: Invalid) -> Option<T> {
        self.check(origin, Err(invalid))
    }

    pub(crate) fn missing(&mut self, key: &'static str, section: &Origin, remedy: &str) {
        self.error_of_kind(Kind::MissingKey(key), section, remedy);
    }

    pub(crate) fn refuse_beside(&mut self, origin: &Origin, other_key: &str) {
        let remedy = "keep one of the two; a later layer removes a key with `null`";
        self.error(origin, format!("this cannot be given together with `{other_key}`"), remedy);
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.with_kinds().filter_map(|(_, kind)| kind)
    }

    /// Each problem with its kind, in the order in which they were found.
    pub(crate) fn with_kinds(&self) -> impl Iterator<Item = (&Problem, Option<&Kind>)> {
        self.problems.iter().map(|problem| (problem, self.kinds.get(problem)))
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Problem, Option<&Kind>) -> bool) {
        let all = std::mem::take(&mut self.problems);
        for problem in all.iter().filter(|problem| keep(problem, self.kinds.get(*problem))) {
            self.problems.push(problem.clone());
        }
    }
}
