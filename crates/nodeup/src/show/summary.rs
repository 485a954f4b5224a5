//! What a change costs a running node, at the head of its dry run.

use nodeup_agent::run::Against;
use nodeup_plan::{Action, ChangeKind, Difference, Effect, KUBELET_UNIT, KubeadmStep};

use super::printable;

const MOST_LISTED: usize = 6;

/// Each row has a title and a line. There are none for a new machine, or if nothing changes.
pub(super) fn rows(difference: &Difference, against: &Against) -> Vec<(&'static str, String)> {
    let Difference { changes, units, pods, effects, needs_drain, needs_reboot, removed_labels, .. } = difference;
    if difference.is_empty() || matches!(against, Against::EmptyMachine) {
        return Vec::new();
    }
    let acted_on = |action| units.iter().filter(move |unit| unit.action == action).map(|unit| unit.name.to_string());
    let mut restarts = Vec::from_iter(acted_on(Action::Restart).chain(pods.iter().map(|pod| pod.name.clone())));
    if effects.iter().any(restarts_control_plane) {
        restarts.insert(0, "the control plane's static pods".into());
    }
    let drain = match against {
        _ if effects.contains(&Effect::Drain) => "yes, by nodeup",
        _ if *needs_drain => "needed first, by you",
        // Only the node knows its pods.
        Against::Config(_) if restarts.iter().any(|name| name == KUBELET_UNIT) => "no, if the running pods still fit",
        _ => "no",
    };
    let reboots = effects.iter().any(|effect| matches!(effect, Effect::Reboot { .. } | Effect::RebootInTurn { .. }));
    let reboot = if reboots {
        "yes, by nodeup"
    } else if *needs_reboot {
        "needed afterwards, by you"
    } else {
        "no"
    };
    let deleted =
        changes.iter().filter(|change| change.kind() == ChangeKind::Delete).map(|change| change.path.to_string());
    let labels = removed_labels.iter().map(|key| format!("the label {key}"));
    let removals = effects.iter().filter_map(removed_by).chain(acted_on(Action::Stop)).chain(labels).chain(deleted);
    vec![
        ("Restarts", listed(restarts)),
        ("Drain", drain.into()),
        ("Reboot", reboot.into()),
        ("Removes", listed(removals.collect())),
    ]
}

fn restarts_control_plane(effect: &Effect) -> bool {
    use KubeadmStep::{RestartPods, UpgradeCluster, UpgradeNode};
    matches!(effect, Effect::Kubeadm(RestartPods | UpgradeCluster { .. } | UpgradeNode { .. }))
}

fn removed_by(effect: &Effect) -> Option<String> {
    Some(match effect {
        Effect::StopPods | Effect::RemovePods { .. } => "every pod".into(),
        Effect::DeleteNode => "the Node".into(),
        Effect::LeaveEtcd => "the etcd member".into(),
        Effect::Unmount { path } => format!("the mount at {path}"),
        Effect::RemoveCheckpoint { path } => path.to_string(),
        _ => return None,
    })
}

fn listed(mut names: Vec<String>) -> String {
    if names.len() > MOST_LISTED {
        let more = names.split_off(MOST_LISTED - 1).len();
        names.push(format!("and {more} more"));
    }
    if names.is_empty() { "nothing".into() } else { printable(&names.join(", ")) }
}
