//! What a config leaves unpinned, and which hashes it may take. Fetching them is the caller's part.

mod write;

use std::collections::BTreeSet;

use nodeup_plan::{Architecture, Facts};
use nodeup_render::settings::{Program, Settings};
use nodeup_render::{Component, expand_url};
use nodeup_types::{Invalid, Located, Version};

use crate::download::Hashes;
use crate::findings::Kind;
use crate::yaml::Node;
use crate::{Config, Diagnostics};

/// A program that nodeup installs, and how far the config pins it.
#[derive(Clone, Debug)]
pub struct Pin {
    pub component: Component,
    pub version: Version,
    /// The URLs as the config has them. Empty if it uses the publisher's.
    urls: Vec<String>,
    has_version: bool,
    pinned_for: Option<Version>,
    hashes: Hashes,
    /// Whether `sha256` is one hash rather than a map.
    has_one_hash: bool,
    /// The architectures that need a hash.
    wanted: BTreeSet<Architecture>,
}

/// A pin with all its hashes, ready to be written.
#[derive(Clone, Debug)]
pub struct Pinned {
    pub pin: Pin,
    pub hashes: Hashes,
}

impl Config {
    /// Each program that nodeup would install. Fails if the config has an error that pinning would not mend.
    pub fn pins(&self, facts: &Facts, architectures: &[Architecture]) -> Result<Vec<Pin>, Diagnostics> {
        let mut problems = self.problems(|kind| !matches!(kind, Some(Kind::MissingHash)));
        let unpinned = without_hashes(&self.settings);
        let plan = self.merged.as_ref().map(|_| nodeup_render::render(&unpinned, facts, &mut problems));
        let (Some(plan), false) = (plan, problems.has_errors()) else {
            return Err(Diagnostics::new(&problems, &self.files));
        };
        let pin = |component: Component| {
            let download =
                if component == Component::Agent { plan.agent.as_ref() } else { plan.downloads.get(component.name()) };
            Some(self.pin(component, download?.version.clone()?, architectures))
        };
        Ok(Component::ALL.into_iter().chain([Component::Agent]).filter_map(pin).collect())
    }

    fn pin(&self, component: Component, version: Version, architectures: &[Architecture]) -> Pin {
        let program = component.program(&self.settings);
        let download = program.download.clone().unwrap_or_default().value;
        let mut pin = Pin {
            component,
            version,
            urls: download.urls.into_iter().map(|url| url.value).collect(),
            has_version: component.stated_version(&self.settings).is_some(),
            pinned_for: download.pinned_for.map(|version| version.value),
            hashes: download.sha256,
            has_one_hash: self.written_hashes(component).and_then(Node::text).is_some(),
            wanted: architectures.iter().copied().collect(),
        };
        // One file is for the architectures that the config already names, and no others.
        if pin.is_one_file() && !pin.hashes.is_empty() {
            pin.wanted = pin.hashes.keys().copied().collect();
        }
        pin
    }

    fn written_hashes(&self, component: Component) -> Option<&Node> {
        self.merged.as_ref()?.get(component.name())?.get("download")?.get("sha256")
    }
}

fn without_hashes(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    let Settings { kubelet, containerd, runc, cni, crictl, kubeadm, agent, downloads, .. } = &mut settings;
    // Hashes come from the publishers themselves.
    downloads.mirror = None;
    let programs = [
        (Component::Kubelet, Some(&mut kubelet.program)),
        (Component::Containerd, Some(&mut containerd.program)),
        (Component::Runc, Some(runc)),
        (Component::Cni, Some(cni)),
        (Component::Crictl, crictl.as_mut()),
        (Component::Kubeadm, kubeadm.as_mut()),
        (Component::Agent, Some(agent)),
    ];
    for (component, program) in programs {
        let Some(Program { version, download: Some(Located { value: download, origin }), .. }) = program else {
            continue;
        };
        // The version that the hashes imply has to outlast them.
        if !std::mem::take(&mut download.sha256).is_empty() && download.pinned_for.is_none() {
            download.pinned_for = component.assumed_version().map(|value| Located { value, origin: origin.clone() });
        }
        download.pinned_for.take_if(|_| version.is_some() || component == Component::Kubeadm);
    }
    settings
}

