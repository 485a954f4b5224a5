//! Real containerd, pulling from real registries that require certificates, logins or headers.

use std::sync::{Arc, Mutex};

use nodeup_testbed::http::{Response, Server};
use nodeup_testbed::{Authority, Cluster, PrivateRegistry, RegistryAuth, RegistryOptions, sha256};
use serde_json::json;

use crate::doctor::doctor;
use crate::world::{CONTAINERD, KUBELET, World, layers};

pub(crate) const RECORDING_MIRROR: &str = "registry.test:5099";
const HEADER: &str = "Bearer zq7-header";

/// Starts a mirror that asks everyone for a login or, beneath `/v2/broken`, has no image. It records the head of each
/// request, in lower case.
pub(crate) fn recording_mirror(cluster: &Cluster) -> (Server, Arc<Mutex<String>>) {
    let recorded = Arc::new(Mutex::new(String::new()));
    let log = recorded.clone();
    let server = Server::start(cluster.listen(5099).unwrap(), move |request| {
        let headers: String = request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        log.lock().unwrap().push_str(&format!("{} {}\n{headers}", request.method, request.target).to_lowercase());
        if request.path.contains("/v2/broken") {
            Response::new(404, r#"{"errors": []}"#)
        } else {
            Response::new(401, r#"{"errors": []}"#).header("WWW-Authenticate", "Basic")
        }
    });
    (server.unwrap(), recorded)
}

/// Only a real pull shows that containerd applies a setting. This covers a mirror with a login
/// (<https://github.com/kubernetes/kops/issues/12916>), mirrors under the transfer service
/// (<https://github.com/containerd/containerd/issues/12415>), no fallback to upstream
/// (<https://github.com/k3s-io/k3s/issues/8975>), and TLS settings for a registry with no mirror
/// (<https://github.com/rancher/rke2/issues/5658>).
#[test]
#[ignore = "needs root on Linux"]
fn containerd_pulls_from_registries_that_require_certificates_logins_and_headers() {
    let world = World::bare();
    let (node, cluster) = (&world.node, &world.cluster);
    let (_mirror, recorded) = recording_mirror(cluster);
    let authority = Authority::new("registries", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let tls = RegistryOptions { authority: Some(&authority), ..RegistryOptions::default() };
    let start = |port, options| cluster.start_registry(port, options).unwrap();
    let mutual = start(5001, RegistryOptions { checks_clients: true, ..tls });
    let token = start(5002, RegistryOptions { auth: RegistryAuth::Token, ..tls });
    let cache = start(5003, RegistryOptions { auth: RegistryAuth::BasicLogin, is_cache: true, ..tls });
    let header = start(5004, RegistryOptions { auth: RegistryAuth::Header, ..RegistryOptions::default() });
    let unchecked = start(5005, tls);
    let plain = start(5006, RegistryOptions::default());
    let provided = start(5007, RegistryOptions { auth: RegistryAuth::BasicLogin, ..tls });

    let (user, password, client) =
        (PrivateRegistry::USER, PrivateRegistry::PASSWORD, authority.client("n", "").unwrap());
    node.write("/run/ca.pem", authority.pem(), 0o644).unwrap();
    node.write("/run/key.pem", client.key.serialize_pem(), 0o600).unwrap();
    node.write("/run/password", format!("{password}\n"), 0o600).unwrap();
    node.write("/run/header", HEADER, 0o600).unwrap();
    let provider = r#"#!/bin/sh
        host=$(sed 's/.*"image":"\([^/]*\).*/\1/')
        printf '{"apiVersion":"credentialprovider.kubelet.k8s.io/v1","kind":"CredentialProviderResponse",
          "cacheKeyType":"Registry","auth":{"%s":{"username":"%s","password":"%s"}}}' "$host" "$1" "$LOGIN""#;
    let download = json!({"urls": [cluster.publish("provider", provider)], "sha256": sha256(provider)});
    let ca = json!({"file": "/run/ca.pem"});
    let base = json!({
        "containerd": {
            "sandboxImage": "cloud.test/pause:1",
            "registryMirrors": {
                "cloud.test": [&provided.host],
                "tied.test": [format!("http://{RECORDING_MIRROR}"), &provided.host],
                "token.test": [format!("http://{RECORDING_MIRROR}"), format!("{}/v2/mirror/images", token.host)],
                "header.test": [{"endpoint": format!("http://{}/v2", header.host), "overridePath": false}],
                "registry.k8s.io": [&cache.host],
                &plain.host: [format!("http://{RECORDING_MIRROR}/v2/broken")],
            },
            "registries": {
                "registry.k8s.io": {"fallback": false},
                RECORDING_MIRROR: {"headers": {"X-Pool": "batch"}},
                &mutual.host: {
                    "ca": authority.pem(),
                    "client": {"cert": client.certificate.pem(), "key": {"file": "/run/key.pem"}},
                },
                &token.host: {"ca": ca},
                &cache.host: {"ca": ca},
                &provided.host: {"ca": ca},
                &header.host: {"headers": {"Authorization": {"file": "/run/header"}}},
                &unchecked.host: {"insecure": true},
                &plain.host: {"insecure": true},
            },
        },
        "kubelet": {"credentialProviders": [
            {
                "name": "logins", "download": download, "matchImages": ["clo*.test", "tied.test", &provided.host],
                "args": [user], "env": [{"name": "LOGIN", "value": {"file": "/run/password"}}],
            },
            {
                "name": "for-pods", "download": download, "matchImages": ["pods.test"],
                "tokenAttributes": {
                    "serviceAccountTokenAudience": "a", "cacheType": "Token", "requireServiceAccount": true,
                },
            },
        ]},
    });
    let logins = json!({"containerd": {"registries": {
        &token.host: {"auth": {"username": user, "password": {"file": "/run/password"}}},
        &cache.host: {"auth": {"username": user, "password": password}},
    }}});
    let layer = |version: &str, more: &[&serde_json::Value], registries: &[&str], image: &str| {
        cluster.publish_image(image, &[]).unwrap();
        let images: Vec<_> = registries.iter().map(|host| json!({"name": format!("{host}/{image}:1")})).collect();
        let own = json!({"containerd": {"version": version}, "images": images});
        let all: Vec<String> = [&base, &own].iter().chain(more).map(ToString::to_string).collect();
        layers(&all.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let assert_served = |registry: &PrivateRegistry, path: &str| {
        let log = registry.log().unwrap();
        assert!(log.lines().any(|line| line.contains(path) && line.contains("\" 200 ")), "{path}:\n{log}");
    };

    for version in ["1.7.24", "2.1.9"] {
        // With no login in config.toml, containerd 2.1 pulls through its transfer service.
        let (image, hosts) =
            (format!("a{version}"), [&mutual.host, &unchecked.host, &plain.host, "header.test", "tied.test"]);
        world.apply(&layer(version, &[], &hosts, &image));
        for registry in [&mutual, &unchecked, &plain, &header, &provided] {
            assert_served(registry, &format!("/v2/{image}/manifests/1"));
        }

        let (image, no_fallback) =
            (format!("b{version}"), json!({"containerd": {"registries": {&plain.host: {"fallback": false}}}}));
        let container = json!({"image": format!("token.test/{image}:1"), "command": ["/bin/true"]});
        let hook = json!({"hooks": [{"name": "private", "execContainer": container}]});
        let with_logins = layer(version, &[&logins, &no_fallback, &hook], &["registry.k8s.io"], &image);
        world.configure(&with_logins);
        let shown = node.sh("nodeup --dry-run --conf /run/node.yaml 2>&1").unwrap();
        assert!(
            shown.contains("+password = \"<secret, from the file /run/password>\"") && !shown.contains("zq7"),
            "{shown}"
        );
        let ran = world.apply(&with_logins);
        assert!(!ran.log.contains("zq7") && !ran.units().contains(&format!("restart {KUBELET}")), "{}", ran.log);
        assert_served(&token, &format!("/v2/mirror/images/{image}/manifests/1?ns=token.test"));
        assert_served(&cache, &format!("/v2/{image}/manifests/1"));
        world.assert_idempotent(&with_logins, &[CONTAINERD, KUBELET]);
        cluster.run_pod(node, &format!("v{}", &version[..1]), &format!("cloud.test/{image}:1")).unwrap();

        // The registry has the image, and is not asked.
        let (before, short_wait) = (plain.log().unwrap(), json!({"wait": {"timeout": "3s"}}));
        let broken = layer(version, &[&logins, &no_fallback, &hook, &short_wait], &[&plain.host], &image);
        world.run(&broken, &[]).assert_fails(1, &["cannot pull", "not found"]);
        assert_eq!(plain.log().unwrap(), before);
        world.apply(&with_logins);
    }
    let address = node.address().to_string();
    assert_eq!(
        cluster
            .registry_log()
            .unwrap()
            .iter()
            .find(|line| line.starts_with(&address) && !line.contains("/nodeup/probe/")),
        None
    );
    assert_eq!(node.sh("journalctl --no-pager | grep zq7 || true").unwrap(), "");
    let recorded = recorded.lock().unwrap().clone();
    assert!(
        ["ns=token.test", "ns=tied.test", "x-pool: batch"].iter().all(|words| recorded.contains(words)),
        "{recorded}"
    );
    assert!(!recorded.contains("authorization"), "{recorded}");
    assert_eq!(node.sh("grep -rl zq7 /etc | xargs stat -c %a | sort -u").unwrap(), "600\n");

    // A changed secret reaches only what reads it, and a secret whose source is gone leaves its file as it is.
    node.write("/run/header", "Bearer zq7-other", 0o600).unwrap();
    node.sh("rm /run/password").unwrap();
    let ran = world.run_as_configured(&[]);
    assert!(
        ran.status == 0 && ran.units().is_empty() && ran.warns("keeping /etc/containerd/config.toml"),
        "{}",
        ran.log
    );
    assert!(node.read("/etc/containerd/certs.d/header.test/hosts.toml").unwrap().contains("zq7-other"));

    // `doctor` can log in to every registry that containerd can.
    let hosts = [&mutual.host, &unchecked.host, "header.test", "token.test", "registry.k8s.io"];
    let found = doctor(node, &hosts.map(|host| format!("--image {host}/busybox:1")).join(" "));
    for registry in [&mutual, &unchecked, &header, &token, &cache, &provided] {
        found.assert("ok", &format!("{}/v2", registry.host));
    }
    found.assert("failed", &format!("{RECORDING_MIRROR}/v2 answers 401"));
}
