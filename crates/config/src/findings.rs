//! The problems that reading a config finds, with what later steps need to know about each.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use nodeup_types::{Origin, Problem, Problems};

use crate::shape::Shape;

pub(crate) enum Kind {
    /// A section lacks this required key.
    MissingKey(&'static str),
    /// A download has no hash, which `nodeup pin` can add.
    MissingHash,
    /// A section has a key that does not belong there. If it belongs elsewhere, this has its full path.
    UnknownKey(Option<String>),
}

pub(crate) struct Findings {
    problems: Problems,
    /// By the index of the problem. Most problems have none.
    kinds: HashMap<usize, Kind>,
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
        let index = self.problems.len();
        self.problems.error(origin, cause, remedy);
        if self.problems.len() > index {
            self.kinds.insert(index, kind);
        }
    }

    pub(crate) fn missing(&mut self, key: &'static str, section: &Origin, remedy: &str) {
        self.error_of_kind(Kind::MissingKey(key), section, remedy);
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.values()
    }

    /// Each problem with its kind, in the order in which they were found.
    pub(crate) fn with_kinds(&self) -> impl Iterator<Item = (&Problem, Option<&Kind>)> {
        self.problems.iter().enumerate().map(|(index, problem)| (problem, self.kinds.get(&index)))
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Problem, Option<&Kind>) -> bool) {
        let (all, mut kinds) = (std::mem::take(&mut self.problems), std::mem::take(&mut self.kinds));
        for (index, problem) in all.iter().enumerate() {
            let kind = kinds.remove(&index);
            if keep(problem, kind.as_ref()) {
                self.kinds.extend(kind.map(|kind| (self.problems.len(), kind)));
                self.problems.push(problem.clone());
            }
        }
    }
}

impl Deref for Findings {
    type Target = Problems;

    fn deref(&self) -> &Problems {
        &self.problems
    }
}

impl DerefMut for Findings {
    fn deref_mut(&mut self) -> &mut Problems {
        &mut self.problems
    }
}
