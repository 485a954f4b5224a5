//! What is wrong with a config, and where.

use std::collections::HashSet;

use derive_more::Deref;
use serde::Serialize;

/// Why a piece of text is not a value of some type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Invalid {
    pub cause: String,
    pub remedy: String,
}

impl Invalid {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }
}

/// A place in one of the config's files. Lines and columns count from 1, in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

/// Where a setting came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The path of its key, such as `hooks[2].name`.
    pub key: String,
    pub position: Option<Position>,
    /// The value is a block whose lines are the file's lines, the first at `position`.
    pub is_block: bool,
}

impl Origin {
    /// For a setting that the config leaves to its default.
    pub fn key(key: &str) -> Self {
        Self { key: key.to_owned(), ..Self::default() }
    }

    /// For a problem with a file as a whole.
    pub fn start_of(file: u32) -> Self {
        Self::at(Position { file, line: 1, column: 1 })
    }

    /// For a place that belongs to no key.
    pub fn at(position: Position) -> Self {
        Self { position: Some(position), ..Self::default() }
    }

    /// The origin of a line, counted from 0, of a multi-line value.
    pub fn line(&self, index: usize) -> Self {
        let below = if self.is_block { index as u32 } else { 0 };
        Self { position: self.position.map(|at| Position { line: at.line + below, ..at }), ..self.clone() }
    }
}

/// A setting that remembers its origin, so that a later check can point at it.
#[derive(Clone, Debug, Default, Deref)]
pub struct Located<T> {
    #[deref]
    pub value: T,
    pub origin: Origin,
}

impl<T> Located<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Located<U> {
        Located { value: convert(self.value), origin: self.origin }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub severity: Severity,
    pub origin: Origin,
    pub cause: String,
    pub remedy: String,
}

/// Collects problems, so that a user sees all of them at once.
#[derive(Clone, Debug, Default, Deref)]
pub struct Problems {
    #[deref(forward)]
    in_order: Vec<Problem>,
    seen: HashSet<Problem>,
}

impl Problems {
    pub fn error(&mut self, origin: &Origin, cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Error, origin, Invalid::new(cause, remedy));
    }

    pub fn warn(&mut self, origin: &Origin, cause: impl Into<String>, remedy: impl Into<String>) {
        self.add(Severity::Warning, origin, Invalid::new(cause, remedy));
    }

    pub fn add(&mut self, severity: Severity, origin: &Origin, Invalid { cause, remedy }: Invalid) {
        self.push(Problem { severity, origin: origin.clone(), cause, remedy });
    }

    /// A problem that several checks run into is kept once.
    pub fn push(&mut self, problem: Problem) {
        if self.seen.insert(problem.clone()) {
            self.in_order.push(problem);
        }
    }

    /// Returns the value, or records why it is invalid as an error.
    pub fn check<T>(&mut self, origin: &Origin, result: Result<T, Invalid>) -> Option<T> {
        result.map_err(|invalid| self.add(Severity::Error, origin, invalid)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.in_order.iter().any(|problem| problem.severity == Severity::Error)
    }
}
