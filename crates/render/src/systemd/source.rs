//! Unit text that remembers where in the config each of its lines is.

use nodeup_plan::{Directive, UnitFile};
use nodeup_types::{Invalid, Located, Origin, Problems, Severity, UnitName, systemd_boolean};

pub(crate) struct Source {
    pub(super) file: UnitFile,
    origin: Origin,
    numbering: Numbering,
}

enum Numbering {
    /// The text is in the config, except for this many lines that nodeup added at its start.
    Written {
        added: usize,
    },
    /// The origin is that of a file's path, so the message has to give the line.
    InMessage,
    Generated,
}

impl Source {
    pub(crate) fn new(text: &str, origin: &Origin) -> Self {
        Self { file: UnitFile::parse(text), origin: origin.clone(), numbering: Numbering::Written { added: 0 } }
    }

    pub(crate) fn service_body(body: &Located<String>) -> Self {
        let text = format!("[Service]\n{}", body.value);
        Self { numbering: Numbering::Written { added: 1 }, ..Self::new(&text, &body.origin) }
    }

    pub(crate) fn generated(text: &str, origin: &Origin) -> Self {
        Self { numbering: Numbering::Generated, ..Self::new(text, origin) }
    }

    pub(super) fn of_file(text: &str, origin: &Origin) -> Self {
        Self { numbering: Numbering::InMessage, ..Self::new(text, origin) }
    }

    pub(super) fn is_service_body(&self) -> bool {
        matches!(self.numbering, Numbering::Written { added: 1 })
    }

    /// False for the units that nodeup makes whatever the config says.
    pub(super) fn is_from_config(&self) -> bool {
        self.origin != Origin::default()
    }

    pub(super) fn at(&self, line: usize) -> Location<'_> {
        Location { source: self, line: Some(line) }
    }

    pub(super) fn whole(&self) -> Location<'_> {
        Location { source: self, line: None }
    }
}

/// A line of a source, or all of it.
#[derive(Clone, Copy)]
pub(super) struct Location<'a> {
    pub(super) source: &'a Source,
    pub(super) line: Option<usize>,
}

impl Location<'_> {
    pub(super) fn report(self, severity: Severity, mut invalid: Invalid, problems: &mut Problems) {
        let mut origin = self.source.origin.clone();
        match (self.line, &self.source.numbering) {
            (Some(line), Numbering::Written { added }) if origin.is_block => {
                origin = origin.line(line.saturating_sub(*added));
            }
            (Some(line), Numbering::Written { added }) => invalid.cause.insert_str(0, &numbered(line + 1 - added)),
            (Some(line), Numbering::InMessage) => invalid.cause.insert_str(0, &numbered(line + 1)),
            _ => {}
        }
        problems.add(severity, &origin, invalid);
    }

    pub(super) fn error(self, cause: impl Into<String>, remedy: impl Into<String>, problems: &mut Problems) {
        self.report(Severity::Error, Invalid::new(cause, remedy), problems);
    }

    pub(super) fn warn(self, cause: impl Into<String>, remedy: impl Into<String>, problems: &mut Problems) {
        self.report(Severity::Warning, Invalid::new(cause, remedy), problems);
    }
}

fn numbered(line: usize) -> String {
    format!("in its line {line}, ")
}

/// One assignment's value.
#[derive(Clone, Copy)]
pub(super) struct Assignment<'a> {
    pub(super) value: &'a str,
    pub(super) location: Location<'a>,
}

/// A unit's file and drop-ins, as far as the config has them.
pub(super) struct Unit<'a> {
    pub(super) name: &'a UnitName,
    pub(super) sources: Vec<&'a Source>,
    /// Whether the first source is the unit file. If not, the OS may have the file.
    pub(super) has_file: bool,
    /// nodeup makes the links that start it at boot.
    pub(super) is_enabled: bool,
}

impl<'a> Unit<'a> {
    /// The unit file, if the config has it.
    pub(super) fn file(&self) -> Option<&'a Source> {
        if self.has_file { self.sources.first().copied() } else { None }
    }

    fn assignments(&self, section: &str, keys: &[&str]) -> impl Iterator<Item = Assignment<'a>> {
        self.sources.iter().flat_map(move |&source| {
            let matches = move |line: &&Directive| line.section == section && keys.contains(&line.key.as_str());
            let lines = source.file.directives.iter().filter(matches);
            lines.map(|line| Assignment { value: &line.value, location: source.at(line.line) })
        })
    }

    /// The values of keys that share one list, which an empty value clears.
    pub(super) fn list(&self, section: &str, keys: &[&str]) -> Vec<Assignment<'a>> {
        let mut values = Vec::new();
        for assigned in self.assignments(section, keys) {
            if assigned.value.is_empty() { values.clear() } else { values.push(assigned) }
        }
        values
    }

    pub(super) fn last(&self, section: &str, key: &str) -> Option<Assignment<'a>> {
        self.list(section, &[key]).pop()
    }

    pub(super) fn value(&self, section: &str, key: &str) -> Option<&'a str> {
        self.last(section, key).map(|assigned| assigned.value)
    }

    pub(super) fn boolean(&self, section: &str, key: &str) -> Option<bool> {
        self.value(section, key).and_then(systemd_boolean)
    }

    /// Each unit that the keys name. Dependencies cannot be cleared.
    pub(super) fn names(&self, section: &str, keys: &[&str]) -> Vec<Assignment<'a>> {
        let words = |line: Assignment<'a>| line.value.split_whitespace().map(move |value| Assignment { value, ..line });
        self.assignments(section, keys).flat_map(words).filter(|word| word.value.parse::<UnitName>().is_ok()).collect()
    }
}
