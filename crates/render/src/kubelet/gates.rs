//! Feature gates: which ones a kubelet takes, and which are on.

use std::sync::LazyLock;

use nodeup_types::{Invalid, Located, Problems, Severity, Version};

use super::version::{NEWEST_KNOWN, severity_of_unknown};
use crate::schema::{Absence, Cursor, Entry, Release, nearest};
use crate::settings::{Data, Fields, Settings};

static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("gates.txt")));
static DEPENDENTS: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("gate_dependents.txt")));

/// The first release of which the table has every gate, with its stage.
const FIRST_COMPLETE: Release = (1, 33);
/// Kubelets that were asked for their gates. A later patch release, or a vendor's build, may have more.
const VERIFIED_BUILDS: [Version; 2] = [Version::new(1, 33, 4), Version::new(1, 34, 3)];

/// The `featureGates` of a config.
#[derive(Clone, Copy)]
pub(super) struct Gates<'a> {
    stated: Option<&'a Fields>,
    release: Release,
}

impl<'a> Gates<'a> {
    pub(super) fn of(config: &'a Fields, release: Release) -> Self {
        Self { stated: config.get("featureGates").and_then(|gates| gates.fields()), release }
    }

    /// Returns None if the answer is not known, as for a gate that this release does not have.
    pub(super) fn is_on(&self, name: &str) -> Option<bool> {
        let entry = Cursor::top(&TABLE, self.release).key(name).ok()?.entry();
        match (entry.kind, self.setting(name)) {
            ("locked", _) => default(entry),
            (_, Some(setting)) => setting.boolean(),
            _ if self.release > NEWEST_KNOWN => None,
            // In such an old release, the gate may have been at another stage.
            _ if self.release < FIRST_COMPLETE && self.stated("AllAlpha").or(self.stated("AllBeta")).is_some() => None,
            _ => default(entry),
        }
    }

    fn stated(&self, name: &str) -> Option<&'a Located<Data>> {
        self.stated?.get(name).filter(|gate| gate.boolean().is_some())
    }

    /// The gate's own entry, or else the one for its whole stage.
    fn setting(&self, name: &str) -> Option<&'a Located<Data>> {
        self.stated(name).or_else(|| match Cursor::top(&TABLE, self.release).key(name).ok()?.entry().kind {
            _ if self.release < FIRST_COMPLETE => None,
            "alpha" => self.stated("AllAlpha"),
            "beta" => self.stated("AllBeta"),
            _ => None,
        })
    }

    pub(super) fn check_dependencies(&self, problems: &mut Problems) {
        let table = Cursor::top(&DEPENDENTS, self.release);
        for needed in table.names().filter(|needed| self.is_on(needed) == Some(false)) {
            let Ok(place) = table.key(needed) else { continue };
            let dependents: Vec<_> = place.names().filter(|name| self.is_on(name) == Some(true)).collect();
            let Some(first) = dependents.first() else { continue };
            let Some(setting) = self.setting(needed).or_else(|| self.setting(first)) else { continue };
            let dependents = dependents.join(" and ");
            let cause = format!("the kubelet exits if {needed} is off while {dependents} is on");
            let invalid = Invalid::new(cause, format!("turn {needed} on, or {dependents} off"));
            problems.add(severity_of_unknown(self.release), &setting.origin, invalid);
        }
    }

    /// Each gate that is off, with the path of a field that needs it.
    pub(super) fn refused_fields(&self) -> Vec<(&'static str, &'static str)> {
        let table = Cursor::top(&DEPENDENTS, self.release);
        let off = table.names().filter(|gate| self.is_on(gate) == Some(false));
        let fields = |gate| table.key(gate).map(|place| place.names_of("field")).unwrap_or_default();
        off.flat_map(|gate| fields(gate).into_iter().map(move |path| (gate, path))).collect()
    }

    /// Reports the gates that the kubelet does not have, or has locked to the other value.
    pub(super) fn check_names(&self, settings: &Settings, problems: &mut Problems) {
        let table = Cursor::top(&TABLE, self.release);
        let kubelet = format!("kubelet {}.{}", self.release.0, self.release.1);
        for (name, gate) in self.stated.into_iter().flatten() {
            let Some(value) = gate.boolean() else { continue };
            match table.key(name).map(|place| place.entry()) {
                Ok(entry) if entry.kind == "locked" && default(entry) != Some(value) => {
                    problems.error(&gate.origin, format!("{kubelet} has {name} locked to {}", !value), "remove it");
                }
                Ok(_) => {}
                Err(Absence::RemovedAfter(_)) => {
                    problems.error(&gate.origin, format!("{kubelet} no longer has the gate {name}"), "remove it");
                }
                Err(Absence::Until(first)) if all_are_known(settings) || arrives_as_alpha(name, first) => {
                    let cause = format!("the kubelet has no gate {name} before {}.{}", first.0, first.1);
                    problems.error(&gate.origin, cause, "remove it, or use a newer kubelet");
                }
                Err(Absence::Until(_) | Absence::Unknown) => {
                    let meant = nearest(name, table.names());
                    let remedy = meant.map_or("check `kubelet --help`".into(), |it| format!("did you mean `{it}`?"));
                    if meant.is_some_and(|meant| meant.eq_ignore_ascii_case(name)) {
                        problems.error(&gate.origin, "the case of a gate's name matters", remedy);
                    } else if self.release >= FIRST_COMPLETE {
                        let cause = format!("{name} is not a known gate of {kubelet}, which exits if it lacks one");
                        let severity = if all_are_known(settings) { Severity::Error } else { Severity::Warning };
                        problems.add(severity, &gate.origin, Invalid::new(cause, remedy));
                    }
                }
            }
        }
    }
}

fn default(entry: &Entry) -> Option<bool> {
    (entry.kind != "free").then(|| entry.choices().eq(["on"]))
}

/// A patch release may get a gate that guards a fix, but never an alpha feature.
fn arrives_as_alpha(name: &str, first: Release) -> bool {
    Cursor::top(&TABLE, first).key(name).is_ok_and(|place| place.entry().kind == "alpha")
}

/// Whether the node gets upstream's own build of a kubelet that has no gate beyond the table's.
fn all_are_known(settings: &Settings) -> bool {
    let program = &settings.kubelet.program;
    let is_upstreams = program.download.is_none() && program.install.as_ref().is_none_or(|install| install.value);
    let is_verified =
        |version: &Version| VERIFIED_BUILDS.iter().any(|build| build.line() == version.line() && version <= build);
    is_upstreams && program.version.as_ref().is_some_and(|version| is_verified(version))
}
