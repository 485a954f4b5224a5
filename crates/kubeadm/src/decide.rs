//! Decides a control plane's steps. Nothing here does any I/O.

use nodeup_plan::{ClusterConfiguration, ControlPlane, KubeadmStep, Plan};
use nodeup_types::{Invalid, NodePath, Version};

use crate::hand_edits::edits_among;
use crate::manifest::{API_SERVER, ETCD};
use crate::role::mismatch;
use crate::{Applied, Cluster, Manifest, Observed, Operation, Record, Role};

/// Certificates are renewed once this much of their lifetime is left: four months of a year.
const DUE: f64 = 1.0 / 3.0;
/// With only this much left, they no longer wait for a turn, which a node may never get.
const URGENT: f64 = 1.0 / 12.0;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub operation: Option<Operation>,
    pub steps: Vec<KubeadmStep>,
    /// It restarts a control plane that works, and so has to wait for its turn.
    pub disrupts: bool,
    pub warnings: Vec<String>,
}

/// The places in a run at which steps are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    BeforeWrites,
    BeforeKubelet,
    AfterKubelet,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Config(#[from] Invalid),
    /// The same config may work once the cluster has changed.
    #[error("{0}")]
    Cluster(String),
}

impl Changes {
    /// An upgrade needs a kubelet, and where it can it takes the old one, which must not be newer than its API server.
    pub fn at(&self, moment: Moment, has_running_kubelet: bool) -> Vec<&KubeadmStep> {
        use KubeadmStep::*;
        let is_upgrade = matches!(self.operation, Some(Operation::Upgrade { .. }));
        let moment_of = |step: &KubeadmStep| match step {
            Snapshot | Preflight if is_upgrade => Moment::BeforeWrites,
            _ if is_upgrade && !has_running_kubelet => Moment::AfterKubelet,
            FinishInit | FinishJoin | UseOwnServer | Adopt | RestartPods | FinalizeKubelet => Moment::AfterKubelet,
            _ => Moment::BeforeKubelet,
        };
        self.steps.iter().filter(|step| moment_of(step) == moment).collect()
    }

    fn of(operation: Operation, steps: Vec<KubeadmStep>, disrupts: bool) -> Self {
        Self { operation: Some(operation), steps, disrupts, warnings: Vec::new() }
    }
}

pub fn decide(plan: &Plan, observed: &Observed, record: &Record) -> Result<Changes, Refusal> {
    let Some(wanted) = &plan.control_plane else { return Ok(Changes::default()) };
    if observed.role != Role::Member {
        return build(wanted, observed, record);
    }
    let mut changes = match (&record.pending, &record.applied, &observed.cluster) {
        (Some(Operation::Upgrade { version, is_first }), Some(applied), _) => {
            check_edits_since_interruption(wanted, observed)?;
            resume(wanted, applied, version, *is_first)?
        }
        (Some(Operation::Renew), ..) if record.differs_from(wanted) => {
            let cause = "a renewal of the certificates was interrupted; apply the node's earlier config to finish it";
            return Err(Refusal::Cluster(cause.into()));
        }
        (.., Some(Err(cause))) => {
            let expired = observed.seconds_left.is_some_and(|left| left <= 0);
            let remedy =
                if expired { "; its certificates have expired, and its earlier config renews them" } else { "" };
            return Err(stays(&format!("{cause}{remedy}")));
        }
        (_, None, Some(Ok(cluster))) => adopt(wanted, observed, cluster)?,
        (_, Some(applied), Some(Ok(cluster))) => upgrade(wanted, observed, applied, cluster)?,
        (.., None) => renew(observed, record),
    };
    changes.warnings.extend(settings_without_effect(plan, wanted, observed, record));
    Ok(changes)
}

fn stays(cause: &str) -> Refusal {
    Refusal::Cluster(format!("the control plane stays as it is: {cause}"))
}

fn build(wanted: &ControlPlane, observed: &Observed, record: &Record) -> Result<Changes, Refusal> {
    let founds = observed.role == Role::Founder;
    let has_keys =
        wanted.certificate_key.is_some() || wanted.ca_files.contains_key("sa.key") || observed.has_service_account_key;
    if founds && wanted.founding.is_none() {
        let cause = "this node has begun to found a cluster, and the config no longer lets it";
        return Err(Invalid::new(cause, "put `controlPlane.init` back, or run `nodeup reset` first").into());
    } else if !founds && observed.has_kubelet_certificate && record.pending.is_none() {
        let cause = "this node has joined as a worker, and cannot become a control plane under its pods";
        return Err(Invalid::new(cause, "first run `nodeup reset --drain`").into());
    } else if !founds && observed.manifests.contains_key(ETCD) && record.join_patches != wanted.patches {
        let cause =
            "this node's etcd member has joined with other `controlPlane.patches`, and the join is not finished";
        return Err(Invalid::new(cause, "finish it with the earlier patches, or run `nodeup reset` first").into());
    } else if !founds && !has_keys {
        let cause = "a control plane joins with the keys that the others have";
        return Err(Invalid::new(cause, "give `controlPlane.caFiles` or `controlPlane.certificateKey`").into());
    }
    let mut steps = wanted.first_steps(founds);
    if record.has_passed_preflight {
        steps.retain(|step| !matches!(step, KubeadmStep::WriteCaFiles | KubeadmStep::Preflight));
    }
    Ok(Changes::of(if founds { Operation::Init } else { Operation::Join }, steps, false))
}

