//! `nodeup import`, and the refusal of a take-over that would lose a setting.

mod trees;

use serde_json::{Value, json};

use self::trees::SECRET;
use crate::workspace::{RunResult, Workspace};

const VERSIONS: &str = "kubelet: {version: 1.34.3}\ncontainerd: {version: 2.1.4}";
const BARE: &str = "\
apiVersion: nodeup/v1
kind: NodeConfig
cluster: {apiServer: 'https://k8s.test:6443', ca: {file: /etc/kubernetes/pki/ca.crt}, bootstrapToken: {env: TOKEN}}
kubelet: {version: 1.33.4, install: false}
containerd: {version: 1.7.27, install: false}
runc: {install: false}
cni: {install: false}
";

fn node(set_up: fn(&Workspace)) -> Workspace {
    let workspace = Workspace::new(BARE);
    set_up(&workspace);
    workspace
}

/// Imports the node, and makes the result its `base.yaml`.
#[track_caller]
fn import(workspace: &Workspace) -> (RunResult, Value) {
    let before = workspace.snapshot();
    let ran = workspace.run("import --root node").exits(0).hides(SECRET).hides("PRIVATE KEY");
    assert!(workspace.snapshot() == before);
    workspace.write("base.yaml", &ran.stdout);
    let config = serde_saphyr::from_str(&ran.stdout).unwrap();
    (ran, config)
}

fn yaml(workspace: &Workspace, path: &str) -> Value {
    serde_saphyr::from_str(&workspace.read(path)).unwrap()
}

/// The keys that a refusal lists.
#[track_caller]
fn lost(workspace: &Workspace, layer: &str) -> Vec<String> {
    let before = workspace.snapshot();
    let predicted = workspace.with(layer, "--root node --dry-run").exits(2).hides(SECRET);
    assert!(workspace.snapshot() == before);
    let keys = predicted.stderr.lines().filter_map(|line| line.strip_prefix("  ")?.split(": ").next());
    keys.map(|key| key.replace("containerd.config.plugins.\"io.containerd.cri.v1.", "")).collect()
}

#[test]
fn a_node_of_kubeadms_packages_keeps_every_setting() {
    let workspace = node(trees::kubeadm);
    let (ran, config) = import(&workspace);
    ran.says(&["quay.io/hosts.toml stays in effect", "does not ask the cluster"])
        .hides("not carried")
        .hides("not valid");
    assert_eq!(
        config["node"],
        json!({"name": "worker-7", "address": ["10.0.0.7"], "labels": {"pool": "gpu"}, "taints": ["gpu=true:NoSchedule"]})
    );
    let eviction = json!({
        "memory.available": "500Mi", "imagefs.available": null, "imagefs.inodesFree": null,
        "nodefs.available": null, "nodefs.inodesFree": null,
    });
    let fields = json!({
        "evictionHard": eviction, "featureGates": {"KubeletPSI": true, "MemoryQoS": true}, "maxPods": 200,
        "reservedSystemCPUs": "0", "resolvConf": null,
    });
    let (flags, environment) = (json!({"cloud-provider": "external"}), json!({"GOGC": "50"}));
    assert_eq!(
        config["kubelet"],
        json!({"version": "1.33.4", "install": false, "config": fields, "flags": flags, "environment": environment})
    );
    let runtime =
        json!({"type": "io.containerd.runc.v2", "binary": "/usr/bin/nvidia-container-runtime", "default": true});
    let mirrors =
        json!(["https://mirror.test", {"endpoint": "http://cache.test:5000/hub/v2", "capabilities": ["pull"]}]);
    let containerd = &config["containerd"];
    assert_eq!(containerd["runtimes"], json!({"nvidia": runtime}));
    assert_eq!(containerd["registryMirrors"], json!({"docker.io": mirrors}));
    assert_eq!(containerd["sandboxImage"], "registry.k8s.io/pause:3.8");
    let toml = containerd["config"].as_str().unwrap();
    assert!(toml.contains("max_concurrent_downloads = 8") && !toml.contains("stream_idle") && !toml.contains("nri"));

    crate::root::apply(&workspace, "").hides(SECRET);
    let written = yaml(&workspace, "node/var/lib/kubelet/config.yaml");
    assert_eq!((&written["maxPods"], &written["evictionHard"]), (&json!(200), &json!({"memory.available": "500Mi"})));
    assert!(workspace.read("node/etc/systemd/system/kubelet.service").contains("--node-ip=10.0.0.7"));
    assert_eq!(workspace.read("node/etc/systemd/system/kubelet.service.d/10-kubeadm.conf"), "");
    assert!(workspace.read("node/etc/containerd/config.toml").contains("default_runtime_name = \"nvidia\""));

    // The node is nodeup's now, so its config alone counts.
    workspace.run("import --root node").exits(2).says(&["no kubelet.service here that another tool has set up"]);
    workspace.write("base.yaml", BARE);
    workspace.with("", "--root node --dry-run").exits(0);
}

