//! Which kubelet releases nodeup supports, and how well it knows them.

use nodeup_types::{Problems, Severity, Version};

use crate::schema::Release;
use crate::settings::Settings;

/// The first release with `containerRuntimeEndpoint` in its config file.
const OLDEST: Release = (1, 27);
/// The last release that the tables describe.
pub(super) const NEWEST_KNOWN: Release = (1, 37);

/// Returns the release whose rules apply. A missing version is reported elsewhere.
pub(crate) fn release(settings: &Settings) -> Release {
    settings.kubelet.program.version.as_ref().map_or(NEWEST_KNOWN, |version| version.line().max(OLDEST))
}

/// An unknown name or value is only a warning for a release newer than the tables, which may have added it.
pub(crate) fn severity_of_unknown(release: Release) -> Severity {
    if release > NEWEST_KNOWN { Severity::Warning } else { Severity::Error }
}

/// Returns the config's version, and reports one that is too old or too new.
pub(super) fn check(settings: &Settings, problems: &mut Problems) -> Option<Version> {
    let version = settings.kubelet.program.version.as_ref()?;
    if version.line() < OLDEST || version.line().0 != 1 {
        let remedy = format!("use {}.{} or a later 1.x", OLDEST.0, OLDEST.1);
        problems.error(&version.origin, format!("kubelet {} is not supported", version.value), remedy);
    } else if version.line() > NEWEST_KNOWN {
        let (major, minor) = NEWEST_KNOWN;
        let cause = format!("this nodeup knows kubelets up to {major}.{minor}, so it checks a newer one only in part");
        problems.warn(&version.origin, cause, "try the config on one node first, or upgrade nodeup");
    }
    Some(version.value.clone())
}
