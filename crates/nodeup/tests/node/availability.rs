//! Unavailable nodes count against the limit of a pool, and `fleet` shows them.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;
use nodeup_testbed::http::{Request, Response, Server};
use nodeup_testbed::program::Run;
use nodeup_testbed::{relay, wait_for};
use serde_json::{Value, json};

use crate::pool::{fleet, view};
use crate::world::{NODEUP, TIMEOUT, World, cluster};

#[test]
#[ignore = "needs root on Linux"]
fn a_node_waits_for_unavailable_ones_unless_it_is_one_of_them() {
    let world = World::in_pool("maxUnavailable: 2");
    let (cluster, node, labels) = (&world.cluster, &world.node, json!({"nodeup/pool": "web"}));
    let has = |pods: &str| node.read("/var/lib/kubelet/config.yaml").unwrap().contains(&format!("maxPods: {pods}"));
    world.apply("wait: {ready: true}");
    cluster.set_node("sick", &labels, "False").unwrap();
    cluster.set_node("lost", &labels, "Unknown").unwrap();

    // A node that is itself unavailable does not wait, since its turn makes no further node unavailable.
    cluster.kubectl(&["cordon", "node1"]).unwrap();
    world.apply("kubelet: {config: {maxPods: 76}}");
    assert!(has("76"));
    cluster.kubectl(&["uncordon", "node1"]).unwrap();

    world.configure("kubelet: {config: {maxPods: 77}}");
    node.sh("systemd-run --unit change nodeup --conf /run/node.yaml").unwrap();
    wait_for("the node to find the others unavailable", TIMEOUT, || {
        let leases = cluster.kubectl(&["get", "leases", "--namespace=nodeup-system", "--output=yaml"])?;
        ensure!(leases.contains("nodeup/unavailable: lost sick"), "{leases}");
        Ok(())
    })
    .unwrap();
    let shown = fleet(cluster, "");
    assert!(shown.contains("waits for unavailable nodes: lost (NotReady), sick (NotReady)") && has("76"), "{shown}");
    assert_eq!(view(cluster)["pools"][0]["unavailable"], json!({"lost": "NotReady", "sick": "NotReady"}));

    cluster.kubectl(&["delete", "node", "lost"]).unwrap();
    node.sh("nodeup status --wait").unwrap();
    assert!(has("77"));
    cluster.run_pod(node, "after", "images.test/busybox:1").unwrap();

    let marks = ["abc", "abc-1f2e", "abcd"].map(|name| format!("nodeup/failed-{name}=node1"));
    cluster.kubectl(&["annotate", "lease/web", "--namespace=nodeup-system", &marks[0], &marks[1], &marks[2]]).unwrap();
    fleet(cluster, "clear abc");
    assert_eq!(view(cluster)["pools"][0]["failed"], json!({"abcd": "node1"}));
}

#[test]
#[ignore = "needs root on Linux"]
fn fleet_reads_its_kubeconfigs_as_kubectl_does() {
    let cluster = cluster();
    let tunnels = Arc::new(AtomicUsize::new(0));
    let (listener, count) = (cluster.listen(3128).unwrap(), tunnels.clone());
    // A proxy that takes every request for a CONNECT to the API server.
    let proxy = move |_: &Request| {
        count.fetch_add(1, Ordering::Relaxed);
        Response::raw(|mut client| {
            let upstream = TcpStream::connect("10.77.0.1:6443").unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            relay(client, &upstream);
        })
    };
    let _proxy = cluster.on_network(|| Server::start(listener, proxy)).unwrap();
    let write = |name: &str, text: String| {
        fs::create_dir_all(cluster.dir().join(name).parent().unwrap()).unwrap();
        fs::write(cluster.dir().join(name), text).unwrap();
    };
    write("b/ca.crt", cluster.ca_pem());
    let contexts = json!([{"name": "x", "context": {"cluster": "c", "user": "u"}}]);
    let users = |token: &str| json!([{"name": "u", "user": {"token": token}}]);
    let first =
        json!({"current-context": "x", "contexts": contexts, "users": users(&cluster.rollout_token().unwrap())});
    write("a/config", first.to_string());
    let fleet = |keys: Value| {
        let mut place = json!({"server": "https://10.77.0.1:6443", "certificate-authority": "ca.crt"});
        place.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        let second =
            json!({"current-context": "y", "clusters": [{"name": "c", "cluster": place}], "users": users("no")});
        write("b/config", second.to_string());
        let paths = ["absent", "a/config", "b/config"].map(|name| cluster.dir().join(name).display().to_string());
        cluster
            .command(NODEUP)
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy")
            .env("KUBECONFIG", paths.join(":"))
            .arg("fleet")
            .text()
    };
    let refusal = format!("{:#}", fleet(json!({"tls-server-name": "other.test"})).unwrap_err());
    assert!(refusal.contains("cannot trust"), "{refusal}");
    fleet(json!({"tls-server-name": "api.test"})).unwrap();
    fleet(json!({"insecure-skip-tls-verify": true, "certificate-authority": null})).unwrap();
    fleet(json!({"tls-server-name": "api.test", "proxy-url": "http://10.77.0.1:3128"})).unwrap();
    assert!(tunnels.load(Ordering::Relaxed) > 0);
}
