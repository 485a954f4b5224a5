//! One look at a node that has to pass its gates: its Node, its DaemonSets' pods, and the user's gate.

use std::collections::BTreeSet;
use std::time::SystemTime;

use futures_util::future::join_all;
use nodeup_cluster::{Api, DaemonSet, DaemonSetPod, Node};
use nodeup_engine::state::{GatedDaemonSet, Gates};
use nodeup_engine::{Error, quote_output};
use nodeup_host::program::Program;
use nodeup_host::{containers, facts};
use nodeup_plan::{Gate, KUBELET_UNIT};
use nodeup_types::GoDuration;

use crate::Member;

pub(crate) enum Verdict {
    Healthy,
    NotReady(String),
    /// A DaemonSet's pod is new and not Ready yet, or is yet to come.
    PodStarts(String),
    GateFails(String),
    /// Healthy, but a DaemonSet's pod is terminating, so the verdict waits for its replacement.
    Replacing(String),
    /// Healthy, but a DaemonSet has no pod here, and cannot be asked whether it wants one.
    Unreadable(String),
    /// The API server does not answer, which says nothing against the node.
    Outage(String),
}

impl Member<'_> {
    pub(crate) fn time_to_recover(&self) -> GoDuration {
        self.rollout.gate.map_or(self.plan.timeout, |gate| gate.timeout)
    }

    /// The DaemonSets of those pods that are Ready.
    pub(crate) async fn ready_daemon_sets(&self, pods: Vec<DaemonSetPod>) -> Result<BTreeSet<GatedDaemonSet>, Error> {
        let (running, pool) = (self.running_containers().await, self.pool().await?);
        let read = async |pod: DaemonSetPod| {
            let now = pool.api().daemon_set(&pod.revision).await.ok().flatten();
            let was_updating = now.as_ref().is_some_and(|it| it.will_replace(&pod));
            GatedDaemonSet {
                revision: pod.revision,
                template_generation: now.map(|it| it.template_generation),
                was_updating,
            }
        };
        Ok(BTreeSet::from_iter(join_all(pods.into_iter().filter(|pod| is_ready(pod, &running)).map(read)).await))
    }

    pub(crate) async fn check(&self, own: &Api, gates: &Gates) -> Verdict {
        let (node, pods) = match tokio::try_join!(own.node(self.node), own.daemon_set_pods(self.node)) {
            Ok(found) => found,
            Err(error) => return Verdict::Outage(error.to_string()),
        };
        match &node.why_not_ready {
            // Such a node is no worse than it was, and its gate would say nothing of the change.
            Some(_) if !gates.was_ready => return Verdict::Healthy,
            Some(why) => return Verdict::NotReady(format!("the Node is not Ready: {why}")),
            None if !facts::is_running(self.engine.root(), KUBELET_UNIT) => {
                return Verdict::NotReady("the kubelet is not running".into());
            }
            None => {}
        }
        let (running, mut verdict) = (self.running_containers().await, Verdict::Healthy);
        for gated in gates.daemon_sets.iter().filter(|it| !pods.iter().any(|pod| pod.supersedes(&it.revision))) {
            let own_pods = pods.iter().filter(|pod| pod.revision == gated.revision);
            let pod = own_pods.min_by_key(|pod| (pod.due_to_end.is_some(), !is_ready(pod, &running)));
            if !pod.is_some_and(|pod| is_ready(pod, &running)) {
                match self.judge_daemon_set(gated, pod, &node).await {
                    Verdict::Healthy => {}
                    failed @ (Verdict::NotReady(_) | Verdict::PodStarts(_)) => return failed,
                    undecided => verdict = undecided,
                }
            }
        }
        let gate = self.plan.rollout.as_ref().and_then(|rollout| rollout.gate);
        self.run_gate(gate).await.map_or_else(Verdict::GateFails, |()| verdict)
    }

    /// Judges a DaemonSet whose pod was Ready before the turn, and is not now. A replacement that the scheduler cannot
    /// place is not among the node's pods, so only the DaemonSet can tell whether one is missing.
    async fn judge_daemon_set(&self, gated: &GatedDaemonSet, pod: Option<&DaemonSetPod>, node: &Node) -> Verdict {
        let is_recent = |time: SystemTime| time.elapsed().unwrap_or_default() < self.time_to_recover().0;
        if let Some(DaemonSetPod { name, created, due_to_end: None, .. }) = pod {
            let cause = format!("the DaemonSet's pod {name} is not Ready");
            return if created.is_some_and(is_recent) { Verdict::PodStarts(cause) } else { Verdict::NotReady(cause) };
        }
        let read = async { Ok::<_, Error>(self.pool().await?.api().daemon_set(&gated.revision).await?) };
        let is_wanted = read.await.map(|now| {
            let is_same = |now: &DaemonSet| gated.template_generation.iter().all(|it| *it == now.template_generation);
            !gated.was_updating && now.is_some_and(|now| is_same(&now) && now.wants_pod_on(node))
        });
        let missing = format!("the DaemonSet {} has no pod on this node", gated.revision);
        match (is_wanted, pod) {
            (Ok(false), _) => Verdict::Healthy,
            (_, Some(DaemonSetPod { name, due_to_end, .. })) if due_to_end.is_some_and(is_recent) => {
                Verdict::Replacing(format!("the DaemonSet's pod {name} is terminating"))
            }
            (Ok(true), Some(pod)) => {
                Verdict::NotReady(format!("the DaemonSet's pod {} does not finish terminating", pod.name))
            }
            (Ok(true), None) => Verdict::PodStarts(missing),
            (Err(error), _) => Verdict::Unreadable(format!(
                "{missing}, and it cannot be read: {error}; check that the cluster has this release's rollout-rbac.yaml"
            )),
        }
    }

    pub(crate) async fn run_gate(&self, gate: Option<Gate>) -> Result<(), String> {
        let Some(gate) = gate else { return Ok(()) };
        let program =
            Program::user_defined(Gate::PATH, [""; 0]).environment(&[("HOME", "/root"), ("NODE_NAME", self.node)]);
        let ran = program.run(gate.timeout.0).await.map_err(|error| format!("the gate fails: {error}"))?;
        if ran.status.success() {
            return Ok(());
        }
        let output = format!("{}\n{}", String::from_utf8_lossy(&ran.output), ran.stderr);
        Err(format!("the gate fails with {}{}", ran.status, quote_output(&self.context(), &output, "")))
    }

    async fn running_containers(&self) -> BTreeSet<String> {
        let Some(socket) = &self.plan.cri_socket else { return BTreeSet::new() };
        containers::all_running(socket).await.unwrap_or_default()
    }
}

/// A pod reads Ready until its kubelet has looked again, as just after a reboot. So the runtime has to agree.
fn is_ready(pod: &DaemonSetPod, running: &BTreeSet<String>) -> bool {
    pod.is_ready && pod.due_to_end.is_none() && pod.containers.iter().all(|id| running.contains(id))
}
