//! What a native config becomes on the machines that people have.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::root::{apply, set_up};
use crate::workspace::{MINIMAL, RunResult, Workspace};

fn on(facts: Value, layer: &str, command: &str) -> RunResult {
    let workspace = Workspace::new(MINIMAL);
    workspace.write("facts.yaml", facts.to_string());
    workspace.with(layer, &format!("{command} --facts facts.yaml"))
}

fn os(id: &str, version: &str) -> Value {
    json!({"osId": id, "osVersionId": version})
}

#[test]
fn an_old_glibc_gets_the_static_containerd_and_rhel_10_its_modules() {
    for (id, version, is_old) in
        [("rocky", "8.10", true), ("rocky", "9.6", false), ("debian", "11", true), ("debian", "", false)]
    {
        let rendered = on(os(id, version), "", "render").exits(0);
        assert_eq!(rendered.stdout.contains("containerd-static-"), is_old, "{id} {version}");
    }
    on(os("rocky", "8.10"), "containerd: {version: 1.7.24}", "render").exits(0).hides("containerd-static-");
    on(os("rocky", "10.0"), "", "--dry-run").exits(0).says(&["kernel-modules-extra"]);
    on(os("rocky", "9.6"), "", "--dry-run").exits(0).hides("kernel-modules-extra");
}

#[test]
fn a_ca_goes_where_the_distribution_looks_and_each_marker_starts_a_line() {
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    let saved = format!("\u{feff}{}{pem}", pem.trim_end());
    let layer = json!({"trust": {"ca": [saved]}}).to_string();
    let suse = json!({"osId": "sles", "osVersionId": "15.6", "osIdLike": ["suse"]});
    on(suse, &layer, "render")
        .exits(0)
        .says(&["/etc/pki/trust/anchors/nodeup-1.crt", &pem.repeat(2)])
        .hides("\u{feff}");
    on(os("azurelinux", "3.0"), &layer, "render")
        .exits(0)
        .says(&["/etc/pki/ca-trust/source/anchors", "update-ca-trust"]);

    let encoded = json!({"trust": {"ca": [{"base64": STANDARD.encode(&saved)}]}}).to_string();
    on(json!({}), &encoded, "render").exits(0).says(&[&pem.repeat(2)]).hides("\u{feff}");

    let (_releases, workspace) = set_up();
    workspace.write("node/etc/ca.pem", &saved);
    apply(&workspace, "containerd: {registries: {r.test: {ca: {file: /etc/ca.pem}}}}");
    assert_eq!(workspace.read("node/etc/containerd/certs.d/r.test/ca.crt").trim_end(), pem.repeat(2).trim_end());
}

#[test]
fn user_data_keeps_the_public_roots_of_fedora_and_suse_beside_a_trusted_ca() {
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    let command =
        format!("userdata --format shell --agent-url https://a.test/nodeup --agent-sha256 {}", "1".repeat(64));
    let layer = json!({"trust": {"ca": [pem]}}).to_string();
    let script = Workspace::new(MINIMAL).with(&layer, &format!("{command} --embed-secrets")).exits(0).stdout;
    let read = script.lines().find(|line| line.contains("cat /etc/ssl/certs/ca-certificates.crt")).unwrap();
    for bundle in ["/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem"] {
        assert!(read.split(' ').any(|word| word == bundle), "{read}");
    }
}

#[test]
fn an_upgrade_removes_the_sysctl_file_that_sorted_too_early() {
    let workspace = Workspace::new("");
    let stored = include_bytes!("../../../../testdata/state/7425cb7.tar.gz");
    tar::Archive::new(flate2::read::GzDecoder::new(&stored[..])).unpack(workspace.path("")).unwrap();
    assert!(workspace.has("upgraded/etc/sysctl.d/99-nodeup.conf"));
    workspace.run("--root upgraded --facts debian-13-amd64 --conf first.yaml --conf second.yaml").exits(0);
    assert!(!workspace.has("upgraded/etc/sysctl.d/99-nodeup.conf"));
    assert!(workspace.read("upgraded/etc/sysctl.d/zz-nodeup.conf").contains("net.ipv4.ip_forward = 1"));
}

