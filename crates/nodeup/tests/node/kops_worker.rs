//! A worker of a kOps cluster, which gets its config and its certificates from kops-controller.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Context;
use nodeup_testbed::clouds::Cloud;
use nodeup_testbed::host_tools::{self, Tool};
use nodeup_testbed::{
    Balancer, Cluster, Node, NodeOptions, PrivateRegistry, RegistryAuth, RegistryOptions, sha256, sha256_file, wait_for,
};
use serde_json::json;

use crate::kops::{
    AGENT, BOOT_CONFIG, Pool, WORKER, agent_log, apply, assert_idempotent, containers, disk, hash, node_config, run,
};
use crate::registries::{RECORDING_MIRROR, recording_mirror};
use crate::world::{KUBELET, NODEUP, TIMEOUT, cluster};

const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";

#[test]
#[ignore = "needs root on Linux"]
fn kops_user_data_gives_a_ready_node_that_neither_a_second_run_nor_a_reboot_changes() {
    host_tools::require(&[Tool { file: "xz", package: "xz-utils" }]).unwrap();
    let packed = Command::new("xz").args(["-0", "--threads=0", "--stdout", NODEUP]).output().unwrap().stdout;
    let cluster = cluster();
    let (_balancer, pool) =
        (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Hetzner, &node_config(&cluster)));
    pool.controller.change(|settings| settings.docker_config = Some(r#"{"auths": {}}"#.into()));
    let user_data = include_str!("kops-user-data.sh")
        .replace("@BOOT_CONFIG@", &pool.boot_config.to_string())
        .replace("@URL@.xz", &cluster.publish("nodeup.xz", packed))
        .replace("@SHA256@", &sha256_file(Path::new(NODEUP)).unwrap());
    let node =
        cluster.boot(NodeOptions { user_data: Some(user_data), wait_for_startup: false, ..pool.machine() }).unwrap();

    assert!(agent_log(&node).contains("success"));
    assert_eq!(pool.calls(), ["config 200", "certificates 200"]);
    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
    assert_eq!(node.read("/root/.docker/config.json").unwrap(), r#"{"auths": {}}"#);
    node.sh("openssl verify -CAfile /srv/kubernetes/ca.crt -purpose sslserver /srv/kubernetes/kubelet-server.crt")
        .unwrap();
    assert_idempotent(&node);
    node.sh("/opt/kops/bin/nodeup doctor").unwrap();

    // The Node still reads Ready after so quick a reboot.
    let before = (disk(&node), cluster.file_server_log().len());
    pool.calls();
    node.reboot().unwrap();
    let log = agent_log(&node);
    assert_eq!(pool.calls(), ["config 409"], "{log}");
    cluster.wait_ready(&node).unwrap();
    assert_eq!((disk(&node), cluster.file_server_log().len()), before, "{log}");
}

/// A reboot in a warm pool must not start the kubelet, or the node joins too early
/// (<https://github.com/kubernetes/kops/pull/17792>).
#[test]
#[ignore = "needs root on Linux"]
fn a_warming_node_starts_no_kubelet_until_it_is_in_service() {
    let cluster = cluster();
    let mut config = node_config(&cluster);
    config["warmPoolImages"] = json!(["registry.k8s.io/busybox:1"]);
    config["EnableLifecycleHook"] = true.into();
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Aws, &config));
    pool.cloud.change(|machine| {
        machine.group = "nodes.kops.test".into();
        machine.hook = Some("kops-warmpool".into());
        machine.lifecycle_state = Some("Warmed:Stopped".into());
        machine.is_held_at_hook = true;
    });
    let node = pool.boot(&cluster);
    node.sh(&format!("{AGENT} --install-systemd-unit --conf={BOOT_CONFIG}")).unwrap();
    let assert_warm = || {
        let log = agent_log(&node);
        let state = node.sh("systemctl show kubelet --value -p ActiveState -p InvocationID -p WantedBy").unwrap();
        assert_eq!(state.trim(), "inactive", "{log}");
        assert!(node.sh("ctr -n k8s.io images list -q").unwrap().contains("registry.k8s.io/busybox:1"));
    };
    assert_warm();
    assert!(!pool.cloud.machine().is_held_at_hook);
    let downloads = cluster.file_server_log().len();
    node.reboot().unwrap();
    assert_warm();

    pool.cloud.change(|machine| machine.lifecycle_state = Some("InService".into()));
    node.reboot().unwrap();
    agent_log(&node);
    assert_eq!(cluster.wait_ready(&node).unwrap(), pool.cloud.machine().id);
    assert_eq!(cluster.file_server_log().len(), downloads);
}

