//! Where a failed upgrade leaves a control plane, on a directory tree and with a mock of the API server.

use std::net::TcpListener;
use std::time::Duration;

use nodeup_host::Root;
use nodeup_kubeadm::{API_SERVER, Aftermath, Kubeadm, Manifest, Operation, Secrets};
use nodeup_plan::{ADMIN_KUBECONFIG, Plan};
use nodeup_testbed::Authority;
use nodeup_testbed::http::{Response, Server};
use nodeup_types::{GoDuration, Mode, NodePath};
use serde_json::json;

use crate::decide::Case;

/// The upgrade fails after kubeadm has written the API server's manifest with each of these probes. Only `/up` is healthy.
async fn fail_after(probes: &[&str]) -> &'static str {
    let ca = Authority::new("ca", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let (listener, identity) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), ca.server("api", vec!["127.0.0.1".into()]).unwrap());
    let port = listener.local_addr().unwrap().port();
    let api =
        Server::start_tls(listener, &identity, |request| Response::found((request.path != "/down").then_some("{}")))
            .unwrap();

    let directory = tempfile::tempdir().unwrap();
    let root = Root::beneath(directory.path());
    let write = |path: &NodePath, text: String| _ = root.write(path, text.as_bytes(), Mode::PRIVATE).unwrap();
    let manifest = |path: &str| {
        let probe = json!({"httpGet": {"scheme": "HTTPS", "port": port, "path": path}});
        json!({"spec": {"containers": [{"image": "any:v1.33.4", "livenessProbe": probe}]}}).to_string()
    };
    let cluster = json!({"server": api.url(), "certificate-authority": "/ca.crt"});
    write(&NodePath::fixed("/ca.crt"), ca.pem());
    write(&NodePath::fixed(ADMIN_KUBECONFIG), json!({"clusters": [{"cluster": cluster}]}).to_string());
    for component in [API_SERVER, "kube-controller-manager", "kube-scheduler"] {
        write(&Manifest::path(component), manifest("/up"));
    }

    let (mut case, plan) = (Case::new(), Plan::new(GoDuration(Duration::from_millis(300))));
    case.wanted.configuration = None;
    let operation = Operation::Upgrade { version: case.wanted.version.clone(), is_first: false };
    let kubeadm =
        Kubeadm::new(&root, (&plan, &case.wanted), &operation, &case.record, Secrets::default()).await.unwrap();
    kubeadm.begin().unwrap();
    for probe in probes {
        // The kernel's clock for files ticks only every few milliseconds.
        std::thread::sleep(Duration::from_millis(20));
        write(&Manifest::path(API_SERVER), manifest(probe));
    }
    let aftermath = Box::pin(kubeadm.undo()).await;
    let is_as_before = root.text(&Manifest::path(API_SERVER)) == Some(manifest("/up"));
    match (aftermath, is_as_before) {
        (Aftermath::NotBegun, true) => "not begun",
        (Aftermath::Undone { .. }, true) => "undone",
        (Aftermath::Unfinished, false) => "goes forward",
        _ => "broken",
    }
}

#[tokio::test]
async fn a_failed_upgrade_counts_against_the_config_only_if_it_has_touched_a_manifest() {
    assert_eq!(fail_after(&[]).await, "not begun");
    assert_eq!(fail_after(&["/down"]).await, "undone");
    // kubeadm has put the manifest back by itself.
    assert_eq!(fail_after(&["/down", "/up"]).await, "undone");
    assert_eq!(fail_after(&["/up?new"]).await, "goes forward");
}