#[test]
fn a_node_of_kubespray_keeps_every_setting_and_its_login_is_referred_to() {
    let workspace = node(trees::kubespray);
    let (ran, config) = import(&workspace);
    ran.says(&["add `kubelet.version`", "http-proxy.conf stays in effect", "login for mirror.test"])
        .hides("not carried");
    assert_eq!(config["cluster"]["dns"], json!(["169.254.25.10"]));
    assert_eq!(config["cluster"]["apiServer"], "https://localhost:6443");
    assert_eq!(config["node"]["address"], json!(["10.0.0.7", "fd00::7"]));
    assert_eq!(config["kubelet"]["rootDir"], "/data/kubelet");
    assert_eq!(config["kubelet"]["flags"], json!({"runtime-cgroups": "/system.slice/containerd.service"}));
    let fields = json!({
        "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ssl/ca.crt"}}, "cgroupDriver": "cgroupfs",
        "kubeReserved": {"cpu": "100m", "pid": "1000"}, "logging": {"verbosity": 2}, "maxPods": 250,
        "nodeStatusUpdateFrequency": "10s", "rotateCertificates": null,
    });
    assert_eq!(config["kubelet"]["config"], fields);
    assert_eq!(config["containerd"]["registryMirrors"], json!({"docker.io": ["https://mirror.test"]}));

    workspace.write("node/etc/nodeup/secrets/mirror.test.username", "nodes");
    workspace.write("node/etc/nodeup/secrets/mirror.test.password", SECRET);
    crate::root::apply(&workspace, VERSIONS).hides(SECRET);
    let toml = workspace.read("node/etc/containerd/config.toml");
    for line in ["root = \"/data/containerd\"", "SystemdCgroup = false", "enable_unprivileged_ports = false", SECRET] {
        assert!(toml.contains(line), "no {line} in {toml}");
    }
    assert!(workspace.read("node/etc/containerd/certs.d/docker.io/hosts.toml").contains("skip_verify = true"));
    let drop_in = workspace.read("node/etc/systemd/system/kubelet.service.d/00-imported.conf");
    assert_eq!(drop_in, "[Service]\nIPAddressAllow=10.0.0.0/8\nIPAddressDeny=any\n");
}

