//! Reads the settings of a node that another tool has set up, and those that the plan would leave it with.

use nodeup_cluster::{Endpoint, Kubeconfig};
use nodeup_host::{Root, facts};
use nodeup_plan::{Bootstrap, Definitions, Entry, File, KUBELET_UNIT, Plan, Service, Tree};
use nodeup_render::in_effect::{InEffect, kubelet_flags};
use nodeup_render::parts::BANNER;
use nodeup_types::{NodePath, UNIT_DIRECTORY, UnitName};

use crate::observed::TakeOver;
use crate::{Context, PlannedDisk, Purpose};

/// None unless a config that is guarded is about to take a node over.
pub(super) fn observe(context: &Context<'_>) -> Option<TakeOver> {
    let (root, plan) = (context.root, context.plan);
    let join = plan.join.as_ref().filter(|_| plan.decided_settings.is_some())?;
    // Generation 0 is the node as it was found, which a take-over that failed has gone back to.
    let is_ours = context.state.plan.as_ref().is_some_and(|current| !current.is_preparation)
        && context.state.history.number > 0
        && !context.state.history.phase.is_reset();
    if is_ours || context.intent.purpose != Purpose::Apply {
        return None;
    }
    let kubelet = foreign_kubelet(root)?;
    let kubeconfig = kubelet_flags(&kubelet.words).into_iter().rfind(|(name, _)| name == "kubeconfig");
    if !root.exists(&kubeconfig.and_then(|(_, path)| path.parse().ok()).unwrap_or(join.kubeconfig.clone())) {
        return None;
    }
    let mut planned = PlannedDisk::new(context);
    // The run is refused until the config masks a package's drop-in, so what that drop-in brings is lost too.
    if let Some(drop_in) = overriding_drop_in(plan, &planned).filter(|path| path.beneath(UNIT_DIRECTORY).is_none()) {
        let mask = NodePath::fixed(UNIT_DIRECTORY).join(format!("{KUBELET_UNIT}.d")).join(drop_in.name());
        planned.layout.insert(mask, Entry::File(File::text("")));
    }
    let new = planned_settings(plan, planned, context.resolved.endpoint.as_ref())?;
    Some(TakeOver { old: InEffect::read(&kubelet, &PlannedDisk::unchanged(root)), new })
}

/// What the node runs with once it has the plan, and its kubelet reaches the server at `endpoint`.
pub fn planned_settings(plan: &Plan, mut planned: PlannedDisk<'_>, endpoint: Option<&Endpoint>) -> Option<InEffect> {
    // Unless it is kubeadm's, the kubeconfig is written anew, in this run or once the CA is known.
    let join = plan.join.as_ref().filter(|join| plan.control_plane.is_none() && join.bootstrap != Bootstrap::Kubeadm);
    if let Some((join, endpoint)) = join.zip(endpoint) {
        let text = Kubeconfig::with_token(&endpoint.server, "").text_for(endpoint, &join.ca_file);
        planned.layout.insert(join.kubeconfig.clone(), Entry::File(File::text(text)));
    }
    Some(InEffect::read(&Service::read(KUBELET_UNIT, &planned, &plan.unit_directory)?, &planned))
}

/// The kubelet's service, unless there is none or it is nodeup's.
pub fn foreign_kubelet(root: &Root) -> Option<Service> {
    let disk = PlannedDisk::unchanged(root);
    let mut service = Service::read(KUBELET_UNIT, &disk, &NodePath::fixed(UNIT_DIRECTORY))?;
    // Only the process shows the flags that a wrapper adds.
    if !service.words.first().is_some_and(|program| program.ends_with("kubelet")) {
        service.words = facts::command_line(root, "kubelet").unwrap_or(service.words);
    }
    let is_ours = disk.text(&UnitName::fixed(KUBELET_UNIT).path()).is_some_and(|text| text.contains(BANNER));
    (!is_ours).then_some(service)
}

/// A drop-in that is not the plan's, and that would decide the kubelet's command.
pub fn overriding_drop_in(plan: &Plan, planned: &PlannedDisk<'_>) -> Option<NodePath> {
    Definitions::new(plan, planned, true).get(&UnitName::fixed(KUBELET_UNIT))?.overridden_by.clone()
}
