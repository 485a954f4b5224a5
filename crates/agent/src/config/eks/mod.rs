//! What is particular to a config of EKS': nodeadm's sources and cache, and the edits between its two phases.

mod facts;
mod sources;

use nodeup_config::{Diagnostics, Input};
use nodeup_eks::{Cache, Daemon, Layers, RUN_MARKER};
use nodeup_engine::{Engine, edits};
use nodeup_host::Root;
use nodeup_host::facts::is_running;
use nodeup_plan::{Facts, KUBELET_UNIT, Plan, Wanted};
use nodeup_types::{Mode, NodePath};

pub use self::facts::add_machine_facts;
pub(super) use self::sources::{no_config, read_as_nodeadm, read_directory, read_user_data};
use super::{Access, Nodeadm};
use crate::Failure;

/// Whether it is a NodeConfig of EKS', or user data with one in any encoding.
pub fn is_for_eks(input: &Input) -> bool {
    let mut layers = Layers::default();
    layers.add_file(input.clone()).is_ok() && !layers.node_configs.is_empty()
}

pub struct Config {
    pub merged: nodeup_eks::Config,
    /// None if the command is nodeup's own.
    nodeadm: Option<Nodeadm>,
    cache: Option<Cache>,
    has_native_layers: bool,
}

impl Config {
    pub(super) fn new(layers: &Layers, nodeadm: Option<Nodeadm>, cache: Option<Cache>) -> Self {
        Self { merged: nodeup_eks::Config::read(layers), nodeadm, cache, has_native_layers: !layers.native.is_empty() }
    }

    /// Whether nodeadm would now write nothing, and only start the daemons.
    pub(crate) fn only_starts(&self) -> bool {
        let is_cached = self.cache.as_ref().is_some_and(|cache| cache.has_spec_of(&self.merged));
        is_cached && !self.has_native_layers && self.nodeadm.as_ref().is_some_and(|nodeadm| nodeadm.skips_config)
    }

    pub(super) fn plan(&self, facts: &Facts, access: Access<'_>) -> Result<Plan, Failure> {
        // Errors that only this machine has may pass.
        let is_retryable = facts.measured && self.merged.render(&nodeup_eks::image_facts()).0.is_some();
        let refused = |diagnostics: Diagnostics| Failure::Config { diagnostics, is_retryable };
        let mut plan = access.accept(self.merged.render(facts)).map_err(refused)?;
        let Some(engine) = access.engine else { return Ok(plan) };
        let root = engine.root();
        // The image's kubelet has run with other settings only if it is running now.
        plan.decided_settings.take_if(|_| !is_running(root, KUBELET_UNIT));
        if self.nodeadm.as_ref().is_none_or(|nodeadm| nodeadm.skips_config) {
            edits::keep_edits(root, &engine.state()?, &mut plan, access.report)?;
        }
        if let Some(nodeadm) = &self.nodeadm {
            leave_out_daemons(nodeadm, root, &mut plan)?;
            self.save_cache(nodeadm, engine, facts, access);
        }
        nodeup_eks::follow_arguments(&mut plan);
        Ok(plan)
    }

    fn save_cache(&self, nodeadm: &Nodeadm, engine: &Engine, facts: &Facts, access: Access<'_>) {
        let (Some(path), true) = (nodeadm.cache_path(), access.applies) else { return };
        let cache = Cache::of(&self.merged, facts);
        let mode = if cache.is_secret() { Mode::PRIVATE } else { Mode::PUBLIC };
        if let Err(error) = engine.root().write(&path, cache.text().as_bytes(), mode) {
            access.report.warn(format!("the config is not cached: {error}"));
        }
    }
}

/// Such a daemon keeps its files, and is neither started nor restarted.
fn leave_out_daemons(nodeadm: &Nodeadm, root: &Root, plan: &mut Plan) -> Result<(), Failure> {
    for path in plan.editable.clone().iter().filter(|path| nodeadm.leaves_out(path)) {
        edits::take_from_disk(root, plan, path)?;
    }
    for daemon in &nodeadm.left_out {
        let unit = daemon.unit();
        plan.files.entry(NodePath::fixed(RUN_MARKER)).and_modify(|marker| marker.restarts.retain(|it| *it != unit));
        // The kubelet brings containerd up with it.
        if is_running(root, unit.as_str()) || !nodeadm.left_out.contains(&Daemon::Kubelet) {
            continue;
        }
        plan.units.entry(unit).and_modify(|unit| unit.wanted = Wanted::Defined);
        match daemon {
            Daemon::Kubelet => {
                plan.join = None;
                plan.is_preparation = true;
            }
            Daemon::Containerd => {
                plan.cri_socket = None;
                plan.images.clear();
                plan.pinned_images.clear();
            }
        }
    }
    Ok(())
}