/// A rebooted node must come up although the stored config has changed
/// (<https://github.com/kubernetes/kops/issues/14249>), and without enrolling again
/// (<https://github.com/kubernetes/kops/pull/15138>).
#[test]
#[ignore = "needs root on Linux"]
fn a_node_keeps_its_config_and_credentials_whatever_the_controller_says() {
    let cluster = cluster();
    let (pinned, mut updated) = (node_config(&cluster), node_config(&cluster));
    updated["KubeletConfig"]["maxPods"] = 50.into();
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Metal, &pinned));
    let serve = |config: &serde_json::Value| pool.controller.change(|it| it.config = Some(config.to_string()));
    let node = pool.boot(&cluster);

    serve(&updated);
    let bare = disk(&node);
    run(&node, "").assert_fails(1, &[&hash(&pinned), &hash(&updated), "updated after this instance was launched"]);
    serve(&pinned);
    pool.controller.change(|settings| settings.lifetime_days = -1);
    run(&node, "").assert_fails(1, &["has expired", "check the clock"]);
    assert_eq!(disk(&node), bare);
    pool.controller.change(|settings| settings.lifetime_days = 455);
    apply(&node, "");
    cluster.wait_ready(&node).unwrap();

    serve(&updated);
    pool.controller.change(|settings| settings.is_ready = Arc::new(|_| false));
    let joined = disk(&node);
    pool.calls();
    node.reboot().unwrap();
    assert!(apply(&node, "").warns(&hash(&updated)));
    assert_eq!((pool.calls(), disk(&node)), (vec!["config 200".into()], joined));

    expire_client_certificate(&node, &cluster.authority().key_pem());
    pool.controller.change(|settings| settings.statuses.push_back(400));
    let ran = run(&node, "");
    assert!(ran.status == 1 && ran.log.contains("the certificate kubelet has expired"), "{}", ran.log);
    assert_eq!(apply(&node, "").units(), [format!("restart {KUBELET}")]);
    assert_idempotent(&node);

    // A config that needs one more certificate is applied whole, or not at all.
    pool.controller.change(|settings| settings.is_ready = Arc::new(|_| true));
    updated["KubeProxy"] = json!({"image": "registry.k8s.io/busybox:1"});
    let mut boot_config = pool.boot_config.clone();
    boot_config["NodeupConfigHash"] = hash(&updated).into();
    node.write("/run/boot.yaml", boot_config.to_string(), 0o644).unwrap();
    node.write("/run/updated.yaml", updated.to_string(), 0o644).unwrap();
    let joined = disk(&node);
    let ran = run(&node, "--conf=/run/boot.yaml --node-config=/run/updated.yaml");
    assert!(ran.log.contains("nothing was changed: the certificate kube-proxy is missing"), "{}", ran.log);
    assert_eq!((ran.status, disk(&node)), (0, joined));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_mirror_for_all_registries_is_not_offered_ecrs_login() {
    const ECR: &str = "123456789012.dkr.ecr.eu-west-1.amazonaws.com";
    let cluster = cluster();
    let (_mirror, recorded) = recording_mirror(&cluster);
    let mut config = node_config(&cluster);
    let options = RegistryOptions { auth: RegistryAuth::BasicLogin, ..RegistryOptions::default() };
    let private = cluster.start_registry(5001, options).unwrap();
    let login = json!({
        "apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderResponse",
        "cacheKeyType": "Registry", "auth": {ECR: {"username": PrivateRegistry::USER, "password": PrivateRegistry::PASSWORD}},
    });
    let provider = format!("#!/bin/sh\necho '{login}'\n");
    for (architecture, assets) in config["Assets"].as_object_mut().unwrap() {
        let url = cluster.publish(&format!("real/ecr-credential-provider-linux-{architecture}"), provider.clone());
        assets.as_array_mut().unwrap().insert(0, format!("{}@{url}", sha256(&provider)).into());
    }
    // The second mirror is on the node, so it may have the login. It stands in for ECR itself.
    config["containerdConfig"]["registryMirrors"] =
        json!({"*": [format!("http://{RECORDING_MIRROR}"), "http://127.0.0.1:5001"]});
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Aws, &config));
    let node = pool.boot(&cluster);
    node.sh(&format!(
        "systemd-run systemd-socket-activate -l 127.0.0.1:5001 /usr/lib/systemd/systemd-socket-proxyd {}",
        private.host
    ))
    .unwrap();
    assert!(apply(&node, "").warns("pass this mirror by"));

    cluster.run_pod(&node, "private", &format!("{ECR}/busybox:1")).unwrap();
    let recorded_so_far = || recorded.lock().unwrap().clone();
    assert!(recorded_so_far().contains("ns=registry.k8s.io"), "{}", recorded_so_far());
    assert!(!recorded_so_far().contains(ECR) && !recorded_so_far().contains("authorization"), "{}", recorded_so_far());
    assert_idempotent(&node);

    // Without its directory, and with the login in the kubelet's cache, the pull goes as it does under kOps.
    node.sh(&format!("rm -r /etc/containerd/certs.d/{ECR}")).unwrap();
    cluster.publish_image("other", &[]).unwrap();
    cluster.run_pod(&node, "exposed", &format!("{ECR}/other:1")).unwrap();
    assert!(recorded_so_far().contains("authorization: basic"), "{}", recorded_so_far());
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_on_openstack_a_node_that_exists_has_to_be_deleted() {
    let cluster = cluster();
    let config = node_config(&cluster);
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::OpenStack, &config));
    pool.controller.change(|settings| settings.is_ready = Arc::new(|_| true));
    let node = pool.boot(&cluster);
    assert!(apply(&node, "").warns("kubectl delete node"));

    node.write("/run/config.yaml", config.to_string(), 0o644).unwrap();
    pool.controller.change(|settings| {
        settings.is_ready = Arc::new(|_| false);
        settings.statuses.push_back(409);
    });
    let log = apply(&node, "--node-config=/run/config.yaml").log;
    assert!(log.contains(&format!("stop the kubelet, and run `kubectl delete node {WORKER}`")), "{log}");
    cluster.wait_ready(&node).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_guides_command_takes_over_a_worker_that_is_ready() {
    let cluster = cluster();
    let config = node_config(&cluster);
    let (_balancer, pool, node) = worker_with_a_pod(&cluster, &config);
    node.sh("rm -r /var/lib/nodeup; touch /etc/sysconfig/kops-configuration").unwrap();
    node.write("/root/nodeupconfig.yaml", config.to_string(), 0o644).unwrap();
    node.install(NODEUP, "/root/nodeup").unwrap();
    let before = (containers(&node, "."), node.read(KUBECONFIG).unwrap());
    pool.calls();

    let guide = include_str!("../../../../docs/guides/kops.md");
    let command = guide.split("```").find(|block| block.contains("systemd-run")).unwrap().trim_start_matches("sh");
    assert!(node.sh(&format!("cd /root{command}")).unwrap().trim_end().ends_with("success"));
    assert_eq!((containers(&node, "."), node.read(KUBECONFIG).unwrap()), before);
    assert_eq!(pool.calls(), [""; 0]);
    assert_idempotent(&node);
}

