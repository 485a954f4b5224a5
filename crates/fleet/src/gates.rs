//! What a node has to show after a change and through its soak: it is Ready, its DaemonSets' pods are Ready again, and
//! the user's gate passes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nodeup_cluster::{Api, DaemonSetPod, DaemonSetRevision, Node, Pool};
use nodeup_engine::state::{Gates, Soak};
use nodeup_engine::{Error, quote_output};
use nodeup_fetch::retry;
use nodeup_host::program::Program;
use nodeup_host::{containers, facts};
use nodeup_plan::{Gate, KUBELET_UNIT};
use nodeup_types::GoDuration;

use crate::{Activity, Member};

/// As for a pod's probes. In a soak, fewer failures in a row may be chance.
const FAILURE_THRESHOLD: usize = 3;
const POLL: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(15);

enum Verdict {
    Healthy,
    /// So it is, except that a DaemonSet's pod is ending. Only its replacement will tell.
    Replacing(String),
    NotReady(String),
    GateFails(String),
    /// The API server does not answer, which says nothing against the node.
    Outage(String),
}

impl Member<'_> {
    /// Notes what is Ready now, before the turn changes anything.
    pub async fn begin_gates(&self) -> Result<(), Error> {
        let own = self.own_api()?;
        let look = async || tokio::try_join!(own.node(self.node), own.daemon_set_pods(self.node));
        let (node, pods) = retry(self.time_limit(), look).await?;
        let (running, mut state) = (self.running_containers().await, self.engine.state()?);
        let ready = pods.into_iter().filter(|pod| is_ready(pod, &running)).map(|pod| pod.revision);
        let gate = state.plan.as_ref().and_then(|plan| plan.rollout.as_ref()?.gate).filter(|_| state.gates().is_none());
        state.begin_gates(node.why_not_ready.is_none(), ready.collect(), self.run_gate(gate).await.is_err());
        self.engine.save(&state)
    }

    /// The turn brings this member's config. The node soaks `change`, unless enough canaries have passed it.
    pub async fn expect_change(&self, pool: &Pool, change: Option<&str>) -> Result<(), Error> {
        let (mut state, mut soak) = (self.engine.state()?, None);
        if let Some((change, canary)) = change.zip(self.rollout.canary)
            && state.gates().is_some_and(|gates| gates.was_ready)
            && retry(self.time_limit(), async || pool.marks().await).await?.passed_by(change).len() < canary.nodes
        {
            soak = Some(Soak { change: change.into(), config: self.rollout.config.clone(), left: canary.soak.0 });
        }
        state.expect_change(self.plan, soak);
        self.engine.save(&state)
    }

    /// Waits until the node is healthy. [`Error::Unhealthy`] says that it has not become so.
    pub async fn wait_until_healthy(&self, gates: &Gates) -> Result<(), Error> {
        let (own, start, mut next_log) = (self.own_api()?, Instant::now(), LOG_EVERY);
        let timeout = self.time_to_recover();
        loop {
            let (verdict, is_late) = (self.check(&own, gates).await, start.elapsed() >= timeout.0);
            let (lacking, pause) = match verdict {
                Verdict::Healthy => return Ok(()),
                Verdict::Outage(cause) | Verdict::Replacing(cause) if is_late => return Err(Error::Failed(cause)),
                Verdict::NotReady(cause) | Verdict::GateFails(cause) if is_late => {
                    return Err(Error::Unhealthy(format!("after {timeout}, {cause}")));
                }
                Verdict::GateFails(cause) => (cause, self.period()),
                Verdict::NotReady(cause) | Verdict::Outage(cause) | Verdict::Replacing(cause) => {
                    (cause, POLL.max(start.elapsed() / 20))
                }
            };
            if start.elapsed() >= next_log {
                tracing::info!("waiting, since {}", lacking.lines().next().unwrap_or_default());
                next_log += LOG_EVERY;
            }
            tokio::time::sleep(pause.min(timeout.0.saturating_sub(start.elapsed()))).await;
        }
    }

    /// Waits for that, and then records that the node has passed. A canary begins its soak.
    pub async fn pass_gates(&self, gates: &Gates) -> Result<(), Error> {
        self.wait_until_healthy(gates).await?;
        let mut state = self.engine.state()?;
        state.pass_gates();
        if let Some(soak) = state.soak() {
            let (own, pool) = (self.own_api()?, self.pool().await?);
            let begin = async || {
                Ok::<_, Error>(pool.begin_soak(&self.claimant(&own.node(self.node).await?)?, &soak.change).await?)
            };
            retry(self.time_limit(), begin).await?;
        }
        self.engine.save(&state)
    }

    /// Soaks for one round. It ends with [`Error::Soaking`] if there is time left, and with [`Error::Unhealthy`] if the
    /// node has failed.
    pub async fn soak(&self, gates: &Gates) -> Result<(), Error> {
        self.announce(Activity::Soaking).await;
        let (own, start, mut failures) = (self.own_api()?, Instant::now(), 0);
        // After an outage, or a time in which nothing has looked, the Node and its pods may be slow to read Ready again.
        let (mut state, mut recovers_since) = (self.engine.state()?, Some(start));
        while let Some(soak) = state.soak().cloned() {
            let since = Instant::now();
            if since - start < POLL {
                tracing::info!(
                    "this canary soaks for another {}",
                    GoDuration(Duration::from_secs(soak.left.as_secs()))
                );
            }
            tokio::select! {
                () = tokio::time::sleep(if failures == 0 { self.period().min(soak.left) } else { self.period() }) => {}
                () = self.until_another_command_waits() => return Err(Error::Soaking),
            }
            let is_round_over = start.elapsed() >= self.round();
            match self.check(&own, gates).await {
                Verdict::Healthy => {
                    (failures, recovers_since) = (0, None);
                    state.record_soaked(since.elapsed());
                }
                Verdict::Replacing(cause) if is_round_over => {
                    tracing::info!("the soak waits: {cause}");
                    return Err(Error::Soaking);
                }
                Verdict::Outage(cause) if is_round_over => {
                    return Err(Error::Failed(format!("the soak waits: {cause}")));
                }
                Verdict::Outage(_) | Verdict::Replacing(_) => {
                    (failures, recovers_since) = (0, Some(Instant::now()));
                    continue;
                }
                Verdict::NotReady(cause) | Verdict::GateFails(cause) => {
                    failures += 1;
                    let may_recover = recovers_since.is_some_and(|at| at.elapsed() < self.time_to_recover().0);
                    if failures >= FAILURE_THRESHOLD && !may_recover {
                        return Err(Error::Unhealthy(format!("during the soak, {cause}")));
                    }
                    continue;
                }
            }
            if since.elapsed() >= soak.left {
                let pool = self.pool().await?;
                retry(self.time_limit(), async || pool.record_pass(self.node, &soak.change).await).await?;
                state.end_gates();
            }
            self.engine.save(&state)?;
            if is_round_over && state.soak().is_some() {
                return Err(Error::Soaking);
            }
        }
        Ok(())
    }

    fn time_to_recover(&self) -> GoDuration {
        self.rollout.gate.map_or(self.plan.timeout, |gate| gate.timeout)
    }

    fn period(&self) -> Duration {
        self.rollout.gate.map_or(Gate::USUAL_PERIOD, |gate| gate.every).0
    }

    async fn check(&self, own: &Api, gates: &Gates) -> Verdict {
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
        for revision in gates.daemon_sets.iter().filter(|it| !pods.iter().any(|pod| pod.supersedes(it))) {
            let own_pods = pods.iter().filter(|pod| pod.revision == *revision);
            let pod = own_pods.min_by_key(|pod| (pod.is_terminating, !is_ready(pod, &running)));
            if !pod.is_some_and(|pod| is_ready(pod, &running)) {
                match self.judge_daemon_set(revision, pod, &node).await {
                    Verdict::Healthy => {}
                    failed @ Verdict::NotReady(_) => return failed,
                    undecided => verdict = undecided,
                }
            }
        }
        let gate = self.plan.rollout.as_ref().and_then(|rollout| rollout.gate);
        self.run_gate(gate).await.map_or_else(Verdict::GateFails, |()| verdict)
    }

    /// For one that had a Ready pod here, and now has this pod or none. A replacement that the scheduler cannot place
    /// is not among the node's pods, so only the DaemonSet can tell whether one is missing.
    async fn judge_daemon_set(&self, revision: &DaemonSetRevision, pod: Option<&DaemonSetPod>, node: &Node) -> Verdict {
        if let Some(pod) = pod.filter(|pod| !pod.is_terminating) {
            return Verdict::NotReady(format!("the DaemonSet's pod {} is not Ready", pod.name));
        }
        let is_wanted = async { Ok::<_, Error>(self.pool().await?.api().wants_pod_on(revision, node).await?) };
        match (is_wanted.await, pod) {
            (Ok(false), _) => Verdict::Healthy,
            (_, Some(pod)) => Verdict::Replacing(format!("the DaemonSet's pod {} is terminating", pod.name)),
            (Ok(true), None) => Verdict::NotReady(format!("the DaemonSet {revision} has no pod on this node")),
            (Err(error), None) => Verdict::Outage(format!(
                "the DaemonSet {revision} has no pod on this node, and it cannot be read: {error}; \
                 check that the cluster has this release's rollout-rbac.yaml"
            )),
        }
    }

    async fn run_gate(&self, gate: Option<Gate>) -> Result<(), String> {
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
    pod.is_ready && !pod.is_terminating && pod.containers.iter().all(|id| running.contains(id))
}
