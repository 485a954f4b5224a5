//! The programs that nodeup installs: their publishers, and the version and the download that a config leads to.

use nodeup_plan::{Architecture, Checksum, Download, Facts, Packing};
use nodeup_types::{Invalid, Origin, Version, redact_url};

use crate::kubelet;
use crate::os::{Places, has_old_glibc};
use crate::renderer::Renderer;
use crate::settings::{PinnedDownload, Program, Settings};

static UNSTATED: Program = Program { version: None, download: None, install: None };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    Kubelet,
    Containerd,
    Runc,
    Cni,
    Crictl,
}

impl Component {
    pub const ALL: [Self; 5] = [Self::Kubelet, Self::Containerd, Self::Runc, Self::Cni, Self::Crictl];

    /// Its key in the config, and the name of its download.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kubelet => "kubelet",
            Self::Containerd => "containerd",
            Self::Runc => "runc",
            Self::Cni => "cni",
            Self::Crictl => "crictl",
        }
    }

    /// Where its source is, with a tag for each release.
    pub fn repository(self) -> String {
        let project = match self {
            Self::Kubelet => "kubernetes/kubernetes",
            Self::Containerd => "containerd/containerd",
            Self::Runc => "opencontainers/runc",
            Self::Cni => "containernetworking/plugins",
            Self::Crictl => "kubernetes-sigs/cri-tools",
        };
        format!("https://github.com/{project}")
    }

    pub fn program(self, settings: &Settings) -> &Program {
        match self {
            Self::Kubelet => &settings.kubelet.program,
            Self::Containerd => &settings.containerd.program,
            Self::Runc => &settings.runc,
            Self::Cni => &settings.cni,
            Self::Crictl => settings.crictl.as_ref().unwrap_or(&UNSTATED),
        }
    }

    /// Whether nodeup installs it, rather than use the OS's own. Asking for a version or a download is asking for that.
    pub fn is_installed(self, settings: &Settings, facts: &Facts) -> bool {
        if self == Self::Crictl && settings.crictl.is_none() {
            return false;
        }
        let program = self.program(settings);
        let os_has_it =
            matches!(self, Self::Containerd | Self::Runc) && Places::new(settings.node.os, facts).read_only_usr;
        let by_default = !os_has_it || program.version.is_some() || program.download.is_some();
        program.install.as_ref().map_or(by_default, |install| install.value)
    }

    /// The publisher's release for such a machine, checked against the publisher's checksum file.
    pub fn published(self, version: &Version, facts: &Facts) -> Download {
        let architecture = facts.architecture;
        let (file, checksums, packing) = match self {
            Self::Kubelet => ("kubelet".into(), ".sha256", Packing::Plain),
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
            Self::Kubelet => format!("https://dl.k8s.io/release/v{version}/bin/linux/{architecture}"),
            _ => format!("{}/releases/download/v{version}", self.repository()),
        };
        // runc has one checksum file for all architectures.
        let checksums = format!("{}{checksums}", if self == Self::Runc { "runc" } else { &file });
        let urls = vec![format!("{directory}/{file}")];
        let checksum = Checksum::Published { url: format!("{directory}/{checksums}"), file };
        Download { version: Some(version.clone()), urls, checksum, packing }
    }
}

impl Renderer<'_> {
    /// Adds the component's download and gives its version, unless the OS's own is to be used.
    pub(crate) fn install(&mut self, component: Component) -> Option<Version> {
        let program = component.program(self.settings);
        if !component.is_installed(self.settings, self.facts) {
            if let Some(download) = &program.download {
                self.problems.error(
                    &download.origin,
                    "nothing is downloaded with `install: false`",
                    "remove one of them",
                );
            }
            return None;
        }
        let given = program.version.as_ref().map(|version| version.value.clone());
        let pinned_for = program.download.as_ref().and_then(|download| download.pinned_for.as_ref());
        let kept = || self.facts.installed_versions.get(component.name()).cloned();
        let version = given.or(pinned_for.map(|pinned| pinned.value.clone())).or_else(kept);
        let version = version.or_else(|| self.unstated_version(component))?;
        let mut download = component.published(&version, self.facts);
        if let Some(pinned) = &program.download {
            if let Some(pinned_for) = pinned.pinned_for.as_ref().filter(|pinned_for| pinned_for.value != version) {
                let cause = format!("the hashes are for {}, but the version is {version}", pinned_for.value);
                self.problems.error(&pinned_for.origin, cause, "run `nodeup pin` to update them");
            }
            self.pin(&mut download, pinned, &pinned.origin);
        }
        self.plan.downloads.insert(component.name().into(), download);
        Some(version)
    }

    /// For a node that does not have the component yet, and a config that names no version of it.
    fn unstated_version(&self, component: Component) -> Option<Version> {
        let (default, download) = (component.default_version()?, &component.program(self.settings).download);
        Some(match component.assumed_version() {
            Some(assumed) if download.as_ref().is_some_and(|download| !download.sha256.is_empty()) => assumed,
            _ if component == Component::Crictl => {
                let (major, minor) = kubelet::release(self.settings);
                default.min(Version::new(major, minor, 0))
            }
            _ => default,
        })
    }

    pub(crate) fn pin(&mut self, download: &mut Download, pinned: &PinnedDownload, origin: &Origin) {
        let (architecture, version) = (self.facts.architecture, download.version.as_ref());
        match pinned.sha256.get(&architecture) {
            Some(digest) => download.checksum = Checksum::Pinned(*digest),
            None if pinned.sha256.is_empty() => {}
            None => self.problems.error(
                origin,
                format!("there is no sha256 for {architecture}, the machine's architecture"),
                "add one; or, offline, name the machine with --facts",
            ),
        }
        if !pinned.urls.is_empty() {
            let expanded = pinned
                .urls
                .iter()
                .filter_map(|url| self.problems.check(&url.origin, expand_url(url, version, architecture)));
            download.urls = expanded.collect();
        }
    }
}

/// Replaces `%v`, `%p` and `%%`. A percent escape such as `%2F` is left as it is.
pub fn expand_url(url: &str, version: Option<&Version>, architecture: Architecture) -> Result<String, Invalid> {
    let mut expanded = String::new();
    let mut rest = url;
    while let Some((before, after)) = rest.split_once('%') {
        let (replacement, length) = match (after.as_bytes(), version) {
            ([b'v', ..], Some(version)) => (version.to_string(), 1),
            ([b'p', ..], _) => (architecture.to_string(), 1),
            ([b'%', ..], _) => ("%".into(), 1),
            ([high, low, ..], _) if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => ("%".into(), 0),
            _ => {
                let known = if version.is_some() { "%v for the version, " } else { "" };
                let remedy = format!("write {known}%p for the architecture, or %% for a percent sign");
                return Err(Invalid::new(format!("{} holds a `%` that means nothing", redact_url(url)), remedy));
            }
        };
        expanded.extend([before, &replacement]);
        rest = &after[length..];
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_takes_the_version_and_the_architecture() {
        let expand = |url| expand_url(url, Some(&Version::new(1, 2, 3)), Architecture::Arm64);
        assert_eq!(expand("https://h/v%v/%p/100%%v/a%2Fb").unwrap(), "https://h/v1.2.3/arm64/100%v/a%2Fb");
        assert!(expand("https://h/%x").is_err());
        assert!(expand("https://h/%").is_err());
    }
}
