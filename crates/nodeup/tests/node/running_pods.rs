//! A change that running pods cannot survive waits for a drain.

use anyhow::ensure;
use nodeup_testbed::{sha256, wait_for};

use crate::pool::create;
use crate::world::{CONTAINERD, KUBELET, TIMEOUT, World, disk, layers};

const MOVES: [(&str, &str); 3] = [
    ("containerd: {config: \"root = '/var/lib/elsewhere'\"}", "containerd's root changes from /var/lib/containerd"),
    ("kubelet: {rootDir: /var/lib/moved}", "rootDir changes from /var/lib/kubelet to /var/lib/moved"),
    ("kubelet: {config: {cgroupDriver: cgroupfs}}", "cgroup driver changes from systemd to cgroupfs"),
];
/// The node's own root cannot hold containerd's snapshots, and is as full as the host's disk.
const MOUNT: &str = "for it in /var/lib/elsewhere /var/lib/moved; do mkdir $it; mount -t tmpfs other $it; done";
const DAEMON_SET: &str = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {\
    selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, \
    spec: {nodeName: node1, containers: [{name: main, image: 'images.test/pause:1'}]}}}}";

const POD_WITH_REQUESTS: &str = "{apiVersion: v1, kind: Pod, metadata: {name: greedy}, spec: {nodeName: node1, \
    terminationGracePeriodSeconds: 0, automountServiceAccountToken: false, \
    containers: [{name: main, image: 'images.test/pause:1', resources: {requests: {cpu: 10m, ephemeral-storage: 1Mi}}}], \
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
    {nodeSelectorTerms: [{matchExpressions: [{key: spot, operator: DoesNotExist}]}]}}}}}";

