//! `reset --drain`: a node leaves its cluster.

use nodeup_cluster::Api;
use nodeup_engine::{Engine, Error, Report};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::facts;
use nodeup_identity::KubeletIdentity;
use nodeup_plan::{Effect, KUBELET_UNIT};
use nodeup_types::Invalid;

use crate::Member;
use crate::member::TIME_LIMIT;

const REMEDY: &str =
    "give --kubeconfig with the right to delete Nodes, or drain and delete it yourself and leave out --drain";

pub struct Leaving {
    /// One that may delete the Node, which the kubelet may not.
    api: Api,
    node: String,
}

impl Leaving {
    /// Finds out first whether the Node can be deleted, and then empties it.
    pub async fn drain(engine: &Engine, operator: Option<Api>, report: &Report) -> Result<Self, Error> {
        let state = engine.state()?;
        let plan = state.plan.as_ref().filter(|plan| !plan.awaits_kubeadm());
        let Some((plan, join)) = plan.and_then(|plan| Some((plan, plan.join.as_ref()?))) else {
            return Err(Invalid::new("this machine is no node that nodeup has joined", "leave out --drain").into());
        };
        let api = match (operator, Member::of(engine, plan, &state, report)) {
            (Some(operator), _) => operator,
            (None, Some(member)) => member.pool().await?.api().clone(),
            (None, None) => return Err(Invalid::new("the kubelet may not delete its own Node", REMEDY).into()),
        };
        let node = join.node_name.clone();
        match retry(TIME_LIMIT, async || api.delete_node(&node, true).await).await {
            Err(error) if !error.is_retryable() => {
                return Err(Invalid::new(format!("the Node could not be deleted: {error}"), REMEDY).into());
            }
            trial => trial?,
        }
        // A reset that was killed has stopped the kubelet, and no pod would end.
        let is_running = facts::is_running(engine.root(), KUBELET_UNIT);
        if is_running && let Some(kubelet) = KubeletIdentity::read(engine.root(), join) {
            // A control plane's kubelet has the node's own API server, which stops once it has left etcd.
            let own = if plan.control_plane.is_some() { api.clone() } else { kubelet.api(engine.root(), plan)? };
            retry(TIME_LIMIT, async || own.cordon(&node).await).await?;
            let drain = plan.rollout.as_ref().and_then(|rollout| rollout.drain.clone()).unwrap_or_default();
            own.evict_pods(&node, &drain, async |_| ()).await?;
            report.did(Effect::Drain);
        }
        Ok(Self { api, node })
    }

    /// Comes once the kubelet has stopped, or it would register again.
    pub async fn delete_node(&self, report: &Report) -> Result<(), Error> {
        retry(TIME_LIMIT, async || self.api.delete_node(&self.node, false).await).await?;
        report.did(Effect::DeleteNode);
        Ok(())
    }
}