fn worker_with_a_pod(cluster: &Cluster, config: &serde_json::Value) -> (Balancer, Pool, Node) {
    let (balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(cluster, Cloud::Metal, config));
    let node = pool.boot(cluster);
    apply(&node, "");
    cluster.run_pod(&node, "probe", "registry.k8s.io/busybox:1").unwrap();
    (balancer, pool, node)
}

fn expire_client_certificate(node: &Node, ca_key: &str) {
    node.write("/run/ca.key", ca_key, 0o600).unwrap();
    node.sh(&format!(
        "old=$(python3 -c 'import yaml; print(yaml.safe_load(open(\"{KUBECONFIG}\"))[\"users\"][0][\"user\"]\
             [\"client-certificate-data\"])')
         new=$(base64 -d <<<$old | openssl x509 -CA /srv/kubernetes/ca.crt -CAkey /run/ca.key \
             -not_before 20200101000000Z -not_after 20210101000000Z | base64 -w0)
         sed -i \"s|$old|$new|\" {KUBECONFIG}"
    ))
    .unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn taking_a_node_over_stops_no_pod_and_asks_for_no_certificate() {
    let cluster = cluster();
    let config = node_config(&cluster);
    let (_balancer, pool, node) = worker_with_a_pod(&cluster, &config);

    // This imitates a node that kOps' nodeup has set up: no state, files in other spellings, a PKCS#1 key, and no pod
    // stopped by a restart.
    node.sh(&format!(
        "rm -r /var/lib/nodeup /var/cache/nodeup
         sed -i '/^#/d' /lib/systemd/system/{{containerd,kubelet}}.service /etc/sysconfig/{{containerd,kubelet}} \
             /etc/containerd/config.toml /var/lib/kubelet/kubelet.conf
         sed -i 's/: kubelet$/: service-account-context/' {KUBECONFIG}
         openssl rsa -traditional -in /srv/kubernetes/kubelet-server.key -out /srv/kubernetes/kubelet-server.key
         systemctl daemon-reload"
    ))
    .unwrap();
    let credentials = || node.sh(&format!("cat {KUBECONFIG} /srv/kubernetes/kubelet-server.* | sha256sum")).unwrap();
    let before = (containers(&node, "main"), credentials());
    assert_eq!(before.0.lines().count(), 1);
    pool.calls();

    let untouched = disk(&node);
    assert!(apply(&node, "").warns("--node-config"));
    assert_eq!((pool.calls(), disk(&node)), (vec!["config 409".into()], untouched));

    node.write("/run/nodeupconfig.yaml", config.to_string(), 0o644).unwrap();
    let ran = apply(&node, "--node-config=/run/nodeupconfig.yaml");
    assert_eq!(ran.units(), ["restart containerd.service", "restart kubelet.service"], "{}", ran.log);
    assert_idempotent(&node);
    cluster.run_pod(&node, "later", "registry.k8s.io/busybox:1").unwrap();
    assert!(containers(&node, "main").contains(&before.0));
    assert_eq!((pool.calls(), credentials()), (vec![], before.1));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kubelet_that_registers_no_node_has_its_static_pods_restarted_too() {
    let cluster = cluster();
    let mut config = node_config(&cluster);
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: reader}\nspec: {hostNetwork: true, \
               containers: [{name: main, image: 'registry.k8s.io/busybox:1', volumeMounts: [{name: a, mountPath: /a}], \
               command: [sh, -c, 'trap exit TERM; sleep inf & wait']}], \
               volumes: [{name: a, hostPath: {path: /srv/kubernetes/kubelet-server.crt}}]}";
    config["KubeletConfig"]["registerNode"] = false.into();
    config["FileAssets"] = json!([{"path": "/etc/kubernetes/manifests/reader.yaml", "content": pod}]);
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Metal, &config));
    let node = pool.boot(&cluster);
    let other_than = |earlier: &str| {
        let look = || Some(containers(&node, "main")).filter(|now| !now.is_empty() && now != earlier);
        wait_for("a new container", TIMEOUT, || look().context("there is none")).unwrap()
    };
    apply(&node, "");
    let first = other_than("");

    node.sh("rm /srv/kubernetes/kubelet-server.key").unwrap();
    let ran = apply(&node, "");
    assert_eq!(ran.report["pods"][0]["name"], "reader", "{}", ran.log);
    other_than(&first);
    assert_idempotent(&node);
    assert_eq!(cluster.kubectl(&["get", "nodes", "-o=name"]).unwrap(), "");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kops_node_survives_kills_rolls_back_and_is_reset() {
    let cluster = cluster();
    let config = node_config(&cluster);
    let (_balancer, pool, node) = worker_with_a_pod(&cluster, &config);
    let pod = containers(&node, "main");
    let with = |field: &str, value: serde_json::Value| {
        let (mut config, mut boot_config) = (config.clone(), pool.boot_config.clone());
        config["KubeletConfig"][field] = value;
        boot_config["NodeupConfigHash"] = hash(&config).into();
        node.write(BOOT_CONFIG, boot_config.to_string(), 0o644).unwrap();
        node.write("/run/updated.yaml", config.to_string(), 0o644).unwrap();
        "--node-config=/run/updated.yaml"
    };
    let runs_at = |level: usize| node.sh(&format!("grep -zx -- --v={level} /proc/$(pgrep -x kubelet)/cmdline")).is_ok();

    let mut level = 2;
    for nth in 1.. {
        level = 3 - level;
        let flag = with("logLevel", level.into());
        let strace = format!("strace -qq -o /dev/null -e inject=/^rename:signal=KILL:when={nth}");
        let killed = node.sh(&format!("set -a; . /etc/environment; {strace} {AGENT} --conf={BOOT_CONFIG} {flag}"));
        let log = apply(&node, flag).log;
        assert!(runs_at(level), "after rename {nth}:\n{log}");
        if killed.is_ok() {
            assert!(nth > 5);
            break;
        }
    }

    run(&node, with("cpuManagerPolicy", "absent".into())).assert_fails(1, &["keeps failing", "back on generation"]);
    assert!(runs_at(level));
    apply(&node, with("logLevel", 3.into()));
    node.sh(&format!("{AGENT} rollback")).unwrap();
    assert!(runs_at(level) && containers(&node, "main") == pod);

    node.sh(&format!("{AGENT} reset --yes; ! pgrep -x kubelet; test ! -e {KUBECONFIG}")).unwrap();
    cluster.kubectl(&["delete", "node", WORKER]).unwrap();
    node.write(BOOT_CONFIG, pool.boot_config.to_string(), 0o644).unwrap();
    apply(&node, "");
    cluster.wait_ready(&node).unwrap();
}