/// A container that runs twice, or outlives its runtime's records, shows here.
fn wait_for_processes(world: &World, pods: usize) {
    wait_for(&format!("{pods} pods"), TIMEOUT, || {
        let processes = world.node.sh("cat /proc/[0-9]*/comm 2>/dev/null || true")?;
        let running = processes.lines().filter(|name| *name == "sleep").count();
        ensure!(running == 2 * pods && world.pod_processes().lines().count() == running, "{processes}");
        Ok(())
    })
    .unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn a_change_that_pods_cannot_survive_is_refused_until_the_node_is_drained() {
    let world = World::with_a_pod();
    world.node.sh(MOUNT).unwrap();
    create(&world.cluster, DAEMON_SET);
    wait_for_processes(&world, 2);
    let look = || (disk(&world.node), world.pod_processes());
    let before = look();
    for (layer, words) in MOVES {
        for flags in [&["--dry-run"][..], &[], &["--force"]] {
            world.run(layer, flags).assert_fails(2, &[words, "default/app", "kubectl drain node1"]);
        }
    }
    assert!(look() == before);
    create(&world.cluster, POD_WITH_REQUESTS);
    wait_for_processes(&world, 3);
    let before = (before.0, world.pod_processes());
    let unit = "/etc/systemd/system/containerd.service.d/a.conf";
    world.node.write("/run/moved.toml", "root = '/var/lib/elsewhere'", 0o644).unwrap();
    let memory: u64 = world.get("node/node1", "{.status.capacity.memory}").trim_end_matches("Ki").parse().unwrap();
    // The default eviction threshold takes 100Mi.
    let nearly_all = format!("kubelet: {{config: {{kubeReserved: {{memory: {}Ki}}}}}}", memory - 101 * 1024);
    for (layer, words) in [
        (nearly_all.as_str(), "leave pods 1Mi"),
        ("files: [{path: /etc/containerd/conf.d/a.toml, content: \"root = '/var/lib/elsewhere'\"}]", "root changes"),
        (&format!("files: [{{path: {unit}, content: \"[Service]\\nKillMode=mixed\"}}]"), "would kill every pod"),
        ("files: [{path: /etc/containerd/conf.d/a.toml, content: {file: /run/moved.toml}}]", "root changes"),
        ("kubelet: {config: {evictionHard: {nodefs.inodesFree: 500Gi}}}", "already below 500Gi"),
        ("kubelet: {config: {evictionHard: {pid.available: 1Gi}}}", "already below 1Gi"),
        (
            "kubelet: {config: {evictionSoft: {memory.available: 9Ti}, evictionSoftGracePeriod: {memory.available: 5s}}}",
            "already below 9Ti",
        ),
        ("kubelet: {config: {maxPods: 2}}", "runs 3 pods, and would have room for 2"),
        ("kubelet: {config: {systemReserved: {cpu: 1000}}}", "request more cpu"),
        ("kubelet: {config: {systemReserved: {ephemeral-storage: 100Ti}}}", "request more ephemeral-storage"),
        ("node: {labels: {spot: 'true'}}", "default/greedy selects its node by a label"),
        ("kubelet: {config: {evictionHard: {nodefs.available: 99.99%}}}", "already below 99.99%"),
    ] {
        for flags in [&["--dry-run"][..], &[]] {
            world.run(layer, flags).assert_fails(2, &[words]);
        }
    }
    world.cluster.stop_api_server();
    world.run("kubelet: {config: {systemReserved: {cpu: 1000}}}", &[]).assert_fails(1, &["cannot tell whether"]);
    world.cluster.start_api_server().unwrap();
    assert!(look() == before);

    // A restart would put in force what someone else has written.
    world.node.sh("mkdir -p /etc/containerd/conf.d; cp /run/moved.toml /etc/containerd/conf.d").unwrap();
    world.apply("");
    for flags in [&["--dry-run"][..], &[]] {
        world
            .run("containerd: {config: oom_score = 1}", flags)
            .assert_fails(2, &["root changes", "an edit on the node"]);
    }
    world.node.sh("rm /etc/containerd/conf.d/moved.toml").unwrap();

    world.cluster.kubectl(&["drain", "node1", "--ignore-daemonsets", "--force"]).unwrap();
    let all = layers(&MOVES.map(|(layer, _)| layer));
    assert_eq!(world.run(&all, &["--dry-run"]).report["effects"][0]["action"], "remove-pods");
    world.apply(&all);
    world.cluster.kubectl(&["uncordon", "node1"]).unwrap();
    world.starts_a_pod("after");
    wait_for_processes(&world, 2);
    world.node.sh("! grep /var/lib/kubelet/pods /proc/mounts").unwrap();
    world.assert_idempotent(&all, &[CONTAINERD, KUBELET]);

    // The rollback needs a drain too.
    assert_eq!(world.node.exec(&["nodeup", "rollback"]).unwrap().status.code(), Some(2));
    assert!(!world.apply(&all).warns("rolled back"));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_pool_that_drains_makes_a_change_that_pods_cannot_survive_and_rolls_a_bad_one_back() {
    let world = World::in_pool("drain: {}");
    world.apply("");
    world.node.sh(MOUNT).unwrap();
    create(&world.cluster, DAEMON_SET);
    world.starts_a_pod("app");
    world.apply(MOVES[0].0);
    world.starts_a_pod("between");
    wait_for_processes(&world, 2);

    // A label restarts nothing, but still needs a drain if a pod selects on it.
    create(&world.cluster, POD_WITH_REQUESTS);
    wait_for_processes(&world, 3);
    let ran = world.apply(&layers(&[MOVES[0].0, "node: {labels: {spot: 'true'}}"]));
    assert_eq!(world.get("node/node1", "{.metadata.labels.spot}"), "true");
    assert!(ran.report["effects"].to_string().contains("drain"), "{}", ran.log);
    wait_for_processes(&world, 1);

    world.assert_rolls_back("containerd: {config: \"root = '/proc/nowhere'\"}", &["/proc/nowhere"]);
    world.starts_a_pod("after");
    wait_for_processes(&world, 2);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_label_is_not_changed_under_a_pod_when_the_api_server_comes_back_during_the_run() {
    let world = World::joined("");
    create(&world.cluster, POD_WITH_REQUESTS);
    wait_for_processes(&world, 1);
    world.cluster.stop_api_server();
    let spot = "node: {labels: {spot: 'true'}}";
    world.configure(spot);
    world.node.sh("systemd-run --unit=change --remain-after-exit nodeup --conf /run/node.yaml").unwrap();
    let has_decided = || world.node.sh("grep -q spot /etc/kubernetes/kubelet-registration.env");
    wait_for("the run's writes", TIMEOUT, has_decided).unwrap();
    world.cluster.start_api_server().unwrap();
    wait_for("the run's end", TIMEOUT, || world.node.sh("systemctl is-failed change")).unwrap();
    world.node.sh("journalctl --sync; journalctl -u change | grep 'default/greedy selects its node by'").unwrap();
    world.run(spot, &[]).assert_fails(2, &["default/greedy selects its node by"]);

    // A kubelet that starts admits its pods again.
    world.node.sh("systemctl restart kubelet").unwrap();
    world.starts_a_pod("after");
    assert_eq!(world.get("node/node1", "{.metadata.labels.spot}"), "");
    assert_eq!(world.get("pod/greedy", "{.status.phase}"), "Running");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_neither_a_change_nor_a_requested_rollback_takes_away_what_a_pod_needs() {
    let world = World::joined("");
    let layers = [
        ("node: {labels: {tier: gold}}", "nodeSelector: {tier: gold}", "selects its node by a label"),
        (
            "kubelet: {config: {allowedUnsafeSysctls: [net.core.*]}}",
            "securityContext: {sysctls: [{name: net.core.somaxconn, value: '1024'}]}",
            "sets a sysctl",
        ),
        (
            "containerd: {runtimes: {other: {binary: /opt/other}}}\n\
             files: [{path: /opt/other, mode: '0755', content: \"#!/bin/sh\\nexec /usr/local/sbin/runc \\\"$@\\\"\"}]",
            "restartPolicy: Always",
            "/opt/other is removed",
        ),
    ];
    for (layer, need, words) in layers {
        world.apply(layer);
        create(&world.cluster, &POD_WITH_REQUESTS.replace("nodeName: node1", &format!("nodeName: node1, {need}")));
        wait_for_processes(&world, 1);
        world.run("", &[]).assert_fails(2, &[words, "default/greedy"]);
        let rollback = world.node.exec(&["nodeup", "rollback"]).unwrap();
        let log = String::from_utf8_lossy(&rollback.stderr);
        assert!(rollback.status.code() == Some(2) && log.contains(words), "{log}");
        world.cluster.kubectl(&["delete", "pod", "greedy"]).unwrap();
        wait_for_processes(&world, 0);
        world.node.sh("nodeup rollback").unwrap();
    }

    // A pod that comes while a hook runs is protected too.
    let hook = "hooks: [{name: wait, stage: before-install, run: 'touch /run/began; until test -e /run/go; do sleep 1; done'}]";
    world.configure(&format!("{}\n{hook}", MOVES[1].0));
    world.node.sh("systemd-run --unit=change --remain-after-exit nodeup --conf /run/node.yaml").unwrap();
    wait_for("the hook", TIMEOUT, || world.node.sh("test -e /run/began")).unwrap();
    world.starts_a_pod("late");
    let processes = world.pod_processes();
    world.node.sh("touch /run/go").unwrap();
    wait_for("the run's end", TIMEOUT, || world.node.sh("systemctl is-failed change")).unwrap();
    world.node.sh("journalctl --sync; journalctl -u change | grep 'the node runs default/late'").unwrap();
    assert_eq!(world.pod_processes(), processes);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_runtimes_program_is_not_removed_under_pods() {
    const WRAPPER: &str = "#!/bin/sh\nexec /usr/local/sbin/runc \"$@\"\n";
    let world = World::bare();
    let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(WRAPPER.len() as u64);
    header.set_mode(0o755);
    archive.append_data(&mut header, "wrapper", WRAPPER.as_bytes()).unwrap();
    let archive = archive.into_inner().unwrap();
    let (hash, url) = (sha256(&archive), world.cluster.publish("runtime.tar", archive));

    let runtime = "containerd: {runtimes: {wrapped: {binary: /opt/runtime/wrapper, default: true}}}";
    let entries = [
        format!("{{path: /opt/runtime/wrapper, mode: '0755', content: {WRAPPER:?}}}"),
        format!("{{path: /opt/runtime, unpack: true, content: {{urls: ['{url}'], sha256: '{hash}'}}}}"),
    ];
    for (index, entry) in entries.iter().enumerate() {
        world.apply(&format!("{runtime}\nfiles: [{entry}]"));
        world.starts_a_pod(&format!("app-{index}"));
        for flags in [&["--dry-run"][..], &[]] {
            world.run("", flags).assert_fails(2, &["/opt/runtime/wrapper is removed", "default/app"]);
        }
        world.cluster.kubectl(&["drain", "node1", "--force"]).unwrap();
        world.apply("");
        world.cluster.kubectl(&["uncordon", "node1"]).unwrap();
    }
    world.starts_a_pod("after");
}
