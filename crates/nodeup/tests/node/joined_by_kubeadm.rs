//! The real kubeadm on a node that nodeup has prepared for it, and on one that nodeup has joined.

use std::path::Path;

use nodeup_testbed::{Cluster, DiskFile, ETCD_TAG, IGNORED_PREFLIGHT_ERRORS, Node, NodeOptions};
use serde_json::{Value, json};

use crate::doctor::doctor;
use crate::world::{CONTAINERD, KUBELET, NODEUP, World, cluster, layers, mirror};

const WATCHED: [&str; 2] = [CONTAINERD, KUBELET];
const KUBEADMS_FILES: &str =
    "cd /var/lib/kubelet; stat -c '%n %i %z' config.yaml kubeadm-flags.env /etc/kubernetes/{kubelet.conf,pki/ca.crt}";

fn base(cluster: &Cluster) -> String {
    let version = &cluster.prerequisites().kubelet.version;
    let config = format!(
        "apiVersion: nodeup/v1\nkind: NodeConfig\ncluster: {{joinBy: kubeadm}}\nnode: {{labels: {{from: nodeup}}}}\n\
         kubelet: {{version: {version}, config: {{maxPods: 50}}}}\n\
         hooks: [{{name: last, stage: after-ready, run: touch /run/last}}]"
    );
    layers(&[&config, &mirror(cluster, "mirror/images")])
}

fn boot(cluster: &Cluster, user_data: Option<String>) -> Node {
    let files = vec![DiskFile::new("/usr/local/bin/nodeup", Path::new(NODEUP), 0o755)];
    cluster.boot(NodeOptions { files, user_data, ..NodeOptions::default() }).unwrap()
}

/// It gives the node another name than the host's, and a label.
fn join_configuration(cluster: &Cluster, token: &str) -> String {
    let discovery = json!({"apiServerEndpoint": "api.test:6443", "token": token, "caCertHashes": [cluster.ca_hash()]});
    let registration = json!({
        "name": "machine-1",
        "ignorePreflightErrors": IGNORED_PREFLIGHT_ERRORS,
        "kubeletExtraArgs": [{"name": "node-labels", "value": "by=kubeadm"}],
    });
    let (version, kind) = ("kubeadm.k8s.io/v1beta4", "JoinConfiguration");
    json!({"apiVersion": version, "kind": kind, "discovery": {"bootstrapToken": discovery}, "nodeRegistration": registration})
        .to_string()
}

