//! What `nodeup status` shows of a node's hooks and certificates. It changes nothing, and uses no network.

use std::collections::BTreeSet;

use nodeup_cluster::{Kubeconfig, first_expiry};
use nodeup_host::Root;
use nodeup_identity::read_file;
use nodeup_plan::{Content, Issued, Plan};
use nodeup_types::{NodePath, UnitName};
use serde::Serialize;

use crate::observe::scripts::Markers;
use crate::{Context, Error, apply};

#[derive(Debug, Serialize)]
pub struct Expiry {
    path: NodePath,
    /// In seconds since 1970.
    expires: i64,
}

#[derive(Debug, Serialize)]
pub struct HookStatus {
    name: UnitName,
    stage: String,
    /// `pending`, `running`, `awaiting-reboot`, `passed` or `failed`.
    result: &'static str,
    /// The last lines of one that has failed.
    output: Option<String>,
}

/// There are none where there is no systemd to ask.
pub async fn hook_statuses(context: Context<'_>) -> Result<Vec<HookStatus>, Error> {
    let Some(context) = &context.connected().await.ok().filter(|it| it.root.is_machine()) else {
        return Ok(Vec::new());
    };
    let mut statuses = Vec::new();
    for script in context.plan.scripts.iter().filter(|script| !script.stage.is_of_reset()) {
        let (markers, status) = (Markers::of(context, script), context.status(&script.unit).await?);
        let result = match markers.due() {
            _ if status.has_job => "running",
            _ if status.has_failed() => "failed",
            _ if markers.awaits_reboot() => "awaiting-reboot",
            Some(_) => "pending",
            None => "passed",
        };
        let output = if result == "failed" { Some(apply::script_output(context, script).await) } else { None };
        statuses.push(HookStatus { name: script.unit.clone(), stage: script.stage.to_string(), result, output });
    }
    Ok(statuses)
}

pub fn expiries(root: &Root, plan: &Plan) -> Vec<Expiry> {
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
        Some(Expiry { path: path.clone(), expires: first_expiry(&bytes).or_else(embedded)? })
    };
    paths.into_iter().filter_map(expiry).collect()
}