#[test]
fn an_ipv6_nodes_interface_takes_advertisements_before_it_forwards() {
    let layer = "cluster: {networks: ['fd00:10::/108']}\nnode: {interface: eth0.7}";
    let facts = |networkd: bool| json!({"systemdNetworkd": networkd, "interfaces": {"eth0.7": ["fd00::1"]}});
    let rendered = on(facts(false), layer, "render").exits(0).stdout;
    let place = |line: &str| rendered.find(line).unwrap();
    assert!(place("net.ipv6.conf.eth0/7.accept_ra = 2") < place("net.ipv6.conf.all.forwarding = 1"));
    on(facts(true), layer, "render").exits(0).hides("eth0/7");
}

#[test]
fn sysctls_sort_last_and_bring_their_modules() {
    let layer = "sysctls: {net.netfilter.nf_conntrack_max: 9, 'net.ipv4.conf.lxc*.rp_filter': 0}";
    let words = ["/etc/sysctl.d/zz-nodeup.conf", "br_netfilter\nnf_conntrack\n", "net.ipv4.conf.lxc*.rp_filter = 0"];
    on(json!({}), layer, "render").exits(0).says(&words);
}

#[test]
fn a_kubelet_that_exits_on_cgroup_v1_is_refused_there() {
    let (v1, new) = (json!({"cgroupVersion": 1}), "kubelet: {version: 1.35.0");
    on(v1.clone(), &format!("{new}}}"), "validate").exits(2).says(&["cgroup v1", "failCgroupV1: false"]);
    on(v1.clone(), &format!("{new}, flags: {{fail-cgroupv1: false}}}}"), "validate").exits(0);
    on(v1.clone(), "", "validate").exits(0);

    let (_releases, workspace) = set_up();
    workspace.write("facts.yaml", v1.to_string());
    workspace.write("node/etc/motd", "");
    workspace
        .with("kubelet: {config: {failCgroupV1: true}}", "--root node --facts facts.yaml")
        .exits(2)
        .says(&["cgroup v1"]);
    assert!(!workspace.has("node/etc/systemd") && !workspace.has("node/usr"));
}

