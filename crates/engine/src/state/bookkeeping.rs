//! The transitions that note work as pending before it can be lost, and as done once it is.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_identity::Credentials;
use nodeup_plan::{Bootstrap, Causes, Command, Join, PackageManager, Plan};
use nodeup_types::{NodePath, UnitName};

use super::fields::State;
use super::records::{Boot, CloudStep, ImageRecord, OpenFile, Restarts};

/// The boot.
impl State {
    pub fn enter_boot(&mut self, id: Option<String>) {
        if self.boot.id != id {
            self.0.boot = Boot { id, ..Boot::default() };
            self.0.restarts.inputs.clear();
        }
    }

    pub fn try_boot_without_config(&mut self) {
        self.0.boot.has_tried_without_config = true;
    }

    pub(crate) fn finish_boot(&mut self) {
        self.0.boot.has_succeeded = true;
    }

    pub(crate) fn open_files(&mut self, files: Vec<(NodePath, OpenFile)>) {
        self.0.boot.open_files.extend(files);
    }

    pub(crate) fn finish_cloud_step(&mut self, step: CloudStep) {
        self.0.boot.cloud_tasks.push(step);
    }

    /// Only the first value counts, since that is the one to put back.
    pub(crate) fn remember_sysctl(&mut self, name: &str, value: &str) {
        self.0.boot.sysctls.entry(name.to_owned()).or_insert(value.to_owned());
    }

    pub(crate) fn forget_sysctl(&mut self, name: &str) {
        self.0.boot.sysctls.remove(name);
    }
}

/// Units and static pods.
impl State {
    /// Takes what `decide/restarts.rs` has made of the restarts so far.
    pub fn record_restarts(&mut self, restarts: Restarts) {
        self.0.restarts = restarts;
    }

    pub(crate) fn require_restarts(&mut self, causes: Causes) {
        self.0.restarts.add(causes);
    }

    pub(crate) fn require_reload(&mut self) {
        self.0.restarts.needs_reload = true;
    }

    pub(crate) fn finish_reload(&mut self) {
        self.0.restarts.needs_reload = false;
    }

    /// The unit has been restarted with the same files as before.
    pub(crate) fn carry_inputs_over(&mut self, unit: &UnitName, invocation: String) {
        self.0.restarts.inputs.entry(unit.clone()).and_modify(|inputs| inputs.invocation = invocation);
    }

    /// A first run in this boot has written units ahead of its downloads, and may have started containerd too.
    pub(crate) fn has_only_early_units(&self) -> bool {
        self.plan.is_none() && !self.boot.early_links.is_empty()
    }

    pub(crate) fn add_early_links(&mut self, links: impl IntoIterator<Item = NodePath>) {
        self.0.boot.early_links.extend(links);
    }

    pub(crate) fn take_early_links(&mut self) -> BTreeSet<NodePath> {
        std::mem::take(&mut self.0.boot.early_links)
    }

    pub(crate) fn record_stale_static_pods(&mut self, pods: BTreeMap<NodePath, BTreeSet<NodePath>>) {
        self.0.boot.stale_static_pods = pods;
    }

    pub(crate) fn record_verified_kubelet(&mut self, invocation: String) {
        self.0.boot.verified_kubelet = Some(invocation);
    }
}

/// Commands, SELinux labels, packages and images.
impl State {
    pub fn record_commands(&mut self, commands: Vec<Command>) {
        self.0.effects.commands = commands;
    }

    pub fn finish_command(&mut self, command: &Command) {
        self.0.effects.commands.retain(|pending| pending != command);
    }

    pub(crate) fn require_selinux_labels(&mut self, paths: impl IntoIterator<Item = NodePath>) {
        self.0.effects.unlabelled.extend(paths);
    }

    pub(crate) fn finish_selinux_labels(&mut self) {
        self.0.effects.unlabelled.clear();
    }

    pub(crate) fn add_package_inputs(&mut self, plan: &Plan) {
        self.0.effects.package_inputs.extend(plan.packages.iter().flat_map(|packages| packages.inputs.clone()));
    }

    /// Some from before an install until its packages are known to be whole.
    pub(crate) fn record_package_install(&mut self, manager: Option<PackageManager>) {
        self.0.effects.installing_with = manager;
    }

    pub(crate) fn record_image(&mut self, key: &str, image: ImageRecord) {
        self.0.effects.images.insert(key.to_owned(), image);
    }

    pub(crate) fn forget_images(&mut self, is_forgotten: impl Fn(&String) -> bool) {
        self.0.effects.images.retain(|key, _| !is_forgotten(key));
    }

    pub(crate) fn record_pins(&mut self, names: BTreeSet<String>) {
        self.0.effects.pinned = names;
    }
}

/// The cluster.
impl State {
    pub(crate) fn remember_cluster(&mut self, plan: &Plan, credentials: &Credentials) {
        let is_joined = credentials.kubelet.is_some();
        let is_first = self.plan.as_ref().is_none_or(|current| current.join.is_none());
        // The kubelet is about to register with these or, on an enrolled node that is being taken over, once did.
        if let Some(join) = &plan.join
            && (!is_joined || (is_first && join.bootstrap == Bootstrap::Enrolled))
        {
            self.record_labels(join);
            self.record_taints(join);
        } else if let Some(join) = plan.join.as_ref().filter(|join| is_first && join.iam_kubeconfig().is_some()) {
            // Such a kubeconfig is there before the kubelet has registered.
            self.record_taints(join);
        }
        let cluster = &mut self.0.cluster;
        cluster.ca = credentials.discovered_ca(plan);
        // A node that has joined may roll back to a generation that needs the DNS settings.
        let kept = if is_joined { cluster.dns.take() } else { None };
        cluster.dns = credentials.dns.known().cloned().or(kept);
    }

    pub(crate) fn record_labels(&mut self, join: &Join) {
        self.0.cluster.labels.clone_from(&join.labels);
    }

    pub(crate) fn record_taints(&mut self, join: &Join) {
        self.0.cluster.taints.clone_from(&join.taints);
    }
}
