//! Nodes that the real kubeadm has built move to nodeup.

use std::collections::BTreeSet;

use anyhow::ensure;
use nodeup_testbed::{Cluster, ETCD_TAG, IGNORED_PREFLIGHT_ERRORS, NodeOptions, wait_for};
use serde_json::{Value, json};

use crate::world::{CONTAINERD, KUBELET, NODEUP, TIMEOUT, World};

const CONTAINERD_UNIT: &str = "\
[Service]
Type=notify
ExecStart=/usr/bin/containerd
Delegate=yes
KillMode=process
[Install]
WantedBy=multi-user.target
";
const KUBELET_UNIT: &str = "\
[Service]
ExecStart=/usr/bin/kubelet
Restart=always
RestartSec=1
[Install]
WantedBy=multi-user.target
";
const DROP_IN: &str = "\
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \\
  $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
";
/// The usual way to configure containerd: its default config, edited.
const CONFIGURE_CONTAINERD: &str = r#"
containerd config default | sed \
  -e "s|config_path = ''|config_path = '/etc/containerd/certs.d'|" \
  -e '/SystemdCgroup/d' -e '/runtimes.runc.options/a SystemdCgroup = true' \
  -e 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' \
  -e 's/max_container_log_line_size = .*/max_container_log_line_size = 32768/' >/etc/containerd/config.toml
cat >>/etc/containerd/config.toml <<END
[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.gpu]
runtime_type = 'io.containerd.runc.v2'
options = {BinaryName = '/usr/sbin/runc', SystemdCgroup = true}
END
"#;

/// Installs what the packages would, and runs kubeadm with these arguments.
fn build_by_kubeadm(World { node, cluster, .. }: &World, arguments: &str) {
    let programs = cluster.prerequisites();
    for name in ["containerd", "containerd-shim-runc-v2", "ctr"] {
        node.install(programs.containerd_2.path.with_file_name(name), &format!("/usr/bin/{name}")).unwrap();
    }
    for name in ["host-local", "loopback", "portmap", "ptp"] {
        node.install(programs.cni.path.join(name), &format!("/opt/cni/bin/{name}")).unwrap();
    }
    node.install(&programs.runc.path, "/usr/sbin/runc").unwrap();
    node.install(&programs.kubelet.path, "/usr/bin/kubelet").unwrap();
    node.install(&programs.kubeadm.path, "/usr/bin/kubeadm").unwrap();

    let mirror = format!("[host.'{}/v2/mirror/images']\noverride_path = true\n", cluster.registry_url());
    let flags = format!("KUBELET_EXTRA_ARGS=--node-ip={} --node-labels=pool=gpu --event-qps=7\n", node.address());
    let patch = "{maxPods: 77, evictionHard: {memory.available: 50Mi}}";
    for (path, text) in [
        ("/usr/lib/systemd/system/containerd.service", CONTAINERD_UNIT),
        ("/usr/lib/systemd/system/kubelet.service", KUBELET_UNIT),
        ("/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf", DROP_IN),
        ("/etc/containerd/certs.d/images.test/hosts.toml", &mirror),
        ("/etc/default/kubelet", &flags),
        ("/etc/patches/kubeletconfiguration+merge.yaml", patch),
    ] {
        node.write(path, text, 0o644).unwrap();
    }
    node.sh(CONFIGURE_CONTAINERD).unwrap();
    node.sh(&format!(
        "sysctl net.ipv4.ip_forward=1; systemctl daemon-reload; systemctl enable kubelet; systemctl enable --now containerd
         kubeadm {arguments} --ignore-preflight-errors {}",
        IGNORED_PREFLIGHT_ERRORS.join(",")
    ))
    .unwrap();
}

/// Each field of the kubelet's `/configz`, and each line of `containerd config dump` with its table.
fn settings(world: &World) -> BTreeSet<String> {
    let ask = || world.cluster.kubectl(&["get", "--raw", "/api/v1/nodes/node1/proxy/configz"]);
    let configz = wait_for("the kubelet's settings", TIMEOUT, ask).unwrap().replace("/var/run/", "/run/");
    let configz: Value = serde_json::from_str(&configz).unwrap();
    // The Node's taints become those to register with, which has no effect on a node that has joined.
    let fields = configz["kubeletconfig"].as_object().unwrap().iter().filter(|(name, _)| *name != "registerWithTaints");
    let mut lines: BTreeSet<String> = fields.map(|(name, value)| format!("{name}: {value}")).collect();

    let (dump, mut table) = (world.node.sh("containerd config dump").unwrap(), "");
    for line in dump.lines().map(str::trim) {
        match line.split_once(" = ") {
            None => table = line,
            // nodeup adds a directory for drop-ins, and leaves out a runtime's empty options.
            Some(("imports", _)) => {}
            Some((_, "''" | "0" | "false")) if table.ends_with(".options]") => {}
            Some(_) => _ = lines.insert(format!("{table} {line}")),
        }
    }
    lines
}