#[test]
fn a_take_over_is_refused_until_each_setting_is_stated_or_discarded() {
    let workspace = node(trees::kubeadm);
    let nvidia = "runtime\".containerd.runtimes.nvidia";
    let expected = [
        "cluster.dns",
        "cluster.domain",
        "images\".max_concurrent_downloads",
        "runtime\".containerd.default_runtime_name",
        &format!("{nvidia}.options.BinaryName"),
        &format!("{nvidia}.options.SystemdCgroup"),
        &format!("{nvidia}.runtime_type"),
        "containerd.sandboxImage",
        "kubelet.config.evictionHard.memory.available",
        "kubelet.config.featureGates.KubeletPSI",
        "kubelet.config.featureGates.MemoryQoS",
        "kubelet.config.maxPods",
        "kubelet.config.reservedSystemCPUs",
        "kubelet.environment.GOGC",
        "kubelet.flags.cloud-provider",
        "node.address",
    ];
    assert_eq!(lost(&workspace, ""), expected);
    let config = workspace.read("node/var/lib/kubelet/config.yaml");
    let words = ["would lose 16 settings", "kubelet.config.maxPods: 200", "nodeup import", "takeOver.discard"];
    workspace.with("", "--root node --force").exits(2).says(&words);
    assert_eq!(workspace.read("node/var/lib/kubelet/config.yaml"), config);

    // Another value, a null and a flag each state a setting. One gate does not state another.
    let stated = "cluster: {dns: [10.0.0.1]}\nnode: {address: 10.0.0.8}\n\
                  kubelet: {flags: {max-pods: 9}, config: {evictionHard: null, featureGates: {MemoryQoS: false}}}\n\
                  containerd: {runtimes: {nvidia: {binary: /opt/nvidia, default: true}}}\n";
    let discard = |keys: &str| format!("{stated}takeOver: {{discard: [{keys}]}}");
    let some = "kubelet.flags, kubelet.environment.GO, containerd.config.plugins.io.containerd.cri.v1.images";
    assert_eq!(lost(&workspace, &discard(some)), [expected[7], expected[9], expected[12], expected[13]]);
    workspace.with(&discard("maxPods"), "validate").exits(2).says(&["takeOver.discard[0]", "names no setting"]);
    crate::root::apply(&workspace, &discard("kubelet, containerd.sandboxImage, containerd.config"));
}

#[test]
fn mirrors_and_logins_that_would_go_are_listed_and_a_machine_that_has_not_joined_is_not_guarded() {
    let workspace = node(trees::kubeadm);
    let layer = "takeOver: {discard: [cluster, node, kubelet, containerd.config, containerd.sandboxImage]}\n\
                 containerd: {registries: {docker.io: {insecure: true}}, registryMirrors: {quay.io: [other.test]}}";
    assert_eq!(
        lost(&workspace, layer),
        ["containerd.registries.private.test.headers.authorization", "containerd.registryMirrors.docker.io"]
    );

    let workspace = node(trees::kubespray);
    assert!(lost(&workspace, "").contains(&"containerd.registries.mirror.test.auth".into()));
    std::fs::remove_file(workspace.path("node/etc/kubernetes/kubelet.conf")).unwrap();
    workspace.with("", "--root node --dry-run").exits(0);
    workspace.run("import --root node").exits(2).says(&["has not joined"]);
}

#[test]
fn a_secret_is_never_embedded_and_the_take_over_waits_for_it() {
    let workspace = node(trees::kubeadm);
    let proxy = "HTTPS_PROXY=http://nodes:hunter2@proxy.test\n";
    workspace
        .write("node/etc/default/kubelet", format!("KUBELET_EXTRA_ARGS=--manifest-url-header=Pin:hunter2\n{proxy}"));
    let (ran, _) = import(&workspace);
    let keys = ["kubelet.config.staticPodURLHeader.Pin", "kubelet.environment.HTTPS_PROXY"];
    ran.says(&["/etc/nodeup/secrets/kubelet.env", &format!("not carried over: {}", keys[0]), "# takeOver:"]);
    assert_eq!(workspace.run("import --root node --output json").hides(SECRET).json()["lost"], json!(keys));
    assert_eq!(lost(&workspace, ""), keys);

    workspace.write("node/etc/nodeup/secrets/kubelet.env", proxy);
    assert_eq!(lost(&workspace, ""), keys[..1]);
}

