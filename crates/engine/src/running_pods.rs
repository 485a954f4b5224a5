//! A change that running pods cannot survive is made only on a node that is drained.

use nodeup_host::systemd::Systemd;
use nodeup_host::{containers, cri, facts, teardown};
use nodeup_plan::{Action, ContainerdConfig, Effect, Plan, PodSettings, Tree};
use nodeup_types::{Invalid, NodePath, UnitName};

use crate::context::{Context, Purpose};
use crate::membership::{Joined, Reach};
use crate::outlook::Outlook;
use crate::state::State;
use crate::{Error, jobs};

const KUBELET: &str = "kubelet.service";

/// The remedy for a change that is refused for the sake of the pods.
pub(crate) fn drain_first(plan: &Plan) -> String {
    let node = plan.node_name().unwrap_or("NODE");
    format!("run `kubectl drain {node} --ignore-daemonsets` first, or set `rollout.drain` for a pool")
}

/// The pods that a drain leaves have to go before such a change. The kubelet starts them again after it.
pub(crate) struct Removal {
    because: Vec<String>,
    socket: NodePath,
    /// Where their volumes are mounted, if the kubelet will no longer look there.
    volumes: Option<NodePath>,
}

impl Removal {
    pub(crate) fn assess(context: &Context<'_>, state: &State) -> Option<Self> {
        let (root, plan) = (context.root, context.plan);
        let verified = state.generation.as_ref().filter(|_| state.history.is_verified);
        let is_unchanged = verified.is_some() && state.has(plan);
        // A machine whose kubelet has never run has no pods, whatever its containerd does.
        let is_node = facts::is_running(root, KUBELET) || state.generation.as_ref().is_some_and(|it| it.join.is_some());
        if is_unchanged || !is_node || !facts::is_live(root) {
            return None;
        }
        // Files that someone has edited say nothing of daemons that were started before.
        // The generation that was found on the disk has only some of its files in its plan.
        let (old, new) = match verified.filter(|_| state.history.number > 0) {
            Some(verified) => (verified.pod_settings(), plan.pod_settings()),
            None => {
                let (disk, planned) = (Outlook::of_disk(root), Outlook::after(context, state));
                (PodSettings::read(&disk, &plan.unit_directory), plan.pod_settings_in(&planned))
            }
        };
        let socket = state.generation.as_ref().and_then(|it| it.cri_socket.clone()).or(plan.cri_socket.clone())?;
        let left = old.kubelet_directory().filter(|old| new.kubelet_directory().as_ref() != Some(old));
        let because = [old.changes(&new), lost_programs(context, state)].concat();
        let removal = Self { because, socket, volumes: left.map(|left| left.join("pods")) };
        (!removal.because.is_empty()).then_some(removal)
    }

    pub(crate) fn effect(&self) -> Effect {
        Effect::RemovePods { because: self.because.clone() }
    }

    pub(crate) async fn refuse_under_pods(
        &self,
        context: &Context<'_>,
        state: &State,
        reach: Reach,
    ) -> Result<(), Error> {
        let is_requested = state.history.rejected.as_ref().is_some_and(|rejected| rejected.cause.is_none());
        let pods = match self.evictable_pods(context, reach).await {
            Some(pods) => pods,
            // A node that goes back by itself was drained for the change.
            None if context.purpose == Purpose::Return && !is_requested => return Ok(()),
            None if !facts::has_containers(context.root) => return Ok(()),
            None => {
                return Err(Error::Failed(format!(
                    "{}, which no running pod survives, and neither the API server nor containerd says which run; \
                     start containerd, or reboot",
                    self.because.join(" and ")
                )));
            }
        };
        let Some(pod) = pods.first() else { return Ok(()) };
        let others = if pods.len() > 1 { format!(" and {} more", pods.len() - 1) } else { String::new() };
        let cause =
            format!("{}, which no running pod survives, and the node runs {pod}{others}", self.because.join(" and "));
        Err(Invalid::new(cause, drain_first(context.plan)).into())
    }

    /// Only the API server knows of a pod that is between two starts, as after a boot.
    async fn evictable_pods(&self, context: &Context<'_>, reach: Reach) -> Option<Vec<String>> {
        let join = context.plan.join.as_ref().filter(|_| reach == Reach::Everything);
        let api = join.and_then(|join| Joined::read(context.root, join)?.api(context).ok());
        if let Some((api, join)) = api.zip(join)
            && let Ok(pods) = api.evictable_pods(&join.node_name).await
        {
            return Some(pods.iter().map(ToString::to_string).collect());
        }
        containers::evictable_pods(&self.socket).await.ok()
    }

    /// Comes before the first write, while the runtime still knows the pods. The kubelet stays stopped.
    pub(crate) async fn perform(&self, context: &Context<'_>, systemd: &Systemd) -> Result<(), Error> {
        jobs::run_alone(systemd, Action::Stop, &UnitName::fixed(KUBELET), context.plan.timeout).await?;
        let removing = async {
            if cri::probe(&self.socket).await == cri::Answer::Serving {
                containers::remove_pods(&self.socket).await?;
            }
            if let Some(volumes) = &self.volumes {
                teardown::unmount(context.root, volumes).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = context.report.step("remove pods", removing).await {
            jobs::run_alone(systemd, Action::Start, &UnitName::fixed(KUBELET), context.plan.timeout).await?;
            return Err(error);
        }
        context.report.did(self.effect());
        Ok(())
    }
}

/// A pod whose runtime's program has gone can be neither restarted nor stopped. The way back is not held up by that,
/// since it removes what a failed change has only just brought.
fn lost_programs(context: &Context<'_>, state: &State) -> Vec<String> {
    let (disk, planned) = (Outlook::of_disk(context.root), Outlook::after(context, state));
    let config = ContainerdConfig::of_service(&disk, &context.plan.unit_directory).unwrap_or_default();
    let runtimes =
        config.each(&["containerd", "runtimes"]).filter_map(|it| it.as_table_like()).flat_map(|it| it.iter());
    let programs =
        runtimes.filter_map(|(_, runtime)| runtime.get("options")?.get("BinaryName")?.as_str()?.parse().ok());
    // What an archive holds is not known before it is fetched.
    let stays = |program: &NodePath| planned.has(program) || context.plan.file_or_tree_at(program).is_some();
    let is_lost = |program: &NodePath| context.purpose == Purpose::Apply && disk.has(program) && !stays(program);
    programs.filter(is_lost).map(|program| format!("the runtime's program {program} is removed")).collect()
}