fn adopt(wanted: &ControlPlane, observed: &Observed, cluster: &Cluster) -> Result<Changes, Refusal> {
    let mut own = cluster.kubeadm.clone();
    own.version = observed.running_version().unwrap_or(own.version);
    match mismatch(wanted, &own) {
        Some(mismatch) => Err(Refusal::Cluster(format!("a control plane is taken over as it is, and {mismatch}"))),
        None => Ok(Changes::of(Operation::Adopt, vec![KubeadmStep::Adopt], false)),
    }
}

fn upgrade(
    wanted: &ControlPlane,
    observed: &Observed,
    applied: &Applied,
    cluster: &Cluster,
) -> Result<Changes, Refusal> {
    let (running, published) = (observed.running_version().unwrap_or(applied.version.clone()), &cluster.kubeadm);
    wanted.check_step_from(&running)?;
    let new = wanted.configuration.as_ref().unwrap_or(&published.configuration);
    new.check_change_from(&applied.configuration)?;
    let is_first = published.version != wanted.version;
    let behind = cluster.api_servers.iter().find(|(_, version)| version.line().1 + 1 < wanted.version.line().1);
    let cause = if is_first && published.version != running {
        format!("the cluster has gone to {0}; use {0} here first", published.version)
    } else if let Some((node, version)) = behind {
        format!("{node} still runs {version}, two minor versions behind; upgrade it first")
    } else if ![new, &applied.configuration].contains(&&published.configuration) {
        format!(
            "the ConfigMap kubeadm-config has been changed elsewhere, and the config would undo {}; \
             put the same in `controlPlane.clusterConfiguration`",
            new.differences(&published.configuration).join(", ")
        )
    } else if let Some(copy) = observed.manifest_copies.first() {
        format!("the kubelet may run {copy} in place of the manifest that it copies; move it out of that directory")
    } else if let Some(fault) = &cluster.etcd_fault {
        fault.clone()
    } else {
        check_hand_edits(wanted, observed)?;
        let operation = Operation::Upgrade { version: wanted.version.clone(), is_first };
        let mut steps = ControlPlane { configuration: Some(new.clone()), ..wanted.clone() }
            .upgrade_steps(&applied.configuration, is_first);
        steps.retain(|step| *step != KubeadmStep::UploadConfiguration || wanted.configuration.is_some());
        return Ok(Changes::of(operation, steps, true));
    };
    Err(stays(&cause))
}

fn resume(wanted: &ControlPlane, applied: &Applied, begun: &Version, is_first: bool) -> Result<Changes, Refusal> {
    if *begun != wanted.version {
        let cause = format!("an upgrade of the control plane to {begun} has begun, and only goes forward");
        return Err(Invalid::new(cause, format!("finish it with the version {begun} first")).into());
    }
    if let Some(new) = &wanted.configuration {
        new.check_change_from(&applied.configuration)?;
    }
    // The snapshot and the checks came before it began.
    let mut steps = wanted.upgrade_steps(&applied.configuration, is_first);
    steps.retain(|step| !matches!(step, KubeadmStep::Snapshot | KubeadmStep::Preflight));
    steps.insert(0, KubeadmStep::Repair);
    if wanted.configuration.is_some() && !steps.contains(&KubeadmStep::UploadConfiguration) {
        // The config may have changed back since its upload.
        steps.insert(1, KubeadmStep::UploadConfiguration);
    }
    Ok(Changes::of(Operation::Upgrade { version: begun.clone(), is_first }, steps, true))
}

