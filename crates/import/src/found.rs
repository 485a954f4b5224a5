//! The kubelet and containerd as the other tool has left them.

use std::process::Command;

use nodeup_agent::Failure;
use nodeup_cluster::Endpoint;
use nodeup_engine::{PlannedDisk, foreign_kubelet};
use nodeup_host::{Root, facts};
use nodeup_plan::{CONTAINERD_UNIT, ContainerdConfig, Service};
use nodeup_render::in_effect::{InEffect, containerd_settings_in, kubelet_flags};
use nodeup_types::{NodePath, UNIT_DIRECTORY};

use crate::draft::Draft;

pub(crate) struct Found<'a> {
    pub(crate) root: &'a Root,
    /// With the command of its process, if it runs.
    pub(crate) kubelet: Service,
    pub(crate) containerd: Option<Service>,
    pub(crate) containerd_config: ContainerdConfig,
    /// What the two run with.
    pub(crate) settings: InEffect,
    /// What their files say, which is what a take-over goes by.
    pub(crate) on_disk: InEffect,
    /// How the kubelet reaches its server, once its kubeconfig has been read. The config keeps that.
    pub(crate) endpoint: Option<Endpoint>,
}

impl<'a> Found<'a> {
    pub(crate) fn read(root: &'a Root, draft: &mut Draft) -> Result<Self, Failure> {
        let Some(mut kubelet) = foreign_kubelet(root) else {
            return Err(Failure::Refused(
                "there is no kubelet.service here that another tool has set up; \
                 run this on such a node, or give its disk with --root"
                    .into(),
            ));
        };
        let disk = PlannedDisk::unchanged(root);
        let on_disk = InEffect::read(&kubelet, &disk);
        if let Some(running) = facts::command_line(root, "kubelet") {
            if kubelet_flags(&running) != kubelet_flags(&kubelet.words) {
                draft.note(
                    "the kubelet runs with other flags than its unit now has; the config has those that it runs with",
                );
            }
            kubelet.words = running;
        }
        let containerd = Service::read(CONTAINERD_UNIT, &disk, &NodePath::fixed(UNIT_DIRECTORY));
        let containerd_config =
            ContainerdConfig::read(&disk, containerd.iter().flat_map(|it| it.words.clone()).collect());
        let settings = InEffect::read(&kubelet, &disk);
        if let Some(socket) = settings.other_runtime() {
            return Err(Failure::Refused(format!(
                "the kubelet uses the container runtime at {socket}, and nodeup runs only containerd; \
                 drain the node and move it to containerd first"
            )));
        }
        let mut found = Self { root, kubelet, containerd, containerd_config, settings, on_disk, endpoint: None };
        found.add_defaults_of_build();
        Ok(found)
    }

    /// The last value of one of the kubelet's flags.
    pub(crate) fn flag(&self, name: &str) -> Option<String> {
        self.flags(name).pop()
    }

    pub(crate) fn flags(&self, name: &str) -> Vec<String> {
        kubelet_flags(&self.kubelet.words).into_iter().filter(|flag| flag.0 == name).map(|flag| flag.1).collect()
    }

    /// Each build of containerd has its own default sandbox image and CNI directories, and nodeup writes out its own.
    fn add_defaults_of_build(&mut self) {
        let program = program_of(self.containerd.as_ref(), "containerd").filter(|_| self.root.is_machine());
        let printed = program.and_then(|it| Command::new(it.as_str()).args(["config", "default"]).output().ok());
        let text = printed.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
        for (key, value) in containerd_settings_in(&text) {
            if matches!(key.names()[..], [_, "sandboxImage"] | [.., "cni", "bin_dirs" | "conf_dir"]) {
                self.settings.values.entry(key).or_insert(value);
            }
        }
    }
}

/// The program that a service runs, unless that is a wrapper.
pub(crate) fn program_of(service: Option<&Service>, name: &str) -> Option<NodePath> {
    service?.words.first()?.parse().ok().filter(|path: &NodePath| path.name() == name)
}
