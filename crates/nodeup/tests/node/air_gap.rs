//! Bundles, and downloads from a registry.

use nodeup_testbed::{ARCH, Authority, Node, PrivateRegistry, RegistryAuth, RegistryOptions, sha256};
use serde_json::{Value, json};

use crate::pool::create;
use crate::world::{World, layers, minimal};

/// Leaves the node a route to its API server alone.
pub(crate) fn cut_off(cluster: &nodeup_testbed::Cluster, node: &Node) {
    cluster.stop_file_server();
    node.sh("ip route add unreachable 10.77.0.2").unwrap();
}

/// Gives its digest.
fn push_manifest(world: &World, name: &str, manifest: &Value) -> String {
    let (url, kind) = (world.cluster.registry_url(), manifest["mediaType"].as_str().unwrap());
    world.node.sh(&format!("curl -fsS -XPUT -H 'Content-Type: {kind}' -d '{manifest}' {url}/v2/{name}")).unwrap();
    format!("sha256:{}", sha256(manifest.to_string()))
}

/// Gives its descriptor.
fn push_blob(world: &World, repository: &str, content: &str) -> Value {
    let (url, digest) = (world.cluster.registry_url(), format!("sha256:{}", sha256(content)));
    let place = format!("$(curl -fsS -XPOST -w '%header{{location}}' {url}/v2/{repository}/blobs/uploads/)");
    let put = format!(
        "curl -fsS -XPUT -H 'Content-Type: application/octet-stream' -d '{content}' \"{place}&digest={digest}\""
    );
    world.node.sh(&put).unwrap();
    json!({"mediaType": "application/octet-stream", "digest": digest, "size": content.len()})
}

#[test]
#[ignore = "needs root on Linux"]
fn a_bundle_leads_to_a_pod_with_no_route_but_to_the_api_server() {
    let is_slow = crate::world::is_slow_lane();
    for version in ["2.1.9"].into_iter().chain(is_slow.then_some("1.7.24")) {
        let mut world = World::bare();
        world.base = layers(&[&minimal(&world.cluster, &world.token), &format!("containerd: {{version: {version}}}")]);
        let (cluster, node, kind) = (&world.cluster, &world.node, "application/vnd.oci.image.manifest.v1+json");

        // An index of two architectures, of which the bundle has one.
        let entry = |tag: &str, architecture: &str| {
            let text = node
                .sh(&format!("curl -fsS -H 'Accept: {kind}' https://registry.k8s.io/v2/busybox/manifests/{tag}"))
                .unwrap();
            let platform = json!({"os": "linux", "architecture": architecture});
            json!({"mediaType": kind, "digest": format!("sha256:{}", sha256(&text)), "size": text.len(), "platform": platform})
        };
        let other =
            json!({"schemaVersion": 2, "mediaType": kind, "config": push_blob(&world, "busybox", "{}"), "layers": []});
        push_manifest(&world, "busybox/manifests/other", &other);
        let manifests = [entry("other", "s390x"), entry("1", ARCH)];
        let index =
            json!({"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": manifests});
        let by_digest =
            format!("registry.k8s.io/busybox:multi@{}", push_manifest(&world, "busybox/manifests/multi", &index));

        let source = format!("{{urls: ['{}'], sha256: {}}}", cluster.publish("note", "fetched"), sha256("fetched"));
        world.configure(&format!(
            "files: [{{path: /etc/note, secret: true, content: {source}}}]\n\
             hooks: [{{name: once, execContainer: {{image: '{by_digest}', command: [touch, /rootfs/run/hooked]}}}}]"
        ));
        node.sh("nodeup bundle --conf /run/node.yaml --out /var/node.bundle --image registry.k8s.io/busybox:1")
            .unwrap();
        cut_off(cluster, node);
        let requests = cluster.registry_log().unwrap().len();
        node.sh("rm /usr/local/bin/nodeup; cd /var/tmp; tar -xf /var/node.bundle nodeup
                 ./nodeup install --conf /run/node.yaml --bundle /var/node.bundle")
            .unwrap();
        node.sh("timeout 100 nodeup status --wait").unwrap();

        let container = json!({"name": "main", "image": by_digest});
        let spec = json!({"nodeName": cluster.wait_ready(node).unwrap(), "containers": [container]});
        create(
            cluster,
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}).to_string(),
        );
        cluster.kubectl(&["wait", "pod/app", "--for=condition=Ready", "--timeout=60s"]).unwrap();
        assert_eq!(node.sh("cat /etc/note /run/hooked").unwrap(), "fetched");
        assert_eq!(node.sh("ctr -n k8s.io images list | grep ^registry | grep -c pinned=pinned").unwrap(), "4\n");
        assert!(
            node.sh("nodeup").unwrap().contains("nothing changed") && cluster.registry_log().unwrap().len() == requests
        );
    }
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_download_comes_from_a_registry_with_the_configs_login() {
    let world = World::bare();
    let layer = |name: &str| {
        let mut descriptor = push_blob(&world, "tools", name);
        descriptor["annotations"] = json!({"org.opencontainers.image.title": name});
        descriptor
    };
    let (kind, config) = ("application/vnd.oci.image.manifest.v1+json", push_blob(&world, "tools", "{}"));
    let manifest =
        json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer("one"), layer("two")]});
    push_manifest(&world, "tools/manifests/v1", &manifest);
    let authority = Authority::new("registries", &rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let options =
        RegistryOptions { auth: RegistryAuth::BasicLogin, authority: Some(&authority), ..RegistryOptions::default() };
    let registry = world.cluster.start_registry(5001, options).unwrap();

    let content = json!({"urls": [format!("oci://{}/tools:v1#two", registry.host)], "sha256": sha256("two")});
    let anonymous =
        json!({"trust": {"ca": [authority.pem()]}, "files": [{"path": "/opt/tool", "content": content}]}).to_string();
    world.run(&anonymous, &[]).assert_fails(1, &["401"]);
    let login = json!({"auth": {"username": PrivateRegistry::USER, "password": PrivateRegistry::PASSWORD}});
    world.apply(&layers(&[&anonymous, &json!({"containerd": {"registries": {&registry.host: login}}}).to_string()]));
    assert_eq!(world.node.read("/opt/tool").unwrap(), "two");
}