fn renew(observed: &Observed, record: &Record) -> Changes {
    let (Some(applied), Some(left)) = (&record.applied, observed.seconds_left) else { return Changes::default() };
    let is_resumed = record.pending == Some(Operation::Renew);
    if !is_resumed && !is_within(DUE, applied, left) && observed.has_kubelet_certificate {
        return Changes::default();
    } else if !observed.has_ca_key {
        let days = left.max(0) / (24 * 3600);
        let cause = match observed.has_kubelet_certificate {
            true => format!("certificates expire in {days} days"),
            false => "the kubelet has no valid certificate".into(),
        };
        let warning = format!("{cause}, and there is no ca.key here; have your CA renew them");
        return Changes { warnings: vec![warning], ..Changes::default() };
    }
    let mut steps = Vec::from_iter(is_resumed.then_some(KubeadmStep::Repair));
    steps.push(KubeadmStep::Renew);
    steps.extend((!observed.has_kubelet_certificate).then_some(KubeadmStep::ReissueKubelet));
    steps.push(KubeadmStep::RestartPods);
    steps.extend((is_resumed || !observed.has_kubelet_certificate).then_some(KubeadmStep::FinalizeKubelet));
    Changes::of(
        Operation::Renew,
        steps,
        !is_resumed && !is_within(URGENT, applied, left) && observed.has_kubelet_certificate,
    )
}

/// Refuses to remove a file that a flag still names. The component would run on, and not start again.
pub fn check_removals(wanted: &ControlPlane, record: &Record, removed: &[&NodePath]) -> Result<(), Invalid> {
    let configuration = wanted.configuration.as_ref().or(record.applied.as_ref().map(|it| &it.configuration));
    let mut named = configuration.into_iter().flat_map(ClusterConfiguration::named_files);
    named.find(|(_, path)| removed.iter().any(|removed| removed.as_str() == path)).map_or(Ok(()), |(flag, path)| {
        let cause = format!("the config removes {path}, which the control plane's --{flag} still names");
        Err(Invalid::new(cause, "keep the file, or give a `controlPlane.clusterConfiguration` without that flag"))
    })
}

pub fn is_renewal_urgent(record: &Record, seconds_left: i64) -> bool {
    record.applied.as_ref().is_some_and(|applied| is_within(URGENT, applied, seconds_left))
}

fn is_within(share: f64, applied: &Applied, seconds_left: i64) -> bool {
    (seconds_left as f64) < applied.configuration.certificate_lifetime().as_secs_f64() * share
}

fn check_hand_edits(wanted: &ControlPlane, observed: &Observed) -> Result<(), Refusal> {
    let remedy = "state each in `controlPlane.patches` or `controlPlane.clusterConfiguration`, or list the key under \
                  `takeOver.discard`";
    refuse_edits(wanted, observed, remedy, |component, manifest| {
        Some(observed.generated.get(component)?.lost_edits(manifest))
    })
}

fn check_edits_since_interruption(wanted: &ControlPlane, observed: &Observed) -> Result<(), Refusal> {
    let remedy = "to finish the interrupted upgrade, list each key under `takeOver.discard`, and state the edits that \
                  are to stay in `controlPlane.patches` or `controlPlane.clusterConfiguration`";
    refuse_edits(wanted, observed, remedy, |component, manifest| {
        Some(edits_among(manifest, observed.candidates.get(component)?))
    })
}

fn refuse_edits(
    wanted: &ControlPlane,
    observed: &Observed,
    remedy: &str,
    edits_of: impl Fn(&str, &Manifest) -> Option<Vec<String>>,
) -> Result<(), Refusal> {
    let mut list = String::new();
    for (component, manifest) in &observed.manifests {
        let keys =
            edits_of(component, manifest).into_iter().flatten().map(|key| format!("manifests.{component}.{key}"));
        list.extend(keys.filter(|key| !wanted.discards(key)).map(|key| format!("\n  {key}")));
    }
    if list.is_empty() {
        return Ok(());
    }
    Err(stays(&format!("kubeadm would write /etc/kubernetes/manifests anew, and undo edits there; {remedy}:{list}")))
}

/// kubeadm reads these only when it builds a control plane.
fn settings_without_effect(plan: &Plan, wanted: &ControlPlane, observed: &Observed, record: &Record) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(server) = plan.server()
        && let Some(known) = observed.server.as_ref().filter(|known| known.trim_end_matches(":443") != server)
    {
        warnings.push(format!("this control plane keeps the endpoint {known}, whatever `cluster.apiServer` says"));
    }
    if let Some((address, port)) = observed.manifests.get(API_SERVER).and_then(|manifest| manifest.address())
        && port != wanted.port
    {
        warnings.push(format!("the API server stays at port {port} of {address}; to move it, replace this node"));
    }
    if let Some((founding, applied)) = wanted.founding.as_ref().zip(record.applied.as_ref())
        && applied.kube_proxy.as_ref().is_some_and(|had| founding.kube_proxy.as_ref().is_some_and(|new| new != had))
    {
        warnings.push("`kubeProxyConfiguration` only founds a cluster; edit the ConfigMap kube-proxy instead".into());
    }
    warnings
}
