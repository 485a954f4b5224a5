//! What kOps' own cases do not reach: release 1.36, the smaller clouds, and the defects of kOps' nodeup that this one
//! does not have.

use serde_json::{Value, json};

use super::{content, entry, render, render_node};

fn assets(names: &[&str]) -> Value {
    let names = ["kubelet", "ecr-credential-provider-linux-amd64"].iter().chain(names);
    json!({"amd64": names.map(|name| format!("{}@https://files.test/{name}", "a".repeat(64))).collect::<Value>()})
}

fn downloads(document: &Value) -> Vec<&str> {
    document["downloads"].as_array().unwrap().iter().map(|download| download["name"].as_str().unwrap()).collect()
}

#[test]
fn containerd_1_gets_config_version_2_and_its_bundle_brings_runc() {
    let node = json!({"Assets": assets(&["cri-containerd-cni-1.7.28-linux-amd64.tar.gz"]), "containerdConfig": {"version": "1.7.28"}});
    let rendered = render_node(node).exits(0).json();
    let config = content(&rendered, "/etc/containerd/config.toml");
    assert!(
        config.contains("version = 2") && config.contains("sandbox_image = ") && !config.contains("cri.v1"),
        "{config}"
    );
    assert!(entry(&rendered, "/usr/sbin/runc")["reference"].as_str().unwrap().starts_with("from containerd 1.7.28"));
}

#[test]
fn only_the_assets_that_the_node_uses_are_downloaded() {
    let all = assets(&["kubectl", "containerd-2.1.4.tar.gz", "runc.amd64", "cni-plugins.tgz", "crictl-v1.tar.gz"]);
    let rendered = render_node(json!({"Assets": all})).exits(0).json();
    assert_eq!(downloads(&rendered), ["containerd", "crictl", "ecr-credential-provider", "kubelet", "runc"]);
    let rendered =
        render(json!({}), json!({"Assets": all, "InstallCNIAssets": true}), json!({"osId": "flatcar"})).exits(0).json();
    assert_eq!(downloads(&rendered), ["cni", "crictl", "ecr-credential-provider", "kubelet"]);
}

#[test]
fn each_cloud_names_the_node_in_its_own_way() {
    let facts =
        json!({"instanceId": "i-1", "cloudHostname": "Web-1.c.test", "privateIpv4": "10.1.2.3", "region": "us-east-1"});
    for (cloud, by_address, name) in [
        ("aws", false, Some("i-1")),
        ("aws", true, Some("ip-10-1-2-3.ec2.internal")),
        ("digitalocean", false, Some("10.1.2.3")),
        ("linode", false, Some("Web-1.c.test")),
        ("openstack", false, None),
    ] {
        let node = json!({"useIPBasedNodeNames": by_address, "KubeletConfig": {"hostnameOverride": "own"}});
        let flags = content(
            &render(json!({"CloudProvider": cloud}), node, facts.clone()).exits(0).json(),
            "/etc/sysconfig/kubelet",
        );
        assert_eq!(flags.split(' ').find_map(|flag| flag.strip_prefix("--hostname-override=")), name, "{cloud}");
    }
}

#[test]
fn openstack_has_its_sections_in_the_cloud_config() {
    let settings = json!({"loadbalancer": {"method": "a;b"}, "monitor": {"maxRetries": 3}, "network": {"publicNetworkNames": ["x", "y"]}});
    let node = json!({"KubeletConfig": {"cloudProvider": ""}, "Openstack": settings});
    let config = content(
        &render(json!({"CloudProvider": "openstack"}), node, json!({})).exits(0).json(),
        "/etc/kubernetes/cloud.config",
    );
    for lines in [
        "lb-method = \"a;b\"",
        "monitor-max-retries = 3",
        "[Networking]\npublic-network-name = x\npublic-network-name = y",
    ] {
        assert!(config.contains(lines), "{config}");
    }
}