#[test]
fn a_tree_keeps_swap_off_is_warned_of_firewalld_and_loses_an_outdated_checkpoint() {
    let (_releases, workspace) = set_up();
    workspace.write("node/etc/systemd/system/multi-user.target.wants/firewalld.service", "");
    workspace.write("node/var/lib/kubelet/cpu_manager_state", r#"{"policyName": "none"}"#);
    apply(&workspace, "node: {swap: false}").says(&["firewalld is enabled"]);
    // This stops zram's unit and an enabled swapfile.swap, whichever target wants them.
    assert!(workspace.read("node/etc/systemd/system/swap.d/nodeup.conf").contains("ConditionPathExists=!/\n"));
    let mask = std::fs::read_link(workspace.path("node/etc/systemd/system/swap.target")).unwrap();
    assert!(mask.as_os_str() == "/dev/null" && workspace.has("node/var/lib/kubelet/cpu_manager_state"));

    let layer = "kubelet: {config: {cpuManagerPolicy: static, reservedSystemCPUs: '0'}}\nhooks: [{name: firewalld, masked: true}]";
    apply(&workspace, layer).says(&["remove-checkpoint"]).hides("firewalld is enabled");
    assert!(!workspace.has("node/var/lib/kubelet/cpu_manager_state"));
}

#[test]
fn a_daemon_restarts_for_each_file_that_it_reads_at_its_start() {
    let runc = "plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc";
    let toml = format!("imports = ['more/*.toml']\n{runc}.base_runtime_spec = '/etc/base.json'");
    let settings = json!({"containerd": {"config": toml}, "kubelet": {"flags": {"config-dir": "/etc/kubelet.d"}}});
    let workspace = Workspace::new(&format!("{MINIMAL}---\n{settings}"));
    let restarted = |layer: &str| {
        let report = workspace.with(layer, "--dry-run --against base.yaml --output json").exits(0).json();
        Vec::from_iter(report["units"].as_array().unwrap().iter().map(|unit| unit["name"].as_str().unwrap().to_owned()))
    };
    for (path, units) in [
        ("/etc/containerd/conf.d/a.toml", &["containerd.service"][..]),
        ("/etc/containerd/more/a.toml", &["containerd.service"]),
        ("/etc/base.json", &["containerd.service"]),
        ("/etc/kubelet.d/pods.conf", &["kubelet.service"]),
        ("/etc/kubelet.d/README", &[]),
    ] {
        let header = "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration}";
        let content = if path.ends_with(".conf") { header } else { "# a" };
        assert_eq!(restarted(&format!("files: [{{path: {path}, content: '{content}'}}]")), units, "{path}");
    }
    let driver = json!({"containerd": {"config": format!("{runc}.options.SystemdCgroup = false")}});
    assert_eq!(restarted(&driver.to_string()), ["containerd.service", "kubelet.service"]);
    workspace.with("", "render").exits(0).says(&["dir     - -            /etc/kubelet.d"]);
}

#[test]
fn an_empty_table_of_logins_is_no_secret_and_a_change_beside_it_is_seen() {
    let workspace = Workspace::new(MINIMAL);
    let layer = |score: i32| {
        let toml = format!("oom_score = {score}\n[plugins.'io.containerd.cri.v1.images'.registry.auths]");
        json!({"containerd": {"config": toml}}).to_string()
    };
    workspace.with(&layer(-10), "render --out golden").exits(0);
    workspace.with(&layer(-10), "render --check golden").exits(0);
    workspace.with(&layer(-20), "render --check golden").exits(3).says(&["oom_score = -20"]);
}

#[test]
fn each_setting_is_written_as_its_reader_needs_it() {
    let runtimes = "containerd: {runtimes: {nvidia: {binary: /usr/bin/nv}, kata: {type: io.containerd.kata.v2}}}";
    let mirror = "containerd: {registryMirrors: {a.test: [{endpoint: m.test, capabilities: [pull], dialTimeout: 2s}]}}";
    let old = "containerd:\n  config: |\n    version = 2\n    [plugins.'io.containerd.grpc.v1.cri']\n    \
               sandbox_image = 'r.test/pause:9'\n    registry = {config_path = '', auths = {}}";
    for (layer, words) in [
        ("kubelet: {config: {evictionHard: {}}}", "evictionHard: {}\n"),
        ("hooks: [{name: a, run: \"\\n#!/bin/bash\\ntrue\"}]", "<==\n#!/bin/bash\n"),
        (runtimes, "nvidia.options]\nBinaryName = \"/usr/bin/nv\"\nSystemdCgroup = true\n"),
        (mirror, "capabilities = [\"pull\"]\ndial_timeout = \"2s\"\n"),
        ("", "imports = [\"/etc/containerd/conf.d/*.toml\"]\n"),
        (old, "sandbox = \"r.test/pause:9\"\n"),
        (old, "config_path = \"/etc/containerd/certs.d\"\n"),
    ] {
        on(json!({}), layer, "render").exits(0).says(&[words]).hides("kata.options").hides("warning");
    }
    let import = "containerd: {version: 1.7.28, config: \"imports = ['/etc/a.toml']\"}\n\
                  files: [{path: /etc/a.toml, content: \"[plugins.'io.containerd.grpc.v1.cri'.containerd]\"}]";
    on(json!({}), import, "validate").exits(2).says(&["replace every setting"]);
    let drop_in = |content: &str| json!({"files": [{"path": "/etc/containerd/conf.d/a.toml", "content": content}]});
    let newer = format!("{}\n---\ncontainerd: {{config: 'version = 3', version: 2", drop_in("version = 4"));
    on(json!({}), &format!("{newer}.3.4}}"), "render").exits(0).hides("version = 3");
    on(json!({}), &format!("{newer}.1.9}}"), "validate").exits(2).says(&["a version above 3"]);
    let elsewhere = drop_in("plugins.'io.containerd.cri.v1.images'.registry.config_path = '/etc/hosts.d'");
    on(json!({}), &format!("{elsewhere}\n---\n{mirror}"), "validate").exits(2).says(&["would not read the mirrors"]);
}
