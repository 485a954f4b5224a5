//! Hooks that are scripts: their stages, how often they run, their failures and their reboots.

use anyhow::ensure;
use nodeup_testbed::{Node, NodeOptions, sha256, wait_for};
use serde_json::Value;

use crate::world::{
    BARE_FACTS, CONTAINERD, KUBELET, TIMEOUT, World, agent_result, cluster, layers, minimal, mirror, user_data,
};

/// Returns what the scripts have logged since it was last called.
fn take_log(node: &Node) -> String {
    node.sh("touch /var/noted; xargs </var/noted; rm /var/noted").unwrap().trim().to_owned()
}

fn hook_status(node: &Node, name: &str) -> Value {
    let status: Value = serde_json::from_str(&node.sh("nodeup status -o json || true").unwrap()).unwrap();
    status["hooks"].as_array().unwrap().iter().find(|hook| hook["name"] == format!("{name}.service")).unwrap().clone()
}

fn wait_for_result(node: &Node, name: &str, result: &str) {
    let look = || {
        let status = hook_status(node, name);
        ensure!(status["result"] == result, "{status}");
        Ok(())
    };
    wait_for("the hook", TIMEOUT, look).unwrap();
}

fn assert_kubelet_never_ran(node: &Node) {
    assert_eq!(node.sh("systemctl show -P ExecMainStartTimestampMonotonic kubelet").unwrap(), "0\n");
}