#[test]
#[ignore = "needs root on Linux"]
fn kubeadm_joins_after_nodeup_in_one_cloud_init_and_upgrades_the_node() {
    let cluster = cluster();
    let (token, base) = (cluster.create_token().unwrap(), base(&cluster));
    // As Cluster API writes it, with nodeup in `preKubeadmCommands`.
    let user_data = json!({
        "write_files": [
            {"path": "/etc/nodeup/config.yaml", "permissions": "0600", "content": base},
            {"path": "/run/kubeadm/join.yaml", "content": join_configuration(&cluster, &token)},
        ],
        "runcmd": [
            "nodeup install --conf /etc/nodeup/config.yaml",
            "nodeup status --wait || exit 1",
            "systemctl is-active kubelet >/run/before; systemctl is-enabled kubelet >>/run/before; ls /run/last >>/run/before",
            "kubeadm join --config /run/kubeadm/join.yaml && touch /run/complete",
        ],
    });
    let node = boot(&cluster, Some(format!("#cloud-config\n{user_data}")));
    assert!(node.read("/run/complete").is_ok(), "{}", node.read("/var/log/cloud-init-output.log").unwrap());
    assert_eq!(node.read("/run/before").unwrap(), "inactive\nenabled\n");
    let world = World { node, cluster, token, base };
    world.starts_a_pod("app");
    let shown = "{.metadata.labels.by} {.metadata.labels.from} {.status.capacity.pods}";
    assert_eq!(world.get("node/machine-1", shown), "kubeadm nodeup 50");
    doctor(&world.node, "").assert("ok", "machine-1 is this machine");

    let (files, pods) = (world.node.sh(KUBEADMS_FILES).unwrap(), world.pod_processes());
    assert_eq!(world.apply("").units(), ["start last.service"]);
    let more = "kubelet: {config: {maxPods: 60}}";
    assert_eq!(world.change(more, &WATCHED).units(), ["restart kubelet.service"]);
    assert_eq!(world.node.sh(KUBEADMS_FILES).unwrap(), files);

    world.node.sh("kubeadm upgrade node").unwrap();
    let upgraded = world.node.sh(KUBEADMS_FILES).unwrap();
    assert!(upgraded != files && world.apply(more).report["changes"] == json!([]));
    assert_eq!((world.node.sh(KUBEADMS_FILES).unwrap(), world.pod_processes()), (upgraded, pods));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_that_kubeadm_has_joined_is_rolled_back_rebooted_reset_and_joined_again() {
    let mut world = World::in_pool("drain: {}");
    world.base = layers(&[&base(&world.cluster), world.base.rsplit("---").next().unwrap()]);
    let join = || {
        assert!(!world.apply("").log.contains("warning"));
        world.assert_idempotent("", &WATCHED);
        doctor(&world.node, "").assert_healthy();
        assert!(world.node.sh("nodeup reset --drain --yes").is_err());
        world.node.write("/run/join.yaml", join_configuration(&world.cluster, &world.token), 0o600).unwrap();
        world.node.sh("kubeadm join --config /run/join.yaml").unwrap();
    };
    join();
    world.starts_a_pod("app");
    let crashing = "kubelet: {config: {authentication: {x509: {clientCAFile: /missing.crt}}}}";
    world.assert_rolls_back(crashing, &["keeps failing"]);
    world.starts_a_pod("rolled-back");

    // kubeadm's next version of its file restarts the kubelet, and stays.
    let kubelet = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\npodsPerCore: 30";
    let patch = json!({"data": {"kubelet": kubelet}}).to_string();
    world.cluster.kubectl(&["patch", "configmap/kubelet-config", "-n=kube-system", "-p", &patch]).unwrap();
    world.node.sh("kubeadm upgrade node").unwrap();
    assert_eq!(world.change("", &WATCHED).units(), ["restart kubelet.service"]);
    assert!(world.node.read("/var/lib/kubelet/config.yaml").unwrap().contains("podsPerCore: 30"));

    world.node.reboot().unwrap();
    world.starts_a_pod("rebooted");
    crate::pool::allow_taints(&world.cluster);
    world.node.sh("nodeup reset --drain --yes").unwrap();
    assert_eq!(world.cluster.kubectl(&["get", "nodes", "-o=name"]).unwrap(), "");
    join();
    world.starts_a_pod("again");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_kubeadm_founds_a_cluster_on_what_nodeup_provides() {
    let cluster = Cluster::start_for_kubeadm(&["1.34.3"]).unwrap();
    let world = World { node: boot(&cluster, None), base: base(&cluster), cluster, token: "no bootstrap token".into() };
    world.apply("");
    let config = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n\
         controlPlaneEndpoint: api.test:6443\netcd: {{local: {{imageTag: {ETCD_TAG}}}}}"
    );
    world.node.write("/run/init.yaml", config, 0o600).unwrap();
    let ignored = IGNORED_PREFLIGHT_ERRORS.join(",");
    let init = format!("kubeadm init --config=/run/init.yaml --skip-phases=addon --ignore-preflight-errors={ignored}");
    world.node.sh(&init).unwrap();
    world.cluster.administer(&world.node).unwrap();

    let files = world.node.sh(KUBEADMS_FILES).unwrap();
    assert_eq!(world.apply("").units(), ["start last.service"]);
    assert_eq!(world.change("kubelet: {config: {maxPods: 60}}", &WATCHED).units(), ["restart kubelet.service"]);
    assert_eq!(world.node.sh(KUBEADMS_FILES).unwrap(), files);
    world.starts_a_pod("app");
    assert_eq!(world.node.exec(&["nodeup", "reset", "--yes"]).unwrap().status.code(), Some(2));
    world.node.sh("kubeadm reset --force && nodeup reset --yes").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_kubeadm_upgrade_node_keeps_the_settings_of_a_worker_that_nodeup_has_joined() {
    let layer = "kubeadm: {}\nkubelet: {config: {maxPods: 50, evictionHard: {memory.available: 123Mi}}}";
    let world = World::joined(layer);
    let settings = || {
        let text = world.node.read("/var/lib/kubelet/config.yaml").unwrap();
        let config: Value = serde_saphyr::from_str(&text).unwrap();
        ["maxPods", "evictionHard", "clusterDNS", "containerRuntimeEndpoint"].map(|field| config[field].clone())
    };
    let before = settings();
    world.node.sh("kubeadm upgrade node").unwrap();
    assert_eq!(settings(), before);

    let ran = world.change(layer, &WATCHED);
    assert!(ran.warns("`kubeadm upgrade node`") && ran.warns("change `kubelet.version`"), "{}", ran.log);
    let by_kubeadm = "cluster: {joinBy: kubeadm, apiServer: null, caHash: null, bootstrapToken: null}";
    world.run(by_kubeadm, &[]).assert_fails(2, &["nodeup has joined this node"]);
}
