//! The programs that nodeup installs, and where their publishers keep them.

use std::sync::LazyLock;

use nodeup_plan::{Checksum, Download, Facts, Packing};
use nodeup_types::{Located, Version};
use time::{Date, Month};
use toml_edit::{DocumentMut, Item};

use crate::os::{OsLayout, has_old_glibc};
use crate::settings::{Program, Settings};

static UNSTATED: Program = Program { version: None, download: None, install: None };
/// The default releases, and how long each line is supported.
static RELEASES: LazyLock<DocumentMut> = LazyLock::new(|| include_str!("releases.toml").parse().unwrap_or_default());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    Kubelet,
    Containerd,
    Runc,
    Cni,
    Crictl,
    Kubeadm,
    /// nodeup itself. It has no publisher, and so is not in [`Self::ALL`].
    Agent,
}

impl Component {
    pub const ALL: [Self; 6] = [Self::Kubelet, Self::Containerd, Self::Runc, Self::Cni, Self::Crictl, Self::Kubeadm];

    /// Its key in the config, and the name of its download.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::Cni => "cni",
            Self::Crictl => "crictl",
            Self::Kubeadm => "kubeadm",
            Self::Agent => "agent",
        }
    }

    /// Where its source is, with a tag for each release.
    pub fn repository(self) -> String {
        let project = match self {
            Self::Kubelet | Self::Kubeadm => "kubernetes/kubernetes",
            Self::Containerd => "containerd/containerd",
            Self::Runc => "opencontainers/runc",
            Self::Cni => "containernetworking/plugins",
            Self::Crictl => "kubernetes-sigs/cri-tools",
            Self::Agent => return String::new(),
        };
        format!("https://github.com/{project}")
    }

    pub fn default_version(self) -> Option<Version> {
        entry(self.name(), "default")?.as_str()?.parse().ok()
    }

    /// The version that is meant where a config depends on one and does not name it. It is the same in every
    /// release of nodeup.
    pub fn assumed_version(self) -> Option<Version> {
        entry(self.name(), "assumed")?.as_str()?.parse().ok()
    }

    /// The last day of support for this version's line. A line older than all that are listed has the oldest one's.
    pub fn end_of_life(self, version: &Version) -> Option<Date> {
        let lines = entry(self.name(), "end-of-life")?.as_table()?.iter();
        let (_, day) = lines
            .filter_map(|(line, day)| Some((format!("{line}.0").parse::<Version>().ok()?.line(), day)))
            .find(|(line, _)| *line >= version.line())?;
        let day = day.as_datetime()?.date?;
        Date::from_calendar_date(day.year.into(), Month::try_from(day.month).ok()?, day.day).ok()
    }

    pub fn program(self, settings: &Settings) -> &Program {
        match self {
            Self::Kubelet => &settings.kubelet.program,
            Self::Containerd => &settings.containerd.program,
            Self::Runc => &settings.runc,
            Self::Cni => &settings.cni,
            Self::Crictl => settings.crictl.as_ref().unwrap_or(&UNSTATED),
            Self::Agent => &settings.agent,
            Self::Kubeadm => settings.kubeadm.as_ref().unwrap_or(&UNSTATED),
        }
    }

    /// The version that the config gives it. kubeadm's is the kubelet's, unless it has its own.
    pub fn stated_version(self, settings: &Settings) -> Option<&Located<Version>> {
        let kubelets = settings.kubelet.program.version.as_ref().filter(|_| self == Self::Kubeadm);
        self.program(settings).version.as_ref().or(kubelets)
    }

    /// Whether nodeup installs it, rather than using the OS's own. A stated version or download implies that it does.
    pub fn is_installed(self, settings: &Settings, facts: &Facts) -> bool {
        if (self == Self::Crictl && settings.crictl.is_none()) || (self == Self::Kubeadm && settings.kubeadm.is_none())
        {
            return false;
        }
        let program = self.program(settings);
        let os_has_it =
            matches!(self, Self::Containerd | Self::Runc) && OsLayout::new(settings.node.os, facts).read_only_usr;
        let by_default = !os_has_it || program.version.is_some() || program.download.is_some();
        program.install.as_ref().map_or(by_default, |install| install.value)
    }

    /// The publisher's release for such a machine, checked against the publisher's checksum file.
    pub fn published(self, version: &Version, facts: &Facts) -> Download {
        let architecture = facts.architecture;
        let (file, checksums, packing) = match self {
            Self::Kubelet | Self::Kubeadm | Self::Agent => (self.name().into(), ".sha256", Packing::Plain),
            Self::Containerd => {
                // From 2.1 on, the usual build needs a newer glibc.
                let build = if version.line() >= (2, 1) && has_old_glibc(facts) { "-static" } else { "" };
                (format!("containerd{build}-{version}-linux-{architecture}.tar.gz"), ".sha256sum", Packing::Tar)
            }
            Self::Runc => (format!("runc.{architecture}"), ".sha256sum", Packing::Plain),
            Self::Cni => (format!("cni-plugins-linux-{architecture}-v{version}.tgz"), ".sha256", Packing::Tar),
            Self::Crictl => (format!("crictl-v{version}-linux-{architecture}.tar.gz"), ".sha256", Packing::Tar),
        };
        let directory = match self {
            Self::Kubelet | Self::Kubeadm => format!("https://dl.k8s.io/release/v{version}/bin/linux/{architecture}"),
            _ => format!("{}/releases/download/v{version}", self.repository()),
        };
        // runc has one checksum file for all architectures.
        let checksums = format!("{}{checksums}", if self == Self::Runc { "runc" } else { &file });
        let urls = vec![format!("{directory}/{file}")];
        let checksum = Checksum::Published { url: format!("{directory}/{checksums}"), file };
        Download { version: Some(version.clone()), urls, checksum, packing }
    }
}

fn entry(component: &str, key: &str) -> Option<&'static Item> {
    RELEASES.get(component)?.get(key)
}

/// Returns the sandbox image for a config that names none. A node keeps the tag that it has, since its mirror may have
/// no other. It does not keep an image of another repository, which an earlier config must have chosen.
pub(crate) fn default_sandbox_image(facts: &Facts) -> &str {
    let default = RELEASES.get("sandbox-image").and_then(Item::as_str).unwrap_or_default();
    let repository = |image: &str| image.rsplit_once(':').map(|(repository, _)| repository.to_owned());
    facts.sandbox_image.as_deref().filter(|kept| repository(kept) == repository(default)).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_of_the_file_can_be_read() {
        for component in Component::ALL {
            assert_eq!(
                component.default_version().is_some(),
                ![Component::Kubelet, Component::Kubeadm].contains(&component)
            );
            assert_eq!(component.assumed_version().is_some(), entry(component.name(), "assumed").is_some());
            // A line that is out of order would get the date of another.
            for (line, day) in entry(component.name(), "end-of-life").and_then(Item::as_table).into_iter().flatten() {
                let found = component.end_of_life(&format!("{line}.7").parse().unwrap());
                assert_eq!(found.unwrap().to_string(), day.to_string().trim());
            }
        }
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 0, 3)).unwrap().to_string(), "2026-06-19");
        assert_eq!(Component::Runc.end_of_life(&Version::new(1, 999, 0)), None);
    }
}