#[test]
fn a_hook_follows_what_it_requires_unless_that_could_close_a_cycle() {
    let hook = |name, requires: &[&str], before: &[&str]| json!({"name": name, "requires": requires, "before": before, "manifest": "ExecStart=/bin/true"});
    let hooks = [
        hook("a", &["docker.service", "b.service", "multi-user.target", "unknown.service"], &["kubelet.service"]),
        hook("b", &["a.service", "kubelet.service"], &[]),
        hook("c", &["docker.service"], &["network.target"]),
    ];
    let rendered = render_node(json!({"Hooks": [hooks]})).exits(0).json();
    let after = |name| {
        content(&rendered, name).lines().filter_map(|line| line.strip_prefix("After=")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(["a.service", "b.service", "c.service"].map(after), ["docker.service b.service", "", ""]);
}

#[test]
fn a_broken_hook_is_a_warning() {
    let hooks = json!([[{"manifest": "ExecStrat=/bin/true"}, {"name": "a b", "manifest": "ExecStart=/bin/true"}, {"name": "idle"}]]);
    let rendered = render_node(json!({"Hooks": hooks})).exits(0).says(&[
        "did you mean `ExecStart`",
        "\"a b.service\"",
        "nothing to run",
    ]);
    assert_eq!(entry(&rendered.json(), "kops-hook-0-ig.service")["running"], true);
}

#[test]
fn a_flag_with_a_space_stays_one_word() {
    let rendered = render_node(json!({"KubeletConfig": {"rootDir": "/mnt/my $disk"}})).exits(0).json();
    assert!(content(&rendered, "/etc/sysconfig/kubelet").contains(r#" \"--root-dir=/mnt/my \$disk\" "#));
}

#[test]
fn a_hidden_file_asset_and_a_containers_secret_are_not_shown() {
    let container = json!({"image": "r.test/join:1", "environment": {"API_TOKEN": "zq7", "REGION": "north"}});
    let asset = json!({"name": "token", "path": "/etc/agent/token", "content": "zq7", "mode": "0600"});
    let login = json!({"name": "docker", "content": r#"{"auths": {"r.test": {"auth": "zq7zq7"}}}"#});
    let unit = json!({"name": "unit", "manifest": "Environment=DB_PASSWORD=zq7\nExecStart=/bin/true"});
    let node = json!({"FileAssets": [asset, login], "Hooks": [[{"name": "join", "execContainer": container}, unit]]});
    let workspace = super::worker(json!({}), node, json!({}));
    for command in ["--dry-run", "render", "render -o json"] {
        let ran = workspace.run(&format!("{command} {}", super::BOTH)).exits(0).hides("zq7");
        ran.says(&["/etc/agent/token", "REGION=north", "--env-file /etc/sysconfig/kops-hooks/join.service"]);
    }
}

#[test]
fn the_kubelet_gets_what_kops_1_37_gives_it() {
    let kubelet = json!({
        "clusterDNS": "169.254.20.10,100.64.0.10", "kubeAPIBurst": 200, "nodeStatusReportFrequency": "7s",
        "cgroupDriver": "cgroupfs", "runtimeCgroups": "/runtime",
    });
    let facts = json!({"instanceId": "4711", "privateIpv4": "192.0.2.9", "osId": "amzn", "osVersionId": "2027"});
    let ran = render(json!({"CloudProvider": "digitalocean"}), json!({"KubeletConfig": kubelet}), facts);
    let rendered = ran.exits(0).hides("warning").hides("runtime.slice").says(&["SystemdCgroup = false"]).json();
    let config: Value = serde_saphyr::from_str(&content(&rendered, "/var/lib/kubelet/kubelet.conf")).unwrap();
    assert_eq!(
        ["providerID", "clusterDNS", "kubeAPIBurst", "nodeStatusReportFrequency"].map(|field| config[field].clone()),
        [json!("digitalocean://4711"), json!(["169.254.20.10", "100.64.0.10"]), json!(200), json!("7s")]
    );
    render_node(json!({})).exits(0).says(&["*.dkr-ecr.*.on.aws"]);
}

#[test]
fn kops_1_36_gets_config_version_3_and_a_misplaced_addition_is_named() {
    let additions = json!({r#"plugins."io.containerd.grpc.v1.cri".containerd.snapshotter"#: "native"});
    let containerd = json!({"version": "2.3.4", "configAdditions": additions});
    let ran = render_node(json!({"usesLegacyGossip": false, "containerdConfig": containerd})).exits(0);
    ran.says(&["version = 3", r#"write plugins."io.containerd.cri.v1.images".snapshotter"#]);
    render_node(json!({"containerdConfig": {"version": "2.3.4"}})).exits(0).says(&["version = 4"]);
}

#[test]
fn the_dns_addresses_are_read_as_the_kubelets_flag_reads_them() {
    for (text, addresses, warns) in [
        (r#" "10.0.0.10", 'FD00:0::A'"#, json!(["10.0.0.10", "fd00::a"]), false),
        ("", json!([]), false),
        ("dns.test,10.0.0.10", json!(["10.0.0.10"]), true),
    ] {
        let ran = render_node(json!({"KubeletConfig": {"clusterDNS": text}})).exits(0);
        let config: Value = serde_saphyr::from_str(&content(&ran.json(), "/var/lib/kubelet/kubelet.conf")).unwrap();
        assert_eq!((&config["clusterDNS"], ran.stderr.contains("is no IP address")), (&addresses, warns), "{text}");
    }
}
