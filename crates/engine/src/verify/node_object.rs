//! The kubelet sets labels and taints only when it registers. After that, labels are patched here.
//! A node may not change its own taints, so for those the command is printed.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_cluster::{Api, Node};
use nodeup_fetch::{Retryable, retry};
use nodeup_plan::{Join, Taint};

use crate::{Context, Error, LabelChange, decide, observe};

pub(super) async fn reconcile(
    context: &mut Context<'_>,
    join: &Join,
    api: &Api,
    node: Option<Node>,
) -> Result<(), Error> {
    let name = &join.node_name;
    // With nothing new to tell it, an API server that is away is no failure of this node's.
    let labels_differ = context.state.cluster.labels != join.labels;
    let time_limit = if labels_differ { context.plan.timeout.0 } else { Duration::ZERO };
    let node = match node {
        Some(node) => node,
        None => match retry(time_limit, async || api.node(name).await).await {
            Err(error) if error.is_retryable() && !labels_differ => {
                context.report.warn(format!("the Node's labels were not checked: {error}"));
                return Ok(());
            }
            Err(error) if error.is_not_found() => {
                let remedy = "`systemctl restart kubelet` registers it again";
                return Err(Error::Failed(format!("the Node {name} has been deleted from the cluster; {remedy}")));
            }
            node => node?,
        },
    };

    let known = &context.state.cluster.labels;
    let mut patch = label_patch(known, &join.labels, &node.labels);
    // EKS changes the labels of a managed group's Nodes in place, and leaves their user data as it was.
    patch.retain(|key, value| join.iam_kubeconfig().is_none() || known.get(key) != value.as_ref());
    if !patch.is_empty() {
        // The API server may not have answered when the run was decided, and a pod may have come since.
        if labels_differ
            && !context.state.undoes_a_failure(context.intent.purpose)
            && let Some(pod) = retry(time_limit, async || observe::unselected_pod(context, api, join).await).await?
        {
            return Err(decide::unselected_pod(context.plan, &pod).into());
        }
        retry(context.plan.timeout.0, async || api.patch_labels(name, &patch).await).await?;
        patch.into_iter().for_each(|(key, value)| context.report.labelled(LabelChange { key, value }));
    }
    context.state.record_labels(join);

    match taint_arguments(&context.state.cluster.taints, &join.taints, &node.taints).join(" ") {
        arguments if arguments.is_empty() => context.state.record_taints(join),
        arguments => context.report.warn(format!(
            "a node may not change its own taints; run: kubectl taint node {name} --overwrite {arguments}"
        )),
    }
    Ok(())
}

type Labels = BTreeMap<String, String>;

fn label_patch(owned: &Labels, wanted: &Labels, actual: &Labels) -> BTreeMap<String, Option<String>> {
    let set = wanted.iter().filter(|(key, value)| actual.get(*key) != Some(value));
    let removed = owned.keys().filter(|key| !wanted.contains_key(*key) && actual.contains_key(*key));
    set.map(|(key, value)| (key.clone(), Some(value.clone()))).chain(removed.map(|key| (key.clone(), None))).collect()
}

/// Only changes of the config count: a controller may rightly remove a taint that the node registered with.
fn taint_arguments(previous: &[Taint], wanted: &[Taint], actual: &[Taint]) -> Vec<String> {
    let added =
        wanted.iter().filter(|taint| !previous.contains(taint) && !actual.contains(taint)).map(Taint::to_string);
    let is_replaced = |old: &Taint| wanted.iter().any(|new| (&new.key, &new.effect) == (&old.key, &old.effect));
    let removed = previous.iter().filter(|taint| !is_replaced(taint) && actual.contains(taint));
    added.chain(removed.map(|taint| format!("{}:{}-", taint.key, taint.effect))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    fn taints(texts: &[&str]) -> Vec<Taint> {
        texts.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn only_our_own_labels_are_removed() {
        let actual = labels(&[("ours", "1"), ("theirs", "1"), ("kept", "1")]);
        let patch = label_patch(&labels(&[("ours", "1"), ("kept", "1")]), &labels(&[("kept", "2")]), &actual);
        assert_eq!(patch, BTreeMap::from([("kept".into(), Some("2".into())), ("ours".into(), None)]));
    }

    #[test]
    fn a_taint_that_a_controller_removed_is_not_asked_for_again() {
        let previous = taints(&["startup:NoSchedule", "old=1:NoExecute"]);
        let wanted = taints(&["startup:NoSchedule", "new=2:NoSchedule"]);
        assert_eq!(
            taint_arguments(&previous, &wanted, &taints(&["old=1:NoExecute"])),
            ["new=2:NoSchedule", "old:NoExecute-"]
        );
    }
}