#[test]
fn the_running_kubelets_flags_win_and_its_drop_ins_are_merged() {
    let workspace = node(trees::kubeadm);
    let flags = "--config=/var/lib/kubelet/config.yaml\0--config-dir\0/etc/kubelet.d\0-v4\0--seccomp-default\0";
    trees::write(
        &workspace,
        &format!(
            "== /proc/10/status\nName:\tkubelet\nNSpid:\t10\t1\n== /proc/10/cmdline\nkubelet\0--max-pods=1\0\
             == /proc/20/status\nName:\tkubelet\nNSpid:\t20\n== /proc/20/cmdline\n/usr/bin/kubelet\0{flags}\
             == /etc/kubelet.d/a.conf\npodPidsLimit: 4096\n"
        ),
    );
    let (ran, config) = import(&workspace);
    ran.says(&["runs with other flags", "drop-ins in /etc/kubelet.d", "not carried over: node.address"]);
    let fields = ["/maxPods", "/podPidsLimit", "/logging/verbosity", "/seccompDefault"];
    let fields = fields.map(|field| config["kubelet"]["config"].pointer(field).cloned());
    assert_eq!(json!(fields), json!([150, 4096, 4, true]));
}

#[test]
fn an_import_of_containerds_stays_unless_containerd_would_then_ignore_it() {
    let workspace = node(trees::kubeadm);
    let runtime = |plugin: &str, name: &str| {
        format!(
            "[plugins.'io.containerd.{plugin}'.containerd.runtimes.{name}]\nruntime_type = 'io.containerd.{name}.v2'\n"
        )
    };
    workspace.write("node/etc/containerd/config.toml", "version = 2\nimports = ['more/*.toml']");
    workspace.write("node/etc/containerd/more/old.toml", format!("version = 2\n{}", runtime("grpc.v1.cri", "kata")));
    workspace.write("node/etc/containerd/more/new.toml", format!("version = 3\n{}", runtime("cri.v1.runtime", "spin")));
    workspace.write("node/var/lib/dpkg/status", workspace.read("node/var/lib/dpkg/status").replace("1.7.27", "2.1.4"));
    let (ran, config) = import(&workspace);
    ran.says(&["imports = [\"more/*.toml\"]", "new.toml stays in effect"]).hides("not carried");
    assert_eq!(config["containerd"]["runtimes"], json!({"kata": {"type": "io.containerd.kata.v2"}}));
    assert_eq!(lost(&workspace, "containerd: {runtimes: null}"), ["runtime\".containerd.runtimes.kata.runtime_type"]);
}

#[test]
fn a_control_plane_gets_its_section_the_clusters_endpoint_and_its_own_version() {
    let workspace = node(trees::kubeadm);
    let describe = |version: &str, port: u16| {
        let flags = ["--advertise-address=10.0.0.7".to_owned(), format!("--secure-port={port}")];
        let container = json!({"image": format!("r.test/kube-apiserver:v{version}"), "command": flags});
        let manifest = json!({"spec": {"containers": [container]}});
        workspace.write("node/etc/kubernetes/manifests/kube-apiserver.yaml", manifest.to_string());
        let (ran, config) = import(&workspace);
        ran.hides("not carried").hides("not valid");
        workspace.with("", "--root node --dry-run").exits(0);
        json!([config["controlPlane"], config["kubeadm"], config["cluster"]["apiServer"]])
    };
    let admin = "clusters: [{cluster: {server: 'https://all.test:443'}}]\nusers: [{user: {token: hunter2}}]";
    workspace.write("node/etc/kubernetes/admin.conf", admin);
    assert_eq!(describe("1.33.4", 6443), json!([{}, {"install": false}, "https://all.test:443"]));
    assert_eq!(
        describe("1.34.3", 8443),
        json!([{"port": 8443}, {"version": "1.34.3", "install": false}, "https://all.test:443"])
    );
}