impl Pin {
    /// What is unpinned or stale, in words. Empty if there is nothing to write.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::from_iter((!self.has_version).then(|| "the version is left to the default".to_owned()));
        let unhashed = self.wanted.iter().filter(|architecture| !self.hashes.contains_key(architecture));
        let unhashed: Vec<String> = unhashed.map(ToString::to_string).collect();
        match &self.pinned_for {
            Some(other) if self.is_stale() => gaps.push(format!("the hashes are for {other}")),
            _ if !unhashed.is_empty() => gaps.push(format!("there is no hash for {}", unhashed.join(" or "))),
            _ if self.has_one_hash_for_two_files() => gaps.push("one hash cannot fit both architectures".into()),
            None => gaps.push("`pinnedFor` is missing".into()),
            Some(_) => {}
        }
        gaps
    }

    /// The architectures whose hash must be fetched. A hash with no `pinnedFor` is checked before it gets one.
    pub fn to_fetch(&self) -> Vec<Architecture> {
        let keeps = self.pinned_for.as_ref() == Some(&self.version) && !self.has_one_hash_for_two_files();
        self.wanted.iter().copied().filter(|wanted| !keeps || !self.hashes.contains_key(wanted)).collect()
    }

    /// The config's own addresses for an architecture; none if it uses the publisher's.
    /// Beside one that has `%p`, an address without it is left out, since it may serve the other architecture's file.
    pub fn urls(&self, architecture: Architecture) -> Vec<String> {
        let is_one_file = self.is_one_file();
        let fitting = self.urls.iter().filter(|url| is_one_file || has_placeholder(url, 'p'));
        fitting.filter_map(|url| expand_url(url, Some(&self.version), architecture).ok()).collect()
    }

    /// Whether every architecture gets the same file.
    pub fn is_one_file(&self) -> bool {
        !self.urls.is_empty() && !self.urls.iter().any(|url| has_placeholder(url, 'p'))
    }

    /// Joins the hashes of `to_fetch` to the config's. Refuses one that contradicts a hash for the same version.
    pub fn complete(self, fetched: &Hashes) -> Result<Pinned, Invalid> {
        let (name, version) = (self.component.name(), &self.version);
        let mut known = self.hashes.clone();
        if self.is_stale() {
            let is_fixed_address = !self.urls.is_empty() && !self.urls.iter().any(|url| has_placeholder(url, 'v'));
            if is_fixed_address && fetched.iter().any(|(architecture, new)| known.get(architecture) == Some(new)) {
                let cause = format!("{name} is now {version}, but its `urls` serve the file that was pinned before");
                return Err(Invalid::new(
                    cause,
                    "put `%v` in them; or, if the file is right, change `pinnedFor` yourself",
                ));
            }
            known.clear();
        } else if self.has_one_hash_for_two_files() && fetched.values().any(|new| known.values().any(|old| old == new))
        {
            known.clear();
        }
        for (architecture, new) in fetched {
            if let Some(old) = known.insert(*architecture, *new).filter(|old| old != new) {
                let cause =
                    format!("{name} {version} for {architecture} has the SHA-256 {new}, but the config pins {old}");
                return Err(Invalid::new(
                    cause,
                    "find out why; to take the new file, delete the old hash and pin again",
                ));
            }
        }
        Ok(Pinned { pin: self, hashes: known })
    }

    fn is_stale(&self) -> bool {
        self.pinned_for.as_ref().is_some_and(|pinned_for| *pinned_for != self.version)
    }

    fn has_one_hash_for_two_files(&self) -> bool {
        self.has_one_hash && self.wanted.len() > 1 && !self.is_one_file()
    }
}

impl Pinned {
    /// The architectures that lose their hash, because it was for another version and no new one was asked for.
    pub fn dropped(&self) -> impl Iterator<Item = Architecture> {
        self.pin.hashes.keys().copied().filter(|architecture| !self.hashes.contains_key(architecture))
    }
}

fn has_placeholder(url: &str, letter: char) -> bool {
    url.replace("%%", "").contains(&format!("%{letter}"))
}