/// Makes the imported config the world's. Nothing may be left to do by hand.
fn import(world: &mut World) -> Value {
    let imported: Value = serde_json::from_str(&world.node.sh("nodeup import --output json").unwrap()).unwrap();
    assert_eq!((&imported["warnings"], &imported["lost"]), (&json!([]), &json!([])), "{imported:#}");
    world.base = imported["config"].as_str().unwrap().into();
    serde_saphyr::from_str(&world.base).unwrap()
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_that_kubeadm_joined_is_imported_under_a_running_pod() {
    let mut world = World::bare();
    let (server, hash) = (world.cluster.api_server().replace("https://", ""), world.cluster.ca_hash());
    let token = &world.token;
    build_by_kubeadm(
        &world,
        &format!("join {server} --token {token} --discovery-token-ca-cert-hash {hash} --patches /etc/patches"),
    );
    world.starts_a_pod("app");
    world.cluster.kubectl(&["label", "node", "node1", "team=a", "node-role.kubernetes.io/gpu="]).unwrap();
    world.cluster.kubectl(&["taint", "node", "node1", "team=a:PreferNoSchedule"]).unwrap();
    // The cluster has changed its settings since this node joined.
    let get = ["get", "configmap/kubelet-config", "-n=kube-system", "-o=jsonpath={.data.kubelet}"];
    let patch = json!({"data": {"kubelet": world.cluster.kubectl(&get).unwrap() + "podPidsLimit: 999\n"}}).to_string();
    world.cluster.kubectl(&["patch", "configmap/kubelet-config", "-n=kube-system", "--patch", &patch]).unwrap();
    let (before, pods, bare) = (settings(&world), world.pod_processes(), world.base.clone());
    assert!(before.contains("maxPods: 77") && before.iter().any(|line| line.contains("gpu.options] BinaryName")));

    let lost = ["kubelet.config.maxPods: 77", "node.address", "runtimes.gpu.options.BinaryName", "nodeup import"];
    let invocations = world.invocations(&[CONTAINERD, KUBELET]);
    world.run("", &["--dry-run"]).assert_fails(2, &lost);
    world.run("", &[]).assert_fails(2, &lost);
    assert_eq!(world.invocations(&[CONTAINERD, KUBELET]), invocations);

    let config = import(&mut world);
    assert_eq!(config["cluster"]["caHash"], world.cluster.ca_hash());
    assert_eq!(config["node"]["labels"], json!({"pool": "gpu", "team": "a"}));
    assert_eq!(config["node"]["taints"], json!(["team=a:PreferNoSchedule"]));
    assert!(config["cluster"]["dns"].is_null(), "the cluster gives it:\n{}", world.base);

    world.change("{}", &[CONTAINERD, KUBELET]);
    let after = settings(&world);
    assert!(after == before, "{:#?}\n{}", Vec::from_iter(after.symmetric_difference(&before)), world.base);
    world.node.sh(&format!("grep -qa -- --node-ip={} /proc/$(pidof kubelet)/cmdline", world.node.address())).unwrap();
    assert_eq!(world.pod_processes(), pods);
    assert_eq!(world.get("pod/app", "{.status.containerStatuses[0].restartCount}"), "0");

    // Back on the other tool's files, the node is guarded again.
    world.node.sh("nodeup rollback").unwrap();
    assert!(settings(&world) == before && world.pod_processes() == pods);
    world.base = bare;
    world.run("", &["--dry-run"]).assert_fails(2, &lost);
    world.starts_a_pod("after");
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_control_plane_that_kubeadm_made_is_imported_and_its_pods_run_on() {
    let version = "1.34.3";
    let cluster = Cluster::start_for_kubeadm(&[version]).unwrap();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    node.install(NODEUP, "/usr/local/bin/nodeup").unwrap();
    for (name, pem) in cluster.ca_files() {
        node.write(&format!("/etc/kubernetes/pki/{name}"), pem, 0o600).unwrap();
    }
    let configuration = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
        "controlPlaneEndpoint": cluster.api_server().replace("https://", ""),
        "etcd": {"local": {"imageTag": ETCD_TAG}},
    });
    node.write("/run/kubeadm.yaml", configuration.to_string(), 0o600).unwrap();
    let mut world = World { node, cluster, token: "unused.0123456789abcdef".into(), base: String::new() };
    build_by_kubeadm(&world, "init --config /run/kubeadm.yaml --skip-phases addon");
    world.cluster.wait_ready(&world.node).unwrap();
    world.node.sh("sed -i 's/memory: 100Mi/memory: 101Mi/' /etc/kubernetes/manifests/etcd.yaml").unwrap();
    let restarted = || {
        let shown = "-o=jsonpath={..requests.memory} {..containerStatuses[0].ready}";
        ensure!(world.cluster.kubectl(&["get", "pod/etcd-node1", "-n=kube-system", shown])?.ends_with("101Mi true"));
        Ok(())
    };
    wait_for("etcd to have the edit", TIMEOUT, restarted).unwrap();
    let look = |world: &World| {
        let files = world.node.sh("cd /etc/kubernetes; sha256sum manifests/* pki/*.crt admin.conf").unwrap();
        (settings(world), world.pod_processes(), files)
    };
    let before = look(&world);

    let config = import(&mut world);
    assert_eq!((&config["controlPlane"], &config["kubeadm"]), (&json!({}), &json!({"install": false})));
    assert_eq!(config["cluster"]["apiServer"], world.cluster.api_server());
    world.apply("{}");
    assert_eq!(look(&world), before);
    assert_eq!(world.apply("{}").report["result"], "unchanged");

    // Of all that the other kubeadm has written, only the edit stands in the way of a change.
    let patch = "controlPlane: {patches: {kube-scheduler.yaml: 'metadata: {labels: {a: b}}'}}";
    let refused = world.run(patch, &["--dry-run"]);
    refused.assert_fails(1, &["controlPlane.patches"]);
    let keys = Vec::from_iter(refused.report["error"].as_str().unwrap().lines().skip(1).map(str::trim));
    assert_eq!(keys, ["manifests.etcd.spec.containers.etcd.resources.requests.memory"]);
    assert_eq!(look(&world), before);
}