const STAGED: &str = r#"
hooks:
  - {name: last, stage: after-reset, run: "test ! -e /usr/local/bin/kubelet; echo last >>/var/noted"}
  - {name: leave, stage: before-reset, run: "test -e /run/may-leave; systemctl is-active -q kubelet; echo leave >>/var/noted"}
  - name: late
    stage: after-ready
    when: once
    requires: [multi-user.target]
    run: |
      cloud-init status --wait || true
      until test -e /run/go; do sleep 0.1; done
      echo the answer is "$(cat /run/go)"
      grep -q yes /run/go
  - {name: helper, manifest: "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -c 'echo helper >>/var/noted'"}
  - name: each
    requires: [helper]
    environment: {WORD: each, ODD: "it's \"$x\" 100%"}
    run: |
      #!/bin/bash -e
      [[ $ODD == 'it'\''s "$x" 100%' ]]
      ctr version >/dev/null
      echo "$WORD" >>/var/noted
  - {name: edited, when: on-change, run: echo edited >>/var/noted}
  - {name: first, stage: before-install, when: once, run: "test ! -e /usr/local/bin/containerd; echo first >>/var/noted"}
"#;

/// Scripts must run again after a reboot if they ask to (<https://github.com/kubernetes/kops/issues/14527>). A late one
/// must neither delay the kubelet (<https://github.com/awslabs/amazon-eks-ami/issues/2224>) nor deadlock with
/// cloud-init.
#[test]
#[ignore = "needs root on Linux"]
fn scripts_run_at_their_stage_and_as_often_as_they_say() {
    let cluster = cluster();
    let token = cluster.create_token().unwrap();
    let base = layers(&[&minimal(&cluster, &token), &mirror(&cluster, "mirror/images"), STAGED]);
    let url = format!("{}#sha256={}", cluster.publish("node.yaml", base.clone()), sha256(&base));
    // cloud-init's last stage waits for the agent, and `late` waits for cloud-init.
    let script = user_data(&cluster, "", &["--conf", &url, "--format", "shell"]);
    let script = format!("#!/bin/sh -e\nsh <<'END'\n{script}\nEND\n/usr/local/bin/nodeup status --wait\n");
    let node = cluster.boot(NodeOptions { user_data: Some(script), wait_for_startup: false, ..NodeOptions::default() });
    let world = World { node: node.unwrap(), cluster, token, base };
    let node = &world.node;
    assert_eq!(agent_result(node), "0", "{}", node.journal("nodeup").unwrap());
    node.sh("timeout 100 cloud-init status --wait").unwrap();
    assert_eq!(take_log(node), "first helper each edited");

    // The run has ended, and the node is up, while the last script is still at work.
    assert_eq!(hook_status(node, "late")["result"], "running");
    node.sh("echo no >/run/go").unwrap();
    wait_for_result(node, "late", "failed");
    assert!(node.sh("nodeup status").unwrap().contains("| the answer is no"));
    node.sh("echo yes >/run/go; systemctl restart nodeup").unwrap();
    wait_for_result(node, "late", "passed");

    world.cluster.stop_file_server();
    node.sh("mkdir -p /etc/systemd/system/nodeup.service.d; cd /etc/systemd/system
         { echo '[Service]'; echo ExecStart=; echo \"$(grep ^ExecStart= nodeup.service) --conf-timeout 1s\"; } >nodeup.service.d/a.conf")
        .unwrap();
    node.reboot().unwrap();
    assert_eq!(agent_result(node), "0", "{}", node.journal("nodeup").unwrap());
    assert_eq!((take_log(node), hook_status(node, "late")["result"].clone()), ("helper each".into(), "passed".into()));

    // An edit runs all but a `once` script again, and neither it nor a new script restarts the kubelet.
    let edits = "hooks:\n- {name: first, run: echo again >>/var/noted}\n- {name: each, environment: {WORD: other}}\n\
                 - {name: edited, run: echo anew >>/var/noted}\n- {name: added, when: once, run: echo added >>/var/noted}";
    let ran = world.change(edits, &["each.service", "edited.service", "helper.service", CONTAINERD, KUBELET]);
    assert_eq!(ran.units(), ["restart each.service", "restart edited.service", "start added.service"]);
    assert_eq!(take_log(node), "other anew added");
    node.sh("nodeup rollback").unwrap();
    assert_eq!(take_log(node), "each edited");
    node.sh("rm -r /var/lib/nodeup").unwrap();
    world.cluster.start_file_server().unwrap();
    world.apply(edits);
    assert_eq!(take_log(node), "other anew");

    assert!(node.sh("nodeup reset --dry-run").unwrap().contains("start leave.service: before-reset"));
    assert!(node.sh("nodeup reset --yes").is_err() && node.sh("systemctl is-active kubelet").is_ok());
    node.sh("touch /run/may-leave; nodeup reset --yes").unwrap();
    assert_eq!(take_log(node), "leave last");
    let left = "ls -d /var/lib/nodeup-hooks /etc/nodeup/hooks/{runner.sh,last.run} /etc/systemd/system/{first,last}.service || true";
    assert_eq!(node.sh(left).unwrap(), "");
}

/// A node must not join after its setup script has failed
/// (<https://github.com/aws/karpenter-provider-aws/issues/5494>).
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_required_script_that_fails_keeps_the_kubelet_off_and_a_healthy_node_rolls_back() {
    let world = World::bare();
    let node = &world.node;
    let hooks = "hooks:\n- {name: optional, required: false, run: echo no matter; exit 1}\n\
                 - {name: needed, run: echo no such device; test -e /var/mended}\n\
                 - {name: next, run: echo next >>/var/noted}";
    let slow = "hooks: [{name: slow, stage: before-install, timeout: 1s, run: echo waiting; sleep 1d}]";
    world.run(slow, &[]).assert_fails(1, &["slow.service did not end in 1s", "| waiting"]);
    assert!(world.cluster.file_server_log().is_empty());

    let ran = world.run(hooks, &[]);
    ran.assert_fails(1, &["needed.service failed with status 1", "| no such device"]);
    assert!(ran.warns("optional.service failed") && ran.warns("no matter"), "{}", ran.log);
    assert_kubelet_never_ran(node);
    node.reboot().unwrap();
    assert!(node.sh("systemctl start kubelet").is_err());
    assert_kubelet_never_ran(node);
    assert_eq!((take_log(node).as_str(), &hook_status(node, "needed")["result"]), ("", &"failed".into()));

    node.sh("touch /var/mended").unwrap();
    world.apply(hooks);
    assert_eq!(take_log(node), "next");

    let before = world.invocations(&[CONTAINERD, KUBELET]);
    for stage in ["before-install", "before-kubelet"] {
        let ran = world.run(&layers(&[hooks, &format!("hooks: [{{name: needed, stage: {stage}, run: exit 3}}]")]), &[]);
        ran.assert_fails(1, &["back on generation", "status 3"]);
        node.sh("grep mended /etc/nodeup/hooks/needed.run; test -e /run/nodeup-hooks/needed.passed").unwrap();
    }
    assert_eq!(world.invocations(&[CONTAINERD, KUBELET]), before);
}

/// GPU settings and OS updates need a reboot before the join, which must not loop
/// (<https://github.com/aws/karpenter-provider-aws/issues/3915>).
#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_script_gets_one_reboot_and_a_node_in_service_none() {
    let world = World::bare();
    let node = &world.node;
    let hooks = "hooks:\n- {name: driver, reboot: true, run: echo driver >>/var/noted}\n\
                 - {name: next, when: once, run: echo next >>/var/noted}";
    let predicted = world.run(hooks, &["--dry-run", "--facts", BARE_FACTS]);
    assert_eq!(predicted.report["effects"][0]["action"], "reboot");
    node.sh("cp /run/node.yaml /etc/node.yaml; nodeup install --conf /etc/node.yaml").unwrap();
    // A node of the testbed that reboots itself stays off.
    let is_off = || {
        ensure!(node.sh("true").is_err(), "it is up");
        Ok(())
    };
    wait_for("the reboot", TIMEOUT, is_off).unwrap();
    assert!(world.cluster.kubectl(&["get", "node/node1"]).is_err());

    node.power_cut().unwrap();
    assert_eq!(agent_result(node), "0", "{}", node.journal("nodeup").unwrap());
    assert_eq!(take_log(node), "driver driver next");
    world.cluster.wait_ready(node).unwrap();

    let ran = world.change(&layers(&[hooks, "hooks: [{name: firmware, reboot: true, run: 'true'}]"]), &[KUBELET]);
    assert!(ran.warns("firmware.service needs a reboot") && ran.report["effects"].is_null(), "{}", ran.log);
}
