//! What `nodeup status` shows of a node besides its last run. It changes nothing, and uses no network.

use std::collections::BTreeSet;

use nodeup_cluster::{Kubeconfig, first_expiry};
use nodeup_host::Root;
use nodeup_host::systemd::Systemd;
use nodeup_identity::read_file;
use nodeup_plan::{Content, Difference, Issued, Plan};
use nodeup_types::{NodePath, UnitName};
use serde::Serialize;

use crate::observe::scripts::Markers;
use crate::state::State;
use crate::{Context, Engine, Error, Intent, Report, Run, apply};

#[derive(Debug, Default)]
pub struct NodeStatus {
    /// None if no plan has been applied.
    pub generation: Option<GenerationStatus>,
    pub is_reset: bool,
    /// What a run would have to repair.
    pub drift: Difference,
    /// Why that is not known.
    pub drift_error: Option<String>,
    pub certificates: Vec<Expiry>,
    pub hooks: Vec<HookStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GenerationStatus {
    pub number: u64,
    pub verified: bool,
    pub config: Vec<String>,
    /// The one that a rollback would go to.
    pub earlier: Option<u64>,
    pub rolled_back_from: Option<u64>,
    /// None if that was by request.
    pub rolled_back_because: Option<String>,
}

#[derive(Debug)]
pub struct Expiry {
    pub path: NodePath,
    /// In seconds since 1970.
    pub at: i64,
}

#[derive(Debug, Serialize)]
pub struct HookStatus {
    name: UnitName,
    stage: &'static str,
    /// `pending`, `running`, `awaiting-reboot`, `passed` or `failed`.
    result: &'static str,
    /// The last lines of one that has failed.
    output: Option<String>,
}

impl NodeStatus {
    pub async fn read(engine: &Engine, report: &Report) -> Result<Self, Error> {
        let state = State::load(engine.root(), report)?;
        let (history, is_reset) = (&state.history, state.history.phase.is_reset());
        let (Some(plan), false) = (state.target_plan(), is_reset) else {
            return Ok(Self { is_reset, ..Self::default() });
        };
        let generation = GenerationStatus {
            number: history.number,
            verified: history.phase.is_verified(),
            config: plan.origin.clone(),
            earlier: history.previous.as_ref().map(|previous| previous.number),
            rolled_back_from: history.hold.as_ref().map(|hold| hold.number),
            rolled_back_because: history.hold.as_ref().and_then(|hold| hold.cause.clone()),
        };
        let intent = Intent::to(state.target_purpose());
        let changeset = async { Run::new(engine, plan, state.clone(), intent, report).await?.preview().await };
        let (drift, drift_error) = match changeset.await {
            Ok(changeset) => (changeset.difference(), None),
            Err(error) => (Difference::default(), Some(error.to_string())),
        };
        let hooks = match engine.systemd().await {
            Ok(Some(systemd)) => hooks(&Context::new(engine, plan, intent, report), &systemd).await?,
            _ => Vec::new(),
        };
        let certificates = expiries(engine.root(), plan);
        Ok(Self { generation: Some(generation), is_reset, drift, drift_error, certificates, hooks })
    }
}

async fn hooks(context: &Context<'_>, systemd: &Systemd) -> Result<Vec<HookStatus>, Error> {
    let mut statuses = Vec::new();
    for script in context.plan.scripts.iter().filter(|script| !script.stage.is_of_reset()) {
        let (markers, status) = (Markers::of(context, script), systemd.status(&script.unit).await?);
        let result = match markers.due() {
            _ if status.has_job => "running",
            _ if status.has_failed() => "failed",
            _ if markers.awaits_reboot() => "awaiting-reboot",
            Some(_) => "pending",
            None => "passed",
        };
        let output = if result == "failed" { Some(apply::script_output(context, script).await) } else { None };
        statuses.push(HookStatus { name: script.unit.clone(), stage: script.stage.name(), result, output });
    }
    Ok(statuses)
}

fn expiries(root: &Root, plan: &Plan) -> Vec<Expiry> {
    let read = |path: &str| read_file(root, path);
    let issued = plan
        .files
        .iter()
        .filter(|(_, file)| matches!(&file.content, Content::Issued { part, .. } if *part != Issued::Key));
    let joined = plan.join.iter().flat_map(|join| [&join.ca_file, &join.kubeconfig]);
    let of_kubeadm = Vec::from_iter(plan.control_plane.iter().flat_map(|_| nodeup_kubeadm::certificate_files()));
    let paths: BTreeSet<&NodePath> = joined.chain(&of_kubeadm).chain(issued.map(|(path, _)| path)).collect();
    let expiry = |path: &NodePath| {
        let bytes = read(path.as_str())?;
        let embedded = || first_expiry(&Kubeconfig::parse(&bytes, "").ok()?.client_certificate(&read)?);
        Some(Expiry { path: path.clone(), at: first_expiry(&bytes).or_else(embedded)? })
    };
    paths.into_iter().filter_map(expiry).collect()
}
