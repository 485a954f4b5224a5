//! What each rule gets: the effective fields, with ways to read them and to report a problem with one.

use nodeup_plan::Facts;
use nodeup_types::{Invalid, Located, Origin, Problems, Severity};

use crate::kubelet::fields;
use crate::kubelet::flag_fields::FlagFields;
use crate::kubelet::gates::Gates;
use crate::kubelet::version::severity_of_unknown;
use crate::schema::{Release, seconds};
use crate::settings::{Data, Fields, Kubelet};

/// The releases whose real kubelet these rules were compared with.
const VERIFIED_RELEASES: [Release; 2] = [(1, 33), (1, 34)];

pub(super) struct Rules<'a> {
    pub(super) fields: &'a Fields,
    pub(super) flags: &'a FlagFields,
    pub(super) kubelet: &'a Kubelet,
    pub(super) release: Release,
    pub(super) gates: Gates<'a>,
    pub(super) facts: &'a Facts,
    /// Whether containerd's default runtime uses systemd's cgroups.
    pub(super) has_systemd_cgroups: bool,
    pub(super) problems: &'a mut Problems,
}

impl<'a> Rules<'a> {
    /// Finds a field by a path such as `kubeReserved/cpu`. An empty value counts as not set.
    pub(super) fn get(&self, path: &str) -> Option<&'a Located<Data>> {
        let field = fields::at(self.fields, path)?;
        let is_empty = match &field.value {
            Data::Null => true,
            Data::Scalar { text, .. } => text.is_empty(),
            Data::List(items) => items.is_empty(),
            Data::Map(fields) => fields.values().all(|field| matches!(field.value, Data::Null)),
        };
        (!is_empty).then_some(field)
    }

    pub(super) fn text(&self, path: &str) -> Option<&'a str> {
        self.get(path)?.text()
    }

    pub(super) fn items(&self, path: &str) -> &'a [Located<Data>] {
        self.get(path).and_then(|field| field.items()).unwrap_or_default()
    }

    pub(super) fn entries(&self, path: &str) -> impl Iterator<Item = (&'a String, &'a Located<Data>)> + use<'a> {
        self.get(path).and_then(|field| field.fields()).into_iter().flatten()
    }

    pub(super) fn boolean(&self, path: &str) -> Option<bool> {
        self.get(path)?.boolean()
    }

    pub(super) fn integer(&self, path: &str) -> Option<i64> {
        let Data::Scalar { value, .. } = &self.get(path)?.value else { return None };
        value.as_i64()
    }

    /// Reads a field in which zero stands for the default. In a flag, zero is a value.
    pub(super) fn stated_integer(&self, path: &str) -> Option<i64> {
        self.integer(path).filter(|number| *number != 0 || self.flags.sets(path))
    }

    /// Zero stands for the default, but not in a flag, nor in a field that the kubelet holds as a pointer.
    pub(super) fn seconds(&self, path: &str) -> Option<f64> {
        const POINTERS: [&str; 3] =
            ["containerLogMonitorInterval", "cpuCFSQuotaPeriod", "crashLoopBackOff/maxContainerRestartPeriod"];
        let takes_zero = self.flags.sets(path) || POINTERS.contains(&path);
        self.text(path).and_then(seconds).filter(|seconds| *seconds != 0.0 || takes_zero)
    }

    /// Returns the origin of the first of `paths` that is set.
    pub(super) fn origin(&self, paths: &[&str]) -> Origin {
        let field = paths.iter().find_map(|path| self.get(path));
        field.map_or_else(|| Origin::key("kubelet.config"), |field| field.origin.clone())
    }

    pub(super) fn refuse(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.error(&self.origin(paths), cause, remedy);
    }

    /// Reports an error for the releases whose real kubelet was seen to refuse this, and a warning for the others.
    pub(super) fn refuse_or_warn_if_unverified(&mut self, path: &str, cause: &str, remedy: &str) {
        let severity = if VERIFIED_RELEASES.contains(&self.release) { Severity::Error } else { Severity::Warning };
        self.problems.add(severity, &self.origin(&[path]), Invalid::new(cause, remedy));
    }

    /// Reports an error, or a warning if the release is newer than the tables and may have dropped the rule.
    pub(super) fn refuse_or_warn_if_newer(&mut self, path: &str, cause: &str, remedy: &str) {
        self.problems.add(severity_of_unknown(self.release), &self.origin(&[path]), Invalid::new(cause, remedy));
    }

    pub(super) fn warn(&mut self, paths: &[&str], cause: impl Into<String>, remedy: impl Into<String>) {
        self.problems.add(Severity::Warning, &self.origin(paths), Invalid::new(cause, remedy));
    }
}
