//! Variations of the golden control plane.

use std::path::Path;

use serde_json::{Value, json};

use super::{content, merge};
use crate::workspace::Workspace;

const CASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/cases/kops-control-plane");
const CONFIGS: &str = "--conf kube_env.yaml --node-config node.yaml --store store";

fn control_plane(boot: Value, node: Value) -> Workspace {
    let (workspace, case) = (Workspace::new(""), Path::new(CASE));
    std::os::unix::fs::symlink(case.join("store"), workspace.path("store")).unwrap();
    let in_store = "store/igconfig/control-plane/control-plane-a/nodeupconfig.yaml";
    for (name, original, patch) in [("kube_env.yaml", "kube_env.yaml", boot), ("node.yaml", in_store, node)] {
        let mut document: Value = serde_saphyr::from_slice(&std::fs::read(case.join(original)).unwrap()).unwrap();
        merge(&mut document, patch);
        if name == "node.yaml" {
            merge(&mut document, json!({"containerdConfig": {"skipInstall": true, "version": "2.1.4"}}));
        }
        workspace.write(name, document.to_string());
    }
    workspace
}

fn pod(node: Value, facts: Value, name: &str) -> Value {
    let workspace = control_plane(json!({}), node);
    workspace.write("facts.yaml", facts.to_string());
    let rendered = workspace.run(&format!("render {CONFIGS} --facts facts.yaml -o json")).exits(0).json();
    serde_saphyr::from_str(&content(&rendered, &format!("/etc/kubernetes/manifests/{name}.manifest"))).unwrap()
}

fn api_server(settings: Value) -> Value {
    pod(json!({"APIServerConfig": {"KubeAPIServer": settings}}), json!({}), "kube-apiserver")
}

#[test]
fn a_negative_rate_turns_the_limit_off() {
    let node = json!({"ControlPlaneConfig": {"KubeControllerManager": {"kubeAPIQPS": "-1"}}});
    assert!(pod(node, json!({}), "kube-controller-manager").to_string().contains("\"--kube-api-qps=-1\""));
}

#[test]
fn the_audit_logs_folder_is_found_as_go_finds_it() {
    for (path, folder) in [("/var/log/../log/a/a.log", Some("/var/log/a")), ("/audit/", Some("/audit")), ("-", None)] {
        let pod = api_server(json!({"auditLogPath": path}));
        let volume = pod["spec"]["volumes"].as_array().unwrap().iter().find(|it| it["name"] == "auditlogpathdir");
        assert_eq!(volume.and_then(|volume| volume["hostPath"]["path"].as_str()), folder);
    }
}

#[test]
fn a_variables_value_is_text() {
    let pod = api_server(json!({"env": [{"name": "PORT", "value": 80}]}));
    assert_eq!(pod["spec"]["containers"][0]["env"][0], json!({"name": "PORT", "value": "80"}));
}

#[test]
fn the_api_server_does_not_advertise_a_pod_networks_address() {
    let interfaces = json!({"cilium_host": ["fd00:10::9"], "eth0": ["2001:db8::5"]});
    let facts = json!({"interfaces": interfaces, "firstIpv6Address": "2001:db8::5"});
    let pod = pod(json!({"Networking": {"nonMasqueradeCIDR": "::/0"}}), facts, "kube-apiserver");
    assert!(pod.to_string().contains("--advertise-address=2001:db8::5"), "{pod}");
}

#[test]
fn azures_administrator_is_found_among_several_people() {
    let workspace = control_plane(json!({"CloudProvider": "azure"}), json!({"AzureAdminUser": "kops"}));
    let passwd = "ubuntu:x:1000:1000::/home/ubuntu:/bin/sh\nkops:x:1001:1001::/home/kops:/bin/sh\n";
    workspace.write("node/etc/passwd", passwd);
    workspace.write("node/etc/group", "kops:x:1001:\n");
    let changes = workspace.run(&format!("{CONFIGS} --root node --dry-run -o json")).exits(0).changes();
    assert!(changes.contains(&"create /home/kops/.kube/config".into()), "{changes:?}");
}

#[test]
fn the_manifest_lists_an_owned_directory_by_its_path() {
    let listing = control_plane(json!({}), json!({})).run(&format!("render {CONFIGS}")).exits(0).stdout;
    let line = listing.lines().find(|line| line.starts_with("dir ") && line.contains("/.kube")).unwrap();
    assert!(line.contains(" 0700 ") && line.ends_with("/.kube"), "{line}");
}

#[test]
fn a_missing_ca_is_reported_once() {
    let refused = control_plane(json!({}), json!({"CAs": null})).run(&format!("render {CONFIGS}")).exits(2);
    assert_eq!(refused.stderr.matches("there is no kubernetes-ca").count(), 1, "{}", refused.stderr);
}

#[test]
fn probes_that_cannot_pass_without_the_sidecar_are_a_warning() {
    let render = |manifests: Option<Value>, allows: bool| {
        let mut node = json!({"APIServerConfig": {"KubeAPIServer": {"anonymousAuth": allows}}});
        manifests.into_iter().for_each(|manifests| node["staticManifests"] = manifests);
        control_plane(json!({}), node).run(&format!("render {CONFIGS}")).exits(0)
    };
    render(Some(Value::Null), false).says(&["probes will fail", "--anonymous-auth=false"]);
    render(Some(Value::Null), true).hides("probes will fail");
    render(None, false).hides("probes will fail");
}
