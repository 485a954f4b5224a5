//! The changes that `decide` refuses because of the pods that run.

use nodeup_engine::limits::{Free, Limits, Threshold};
use nodeup_engine::observed::{Demand, Pods};
use nodeup_engine::{Impact, Intent, Purpose, Refusal};

use crate::plans::plan;
use crate::simulation::{Node, machine};

const MI: f64 = 1024.0 * 1024.0;
const DRAINING_POOL: &str = "rollout: {pool: web, kubeconfig: {file: /etc/pool.conf}, drain: {}}";

#[derive(Clone, Copy, Debug)]
enum Verdict {
    Allowed,
    /// The pods that a drain has left are removed first.
    RemovesPods,
    /// Exit 2.
    Refused(&'static str),
    /// Exit 1.
    Retried(&'static str),
}

#[track_caller]
fn check(pods: &Pods, purpose: Purpose, expected: Verdict) {
    let add = |observed: &mut _| machine(observed).pods = pods.clone();
    let decided = Node::with(&plan("")).decide_with(&plan(""), Intent::to(purpose), add);
    let agrees = match (&decided, expected) {
        (Ok(changeset), Verdict::Allowed) => changeset.pod_removal.is_none(),
        (Ok(changeset), Verdict::RemovesPods) => changeset.pod_removal.is_some(),
        (Err(Refusal::Config(invalid)), Verdict::Refused(part)) => invalid.to_string().contains(part),
        (Err(Refusal::Machine(cause)), Verdict::Retried(part)) => cause.contains(part),
        _ => false,
    };
    assert!(agrees, "expected {expected:?} for {purpose:?} with {pods:#?}, and got {:?}", decided.err());
}

fn fatal(evictable: Option<&[&str]>, has_containers: bool) -> Pods {
    let evictable = evictable.map(|pods| pods.iter().map(ToString::to_string).collect());
    Pods { fatal_changes: vec!["the cgroup driver changes".into()], evictable, has_containers, ..Pods::default() }
}

fn limits(max_pods: usize, reserved_mebibytes: f64, threshold: &str) -> Option<Limits> {
    let thresholds = [("memory.available", Threshold(threshold.into()))].into();
    Some(Limits {
        max_pods,
        reservations: [("memory", reserved_mebibytes * MI)].into(),
        thresholds,
        ..Limits::default()
    })
}

/// Ten pods request 500Mi of the machine's 1000Mi, and 300Mi are free.
fn limited_to(max_pods: usize, reserved_mebibytes: f64, threshold: &str) -> Pods {
    Pods {
        old_limits: limits(110, 0.0, "100Mi"),
        new_limits: limits(max_pods, reserved_mebibytes, threshold),
        free: [("memory.available", Free { amount: 300.0 * MI, percent: 30.0 })].into(),
        total_memory: Some(1000.0 * MI),
        count: 10,
        demands: vec![Demand { resource: "memory", capacity: 1000.0 * MI, requested: 500.0 * MI }],
        ..Pods::default()
    }
}

fn drained(pods: Pods) -> Pods {
    Pods { count: 0, demands: Vec::new(), ..pods }
}

#[test]
fn a_change_that_no_pod_survives_needs_a_drained_node() {
    let cases = [
        (fatal(Some(&["web/a", "web/b"]), true), Purpose::Apply, Verdict::Refused("the node runs web/a and 1 more")),
        (fatal(Some(&[]), true), Purpose::Apply, Verdict::RemovesPods),
        (fatal(None, false), Purpose::Apply, Verdict::RemovesPods),
        (fatal(None, true), Purpose::Apply, Verdict::Retried("neither the API server nor containerd")),
        (fatal(None, true), Purpose::Rollback, Verdict::RemovesPods),
        (fatal(Some(&["web/a"]), true), Purpose::Rollback, Verdict::Refused("kubectl drain")),
    ];
    cases.iter().for_each(|(pods, purpose, expected)| check(pods, *purpose, *expected));
}

#[test]
fn a_control_planes_pods_are_removed_only_while_the_other_members_of_etcd_are_healthy() {
    let with_fault = |pods| Pods { etcd_fault: Some("the member b is not healthy".into()), ..pods };
    let cases = [
        (fatal(Some(&[]), true), Purpose::Apply, Verdict::Retried("stops this node's etcd, and the member b")),
        (fatal(Some(&[]), true), Purpose::Rollback, Verdict::RemovesPods),
        (Pods { fatal_at_restart: vec!["an edit".into()], ..Pods::default() }, Purpose::Apply, Verdict::Allowed),
    ];
    cases.into_iter().for_each(|(pods, purpose, expected)| check(&with_fault(pods), purpose, expected));
}

#[test]
fn less_room_is_refused_once_the_pods_no_longer_fit() {
    let unknown =
        Pods { error: Some("no answer".into()), has_containers: true, ..drained(limited_to(9, 0.0, "100Mi")) };
    let cases = [
        (limited_to(10, 400.0, "100Mi"), Purpose::Apply, Verdict::Allowed),
        (limited_to(9, 0.0, "100Mi"), Purpose::Apply, Verdict::Refused("runs 10 pods, and would have room for 9")),
        (limited_to(110, 401.0, "100Mi"), Purpose::Apply, Verdict::Refused("request more memory")),
        (limited_to(110, 301.0, "20%"), Purpose::Apply, Verdict::Refused("request more memory")),
        (unknown.clone(), Purpose::Apply, Verdict::Retried("cannot tell whether those that run still fit: no answer")),
        (unknown, Purpose::Rollback, Verdict::Allowed),
    ];
    cases.iter().for_each(|(pods, purpose, expected)| check(pods, *purpose, *expected));
}

#[test]
fn limits_under_which_no_pod_can_run_are_refused_on_a_drained_node_too() {
    let soft = |threshold: &str| {
        let mut pods = limited_to(110, 0.0, "100Mi");
        pods.new_limits.as_mut().unwrap().soft_thresholds.insert("memory.available", Threshold(threshold.into()));
        pods
    };
    let on_new_node = |pods| Pods { old_limits: None, ..pods };
    let cases = [
        (limited_to(110, 0.0, "300Mi"), Verdict::Allowed),
        (limited_to(110, 0.0, "301Mi"), Verdict::Refused("memory.available is already below 301Mi")),
        (limited_to(110, 0.0, "30%"), Verdict::Allowed),
        (limited_to(110, 0.0, "30.5%"), Verdict::Refused("memory.available is already below 30.5%")),
        (limited_to(110, 0.0, "100%"), Verdict::Allowed),
        (limited_to(110, 836.0, "100Mi"), Verdict::Allowed),
        (limited_to(110, 899.0, "100Mi"), Verdict::Refused("leave pods 1Mi of this machine's 1000Mi")),
        (on_new_node(limited_to(110, 899.0, "100Mi")), Verdict::Refused("leave pods 1Mi")),
        (on_new_node(limited_to(110, 2000.0, "100Mi")), Verdict::Refused("leave pods 0Mi")),
        (on_new_node(limited_to(110, 0.0, "301Mi")), Verdict::Refused("already below 301Mi")),
        (soft("300Mi"), Verdict::Allowed),
        (soft("100Gi"), Verdict::Refused("lower that threshold of `evictionSoft`")),
        // A node that is in that state already may still take other changes.
        (Pods { old_limits: limits(110, 899.0, "100Mi"), ..limited_to(50, 899.0, "100Mi") }, Verdict::Allowed),
        (Pods { old_limits: limits(110, 0.0, "400Mi"), ..limited_to(110, 0.0, "350Mi") }, Verdict::Allowed),
    ];
    cases.into_iter().for_each(|(pods, expected)| check(&drained(pods), Purpose::Apply, expected));
}

#[test]
fn someone_elses_edit_needs_a_drain_only_if_containerd_is_to_restart() {
    let node = Node::with(&plan(""));
    let decide = |layer, evictable| {
        let pods = fatal(Some(evictable), true);
        let pods = Pods { fatal_at_restart: pods.fatal_changes.clone(), fatal_changes: Vec::new(), ..pods };
        let decided = node.decide_with(&plan(layer), Intent::to(Purpose::Apply), |it| machine(it).pods = pods);
        decided.map(|changeset| changeset.pod_removal.is_some()).map_err(|refusal| refusal.to_string())
    };
    assert_eq!(decide("kubelet: {version: 1.34.4}", &["web/a"]), Ok(false));
    assert!(decide("containerd: {version: 2.1.5}", &["web/a"]).unwrap_err().contains("an edit on the node"));
    assert_eq!(decide("containerd: {version: 2.1.5}", &[]), Ok(true));
}

#[test]
fn a_pool_that_drains_gets_a_turn_in_place_of_a_refusal() {
    let unselected = Pods { unselected: Some("web/a".into()), ..Pods::default() };
    check(&unselected, Purpose::Apply, Verdict::Refused("the pod web/a selects its node by a label that changes"));

    let (pool, intent) = (plan(DRAINING_POOL), Intent::to(Purpose::Apply).up_to(Impact::Repair));
    for pods in [unselected, fatal(Some(&["web/a"]), true)] {
        let changeset = Node::with(&pool).decide_with(&pool, intent, |observed| machine(observed).pods = pods).unwrap();
        assert!(changeset.turn.is_some_and(|turn| turn.drains));
    }
}