#[test]
fn a_kubelet_with_no_certificate_goes_on_logging_in_with_its_kubeconfig() {
    let workspace = node(trees::kubeadm);
    let cluster = "{server: 'https://k8s.test', certificate-authority: /etc/kubernetes/pki/ca.crt}";
    let kubeconfig = format!("clusters: [{{cluster: {cluster}}}]\nusers: [{{user: {{token: {SECRET}}}}}]");
    workspace.write("node/etc/kubernetes/kubelet.conf", kubeconfig);
    workspace.write("node/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--hostname-override=w --rotate-certificates=false");
    let (_, config) = import(&workspace);
    assert_eq!((&config["cluster"]["joinBy"], &config["node"]["name"]), (&json!("kubeconfig"), &json!("w")));
    crate::root::apply(&workspace, "").hides(SECRET);
    assert!(workspace.read("node/etc/kubernetes/kubelet.conf").contains(SECRET));
}

#[test]
fn no_field_of_the_kubelets_cluster_is_lost_in_silence() {
    const KUBECONFIG: &str = "node/etc/kubernetes/kubelet.conf";
    let workspace = node(trees::kubeadm);
    let fields = format!(
        "tls-server-name: front.test, proxy-url: 'http://me:{SECRET}@proxy.test', disable-compression: true, \
         extensions: [{{name: a, extension: {SECRET}}}], insecure-skip-tls-verify: false, server:"
    );
    let plain = workspace.read(KUBECONFIG);
    workspace.write(KUBECONFIG, plain.replace("server:", &fields));
    let keys = ["disable-compression", "extensions", "proxy-url", "tls-server-name"]
        .map(|it| format!("cluster.kubeconfig.{it}"));
    let of_kubeconfig =
        |layer| Vec::from_iter(lost(&workspace, layer).into_iter().filter(|key| key.contains("kubeconfig")));
    assert_eq!(of_kubeconfig(""), keys);
    workspace.write("node/plain.conf", plain);
    let without_token = "apiServer: null, ca: null, bootstrapToken: null";
    let (other, by_kubeadm) = (
        format!("cluster: {{kubeconfig: {{file: /plain.conf}}, {without_token}}}"),
        format!("cluster: {{joinBy: kubeadm, {without_token}}}"),
    );
    assert_eq!(of_kubeconfig(&other), keys);
    assert!(of_kubeconfig(&by_kubeadm).is_empty());

    // The import carries the server's name and the proxy, and lists the others.
    import(&workspace).0.says(&[&format!("not carried over: {}", keys[0]), &format!("not carried over: {}", keys[1])]);
    assert_eq!(lost(&workspace, ""), keys[..2]);
    crate::root::apply(&workspace, &json!({"takeOver": {"discard": keys[..2]}}).to_string()).hides(SECRET);
    let cluster = &yaml(&workspace, KUBECONFIG)["clusters"][0]["cluster"];
    assert!(cluster["tls-server-name"] == "front.test" && cluster["proxy-url"].is_string());
}

#[test]
fn what_nodeup_cannot_run_or_read_is_refused() {
    let workspace = node(trees::kubeadm);
    workspace.write("node/var/lib/kubelet/config.yaml", "maxPods: [");
    assert!(lost(&workspace, "").contains(&"kubelet.config".into()));
    import(&workspace).0.says(&["config.yaml, which cannot be read"]);

    workspace
        .write("node/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--container-runtime-endpoint=unix:///run/crio.sock");
    workspace.run("import --root node").exits(2).says(&["/run/crio.sock", "only containerd"]);
    workspace.run("import --root elsewhere").exits(2).says(&["no kubelet.service"]);
}

#[test]
fn a_take_over_that_leaves_the_join_to_kubeadm_loses_nothing_of_the_kubelets() {
    let by_kubeadm = "cluster: {joinBy: kubeadm, apiServer: null, ca: null, bootstrapToken: null}";
    let keys = lost(&node(trees::kubeadm), by_kubeadm);
    assert!(
        !keys.is_empty() && !keys.iter().any(|key| key.starts_with("kubelet") || key.starts_with("node")),
        "{keys:?}"
    );
}
