//! Later boots of an instance, and runs that are killed.

use nodeup_testbed::clouds::Fault;
use nodeup_testbed::wait_for;

use super::aws::{Aws, CLUSTER_NAME, edits, node_config, script};
use super::instance::{Instance, RUN_UNIT};
use crate::world::TIMEOUT;

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_an_instance_reboots_without_its_metadata_and_bad_user_data_is_rolled_back() {
    let instance = Instance::build(Aws::start(CLUSTER_NAME), Vec::new());
    let Instance { node, aws } = &instance;
    let good = [aws.native(""), aws.karpenter()];
    instance.boot(&good);
    instance.assert_joined();
    assert_eq!(instance.sh("systemctl is-enabled containerd kubelet || true"), "disabled\n".repeat(2));
    let generation = instance.status()["generation"]["number"].clone();
    assert!(generation.is_number());

    // The kubelet gets no token either, until the metadata service is back.
    aws.cloud.inject("", Fault::HangUp, usize::MAX);
    node.reboot_without_waiting().unwrap();
    wait_for("the kubelet", TIMEOUT, || node.sh("systemctl is-active containerd; systemctl is-active kubelet"))
        .unwrap();
    assert!(instance.log().contains("keeping the stored generation"), "{}", instance.log());
    aws.cloud.recover();
    node.wait_started().unwrap();
    instance.assert_joined();
    aws.cluster.run_pod(node, "first", "images.test/busybox:1").unwrap();
    assert_eq!(instance.status()["generation"]["number"], generation);

    let bad = [node_config("{kubelet: {flags: [--no-such-flag]}}"), aws.native(""), aws.karpenter()];
    let runs_a_pod_without_it = |name: &str| {
        instance.sh("! grep -r no-such-flag /etc/eks/kubelet");
        aws.cluster.run_pod(node, name, "images.test/busybox:1").unwrap();
    };
    instance.boot(&bad);
    instance.assert_exited(RUN_UNIT, 1);
    assert!(instance.log().contains("back on generation"), "{}", instance.log());
    runs_a_pod_without_it("second");

    // The same user data is not tried again, and the next one is.
    node.reboot().unwrap();
    assert!(!node.sh("journalctl --boot --unit=kubelet").unwrap().contains("no-such-flag"), "{}", instance.log());
    runs_a_pod_without_it("third");
    instance.boot(&[node_config("{kubelet: {flags: [--node-labels=mended=yes]}}"), aws.native(""), aws.karpenter()]);
    instance.assert_joined();
    assert_eq!(aws.node_fields("{.metadata.labels.mended}"), "yes");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_second_phase_that_is_killed_is_finished_with_its_edits_and_its_restarts() {
    let instance = Instance::build(Aws::start(CLUSTER_NAME), Vec::new());
    let Instance { node, aws } = &instance;
    let kill_once = script(&format!(
        r#"install -D -m 644 /dev/stdin /run/systemd/system/containerd.service.d/kill.conf <<'END'
[Service]
ExecStartPre=-sh -c 'mkdir /run/killed && systemctl kill --signal=KILL {RUN_UNIT}'
END
systemctl daemon-reload"#
    ));
    instance.boot(&[edits(), kill_once, aws.native(""), aws.karpenter()]);
    assert!(instance.log().contains("status=9/KILL"), "{}", instance.log());
    instance.sh(&format!("systemctl restart {RUN_UNIT}"));
    instance.assert_joined();
    instance.assert_runs_on_the_edits();

    aws.cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    let tasks = || instance.sh("ctr -n k8s.io tasks list | sort");
    let (pods, command) = (tasks(), instance.run_command());
    // A drop-in changes the spec, so each run writes the files too. It is killed at a later rename each time.
    for nth in 1.. {
        let (_, drop_in) = node_config(&format!("{{kubelet: {{flags: [--kube-api-burst={}]}}}}", 100 + nth));
        node.write("/etc/eks/nodeadm.d/burst.yaml", drop_in, 0o644).unwrap();
        let strace = format!("strace -qq -o /dev/null -e inject=/^rename:signal=KILL:when={nth}");
        let status = instance.sh(&format!("{strace} {command} >&2 || echo $?"));
        let log = instance.sh(&format!("{command} 2>&1"));
        let arguments = instance.sh("tr '\\0' ' ' </proc/$(systemctl show -P MainPID kubelet)/cmdline");
        assert!(arguments.contains(&format!("--kube-api-burst={}", 100 + nth)), "rename {nth}: {arguments}\n{log}");
        let left = instance.sh("find /etc /run/eks /var/lib/nodeup -name '.nodeup-*'");
        assert_eq!((left.as_str(), &tasks()), ("", &pods), "rename {nth}:\n{log}");
        if status != "137\n" {
            assert!(status.is_empty() && nth > 3, "rename {nth}: {status}");
            break;
        }
    }
}
