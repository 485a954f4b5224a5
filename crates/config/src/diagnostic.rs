//! Problems as they are shown: in file order, with the name of the file and its line.

use std::fmt;

use nodeup_types::{Invalid, Problem, Redactor, Severity};
use serde::Serialize;

use crate::document::KEY_NAMES;
use crate::source_file::{Input, SourceFile};

const MOST_SHOWN: usize = 200;
const LONGEST_SENTENCE: usize = 500;
/// Outside quotes, a shorter word of a message is taken for the message's own, even if a secret has it too.
const SHORTEST_UNQUOTED_SECRET: usize = 12;

#[derive(Clone, Debug, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The line, with secrets masked. None if the file could not be parsed.
    pub source: Option<String>,
    /// Where `column` falls in `source`, in characters from 0.
    #[serde(skip)]
    pub caret: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    #[serde(flatten)]
    pub place: Option<Place>,
    pub key: String,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    pub shown: Vec<Diagnostic>,
    /// These count the ones that are too many to show as well.
    pub errors: usize,
    pub warnings: usize,
}

impl Diagnostics {
    pub(crate) fn new(problems: &[Problem], files: &[SourceFile]) -> Self {
        let errors = problems.iter().filter(|problem| problem.severity == Severity::Error).count();
        let mut chosen: Vec<&Problem> = problems.iter().collect();
        chosen.sort_by_key(|problem| (problem.severity != Severity::Error, problem.origin.position));
        chosen.truncate(MOST_SHOWN);
        chosen.sort_by_key(|problem| problem.origin.position);
        let shown = chosen.into_iter().map(|problem| Diagnostic::new(problem, files)).collect();
        Self { shown, errors, warnings: problems.len() - errors }
    }

    /// Adds a warning that rests on more than the config's text.
    pub fn warn(&mut self, key: &str, Invalid { cause: message, remedy }: Invalid) {
        self.shown.push(Diagnostic { severity: Severity::Warning, place: None, key: key.into(), message, remedy });
        self.warnings += 1;
    }
}

impl Diagnostic {
    fn new(problem: &Problem, files: &[SourceFile]) -> Self {
        let source = problem.origin.position.and_then(|at| Some((files.get(at.file as usize)?, at)));
        let is_flag = source.is_some_and(|(file, _)| file.name == Input::FLAGS);
        let place = source.filter(|_| !is_flag).map(|(file, at)| {
            let (source, caret) = file.masked().and_then(|text| text.excerpt(at)).unzip();
            Place { file: file.name.clone(), line: at.line, column: at.column, source, caret: caret.unwrap_or(0) }
        });
        // A message may quote a value that has swallowed a secret.
        let (mut quoted, mut unquoted) = (Redactor::default(), Redactor::default());
        let is_ours = |word: &str| KEY_NAMES.contains(word) || matches!(word, "true" | "false");
        for word in source.and_then(|(file, at)| Some(file.masked()?.masked_words(at))).unwrap_or_default() {
            let lower_case = word.to_lowercase();
            if !is_ours(&word) && !is_ours(&lower_case) {
                for spelling in [&word, &lower_case] {
                    quoted.add(spelling);
                    if word.len() >= SHORTEST_UNQUOTED_SECRET {
                        unquoted.add(spelling);
                    }
                }
            }
        }
        let [message, remedy] = [&problem.cause, &problem.remedy].map(|text| {
            let (start, end) = text.find(['`', '"']).zip(text.rfind(['`', '"'])).unwrap_or_default();
            let parts = [(&unquoted, &text[..start]), (&quoted, &text[start..end]), (&unquoted, &text[end..])];
            printable(&parts.map(|(redactor, part)| redactor.hide_known(part)).concat())
        });
        let key = printable(&quoted.hide_known(&problem.origin.key));
        let hint = if message.starts_with("expected a list") { ", which gives no list" } else { "" };
        let message = if is_flag { format!("{message} (from {}{hint})", Input::FLAGS) } else { message };
        Self { severity: problem.severity, place, key, message, remedy }
    }
}

/// Messages quote the config, which must not flood a console or drive a terminal.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars().take(LONGEST_SENTENCE) {
        if letter.is_control() { shown.extend(letter.escape_default()) } else { shown.push(letter) }
    }
    shown + if text.chars().nth(LONGEST_SENTENCE).is_some() { "…" } else { "" }
}

/// One line: `FILE:LINE:COL: KEY: MESSAGE; REMEDY`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { file, line, column, .. }) = &self.place {
            write!(formatter, "{file}:{line}:{column}: ")?;
        }
        if !self.key.is_empty() {
            write!(formatter, "{}: ", self.key)?;
        }
        write!(formatter, "{}; {}", self.message, self.remedy)
    }
}
