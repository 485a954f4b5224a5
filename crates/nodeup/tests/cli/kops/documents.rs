use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nodeup_types::Sha256Digest;
use serde_json::{Value, json};

use super::{BOTH, NODE, content, entry, render, render_node, worker};
use crate::workspace::finish;

const IN_STORE: &str = "state/example.test/igconfig/node/workers/nodeupconfig.yaml";

#[test]
fn documents_are_decoded_as_go_decodes_them() {
    let workspace = worker(json!({}), json!({}), json!({}));
    let more = "ntpunmanaged: yes\nFILEASSETS:\n- {Path: /etc/a, content: 12, mode: 604}\n- {name: b, content: YQ==, isBase64: on}\n\
                KubeProxy: null\n";
    workspace.write("node.yaml", format!("{NODE}{more}"));
    let rendered = workspace.run(&format!("render {BOTH} -o json")).exits(0).hides("warning").json();
    assert_eq!((content(&rendered, "/etc/a"), &entry(&rendered, "/etc/a")["mode"]), ("12".into(), &json!("0604")));
    assert_eq!(content(&rendered, "/srv/kubernetes/assets/b"), "a");
    for absent in ["chrony.service", "/etc/kubernetes/manifests/kube-proxy.manifest"] {
        assert_eq!(entry(&rendered, absent), Value::Null);
    }
}

#[test]
fn an_unknown_field_is_a_warning_and_a_wrong_type_an_error() {
    render_node(json!({"KubeletConfig": {"maxPod": 3}, "FromTheFuture": 1}))
        .exits(0)
        .says(&["did you mean maxPods?", "FromTheFuture"]);
    render_node(json!({"KubeletConfig": {"maxPods": "many"}})).exits(2).says(&["KubeletConfig.maxPods", "node.yaml:"]);
}

#[test]
fn what_would_half_configure_a_node_is_refused() {
    for (node, words) in [
        (json!({"usesLegacyGossip": true}), "protokube"),
        (json!({"channels": ["s3://state/addons"]}), "1.35 or older"),
        (json!({"Assets": {"amd64": []}}), "no kubelet for amd64"),
        (json!({"KeypairIDs": null}), "no ID for kubernetes-ca"),
        (json!({"FileAssets": [{"path": "/etc/sysconfig/kubelet"}]}), "writes /etc/sysconfig/kubelet itself"),
        (json!({"FileAssets": [{"name": "../../etc/shadow"}]}), "holds `..`"),
        (json!({"Hooks": [[{"name": "kubelet", "enabled": false}]]}), "writes kubelet.service itself"),
        (json!({"packages": ["--allow-unauthenticated"]}), "not a package's name"),
        (json!({"containerdConfig": {"registryMirrors": {"a.test": ["localhost:5000"]}}}), "localhost:5000"),
        (json!({"containerdConfig": {"registryMirrors": {"a.test": ["http://a:PORT"]}}}), "\"http://a:PORT\""),
    ] {
        render_node(node).exits(2).says(&[words]);
    }
    render(json!({"InstanceGroupRole": "Etcd"}), json!({}), json!({})).exits(2).says(&["\"Etcd\""]);
    render(json!({}), json!({}), json!({"osId": "debian", "osVersionId": "10"})).exits(2).says(&["debian 10"]);
}

/// kOps' nodeup retried for ever on an OS that was not in its list (<https://github.com/kubernetes/kops/issues/14973>).
#[test]
fn an_os_that_is_like_a_known_one_goes_on_with_a_warning() {
    let facts = json!({"osId": "almalinux", "osVersionId": "9.4", "osIdLike": ["rhel", "fedora"]});
    let rendered = render(json!({}), json!({}), facts).exits(0).says(&["set up as rhel 9"]).json();
    assert_eq!(entry(&rendered, "chronyd.service")["running"], true);
}

/// After a cluster update, the hash in the user data may no longer match the stored config
/// (<https://github.com/kubernetes/kops/issues/14249>).
#[test]
fn the_config_is_found_in_the_store_and_checked_against_its_hash() {
    let hash = |text: &str| STANDARD.encode(Sha256Digest::of(text).as_bytes());
    let workspace = worker(json!({"NodeupConfigHash": hash(NODE)}), json!({}), json!({}));
    workspace.write(IN_STORE, NODE);
    workspace.run("validate --conf kube_env.yaml --store state/example.test/").exits(0);
    let store = format!("file://{}", workspace.path("state").display());
    finish(workspace.command("validate --conf kube_env.yaml").env("KOPS_STATE_STORE", store), "").exits(0);

    let updated = format!("{NODE}\n");
    workspace.write(IN_STORE, &updated);
    workspace.write("root/etc/os-release", "ID=debian\nVERSION_ID=13\n");
    for (command, status) in [("validate", 2), ("--root root", 1)] {
        let ran = workspace.run(&format!("{command} --conf kube_env.yaml --store state/example.test"));
        ran.exits(status).says(&[&hash(NODE), &hash(&updated), "rolling-update"]);
    }
    assert!(!workspace.has("root/etc/sysconfig"));
}

#[test]
fn a_boot_config_that_cannot_be_parsed_gets_its_syntax_error() {
    let workspace = worker(json!({}), json!({}), json!({}));
    workspace.write("kube_env.yaml", "```yaml\nCloudProvider: aws\n```\n");
    workspace.run("validate --conf kube_env.yaml --store state").exits(2).says(&["a Markdown code fence"]);
}

#[test]
fn no_value_in_any_place_makes_it_panic() {
    fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
        value.as_object().into_iter().flatten().for_each(|(key, field)| pointers(field, format!("{at}/{key}"), found));
        value.as_array().into_iter().flatten().take(1).for_each(|item| pointers(item, format!("{at}/0"), found));
        found.push(at);
    }
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/cases/kops-control-plane");
    let control_plane =
        std::fs::read_to_string(format!("{case}/store/igconfig/control-plane/control-plane-a/nodeupconfig.yaml"));
    let workspace = worker(json!({}), json!({}), json!({}));
    let odd = [json!(null), json!(""), json!("\n/é\"$%"), json!(-1), json!([null]), json!({})];
    for (boot, node) in [("kube_env.yaml".into(), NODE), (format!("{case}/kube_env.yaml"), &control_plane.unwrap())] {
        let (document, mut places): (Value, _) = (serde_saphyr::from_str(node).unwrap(), Vec::new());
        pointers(&document, String::new(), &mut places);
        let each = if std::env::var_os("NODEUP_SLOW").is_some() { odd.len() } else { 1 };
        for (index, place) in places.iter().enumerate() {
            for value in odd.iter().cycle().skip(index).take(each) {
                let mut changed = document.clone();
                *changed.pointer_mut(place).unwrap() = value.clone();
                workspace.write("node.yaml", changed.to_string());
                let ran =
                    workspace.run(&format!("validate --conf {boot} --node-config node.yaml --store {case}/store"));
                assert!(matches!(ran.status, 0 | 2), "{place} = {value}: {}", ran.stderr);
            }
        }
    }
}
