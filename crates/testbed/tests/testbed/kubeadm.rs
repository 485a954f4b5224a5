use std::time::Duration;

use nodeup_testbed::program::Run;
use nodeup_testbed::{
    ARCH, Cluster, ClusterOptions, DiskFile, ETCD_TAG, IGNORED_PREFLIGHT_ERRORS, KUBE_PROXY_CONFIGURATION, Node,
    NodeOptions, wait_for,
};
use serde_json::json;

const CONTAINERD_CONFIG: &str = "version = 3
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
containerd.runtimes.runc.options.SystemdCgroup = true
";

const CONTAINERD_UNIT: &str = "[Service]
Type=notify
Delegate=yes
ExecStart=/usr/local/bin/containerd
";

const KUBELET_UNIT: &str = "[Service]
Restart=always
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
";

/// Boots a node that has what kubeadm's manual asks for.
fn boot(cluster: &Cluster, name: &str, version: &str) -> Node {
    let builds = cluster.prerequisites();
    let files = vec![
        DiskFile::new("/usr/local/bin/runc", builds.runc.path.clone(), 0o755),
        DiskFile::new("/usr/local/bin/containerd", builds.containerd_2.path.clone(), 0o755),
        DiskFile::new(
            "/usr/local/bin/containerd-shim-runc-v2",
            builds.containerd_2.path.with_file_name("containerd-shim-runc-v2"),
            0o755,
        ),
        DiskFile::new("/etc/containerd/config.toml", CONTAINERD_CONFIG, 0o644),
        DiskFile::new("/etc/systemd/system/containerd.service", CONTAINERD_UNIT, 0o644),
        DiskFile::new("/etc/systemd/system/kubelet.service", KUBELET_UNIT, 0o644),
    ];
    let node = cluster.boot(NodeOptions { files, ..NodeOptions::named(name) }).unwrap();
    for plugin in ["host-local", "loopback", "ptp"] {
        node.install(builds.cni.path.join(plugin), &format!("/opt/cni/bin/{plugin}")).unwrap();
    }
    let script = format!(
        "cd /usr/local/bin
        curl -fsS --remote-name-all https://dl.k8s.io/release/v{version}/bin/linux/{ARCH}/kube{{adm,let}}{{,.sha256}}
        echo \"$(<kubeadm.sha256)  kubeadm\" | sha256sum --check --quiet
        chmod +x kubeadm kubelet
        sysctl -qw net.ipv4.ip_forward=1
        systemctl start containerd
        kubeadm version --output=short; kubelet --version"
    );
    assert_eq!(node.sh(&script).unwrap(), format!("v{version}\nKubernetes v{version}\n"));
    node
}

fn kubeadm(node: &Node, arguments: &str) {
    node.sh(&format!("kubeadm {arguments} --ignore-preflight-errors={}", IGNORED_PREFLIGHT_ERRORS.join(","))).unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_kubeadm_joins_a_worker_to_an_ordinary_cluster() {
    let cluster = Cluster::start(ClusterOptions::default()).unwrap();
    let node = boot(&cluster, "worker", &cluster.prerequisites().kubeadm.version);
    let (token, hash) = (cluster.create_token().unwrap(), cluster.ca_hash());
    kubeadm(&node, &format!("join api.test:6443 --token={token} --discovery-token-ca-cert-hash={hash}"));
    cluster.run_pod(&node, "app", "registry.k8s.io/pause:1").unwrap();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_kubeadm_makes_a_control_plane_that_schedules_pods_and_routes_services() {
    let version = "1.34.3";
    let cluster = Cluster::start_for_kubeadm(&[version]).unwrap();
    // The load balancer has to pass over a node that is off.
    drop(cluster.boot(NodeOptions::named("gone")).unwrap());
    let node = boot(&cluster, "first", version);
    for (name, pem) in cluster.ca_files() {
        node.write(&format!("/etc/kubernetes/pki/{name}"), pem, 0o600).unwrap();
    }
    let config = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v{version}
controlPlaneEndpoint: api.test:6443
networking: {{podSubnet: 10.244.0.0/16}}
dns: {{disabled: true}}
etcd: {{local: {{imageTag: {ETCD_TAG}}}}}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
<<: {KUBE_PROXY_CONFIGURATION}
"
    );
    node.write("/run/kubeadm.yaml", config, 0o600).unwrap();
    kubeadm(&node, "init --config=/run/kubeadm.yaml");
    assert_eq!(node.sh("findmnt -no FSTYPE /var/lib/etcd").unwrap(), "tmpfs\n");
    assert_eq!(cluster.wait_ready(&node).unwrap(), "first");
    cluster.create_token().unwrap();

    let kubectl = |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>()).unwrap();
    kubectl("taint node first node-role.kubernetes.io/control-plane-");
    let image = cluster.publish_image("web", &[DiskFile::new("/www/index.html", "hello", 0o644)]).unwrap();
    kubectl(&format!("create deployment web --image={image} -- httpd -f -h /www"));
    let address = kubectl("expose deployment web --port=80 --output=jsonpath={.spec.clusterIP}");
    let page = wait_for("the Service", Duration::from_secs(120), || node.sh(&format!("curl -fsS -m 2 {address}")));
    assert_eq!(page.unwrap(), "hello");

    // What kubeadm runs before an upgrade.
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "check"},
        "spec": {
            "restartPolicy": "Never",
            "securityContext": {"runAsUser": 999, "runAsGroup": 999},
            "containers": [{"name": "main", "image": "registry.k8s.io/pause:3.10.1", "args": ["-v"]}],
        },
    });
    cluster.kubectl_command().args(["create", "--filename=-"]).feed(pod.to_string().as_bytes()).unwrap();
    kubectl("wait pod/check --for=jsonpath={.status.phase}=Succeeded --timeout=2m");

    let groups = || kubectl("auth whoami --output=jsonpath={.status.userInfo.groups[0]}");
    assert_eq!(groups(), "system:masters");
    cluster.administer(&node).unwrap();
    assert_eq!(groups(), "kubeadm:cluster-admins");
    cluster.run_pod(&node, "app", "registry.k8s.io/pause:1").unwrap();
}
