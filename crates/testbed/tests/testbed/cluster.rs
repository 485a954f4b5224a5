use nodeup_testbed::{Cluster, ClusterOptions, NodeOptions};

#[test]
#[ignore = "needs root on Linux"]
fn a_cluster_offers_what_kubeadm_does_to_a_joining_node() {
    let options = ClusterOptions {
        service_range: "172.20.0.0/16".into(),
        cluster_domain: "example.test".into(),
        ..ClusterOptions::default()
    };
    let cluster = Cluster::start(options).unwrap();
    let node = cluster.boot(NodeOptions::default()).unwrap();
    let token = cluster.create_token().unwrap();
    let get = |options: &str, path: &str| {
        node.sh(&format!("curl -fsS {options} {}/api/v1/namespaces/{path}", cluster.api_server()))
    };

    let info = "kube-public/configmaps/cluster-info";
    assert!(get("", info).is_err(), "the node must not trust the cluster's CA unless it is told to");
    node.write("/ca.crt", cluster.ca_pem(), 0o644).unwrap();
    assert!(get("--cacert /ca.crt", info).unwrap().contains(&format!("jws-kubeconfig-{}", &token[..6])));
    let pin = node.sh("openssl x509 -in /ca.crt -noout -pubkey | openssl pkey -pubin -outform der | sha256sum");
    assert_eq!(cluster.ca_hash(), format!("sha256:{}", &pin.unwrap()[..64]));

    let kubelet_config =
        || get(&format!("--cacert /ca.crt --oauth2-bearer {token}"), "kube-system/configmaps/kubelet-config");
    assert!(kubelet_config().unwrap().contains(r"clusterDNS:\n- 172.20.0.10\nclusterDomain: example.test\n"));

    cluster.stop_api_server();
    assert!(kubelet_config().unwrap_err().to_string().contains("Failed to connect"));
    cluster.start_api_server().unwrap();
    cluster.expire_token(&token).unwrap();
    assert!(kubelet_config().unwrap_err().to_string().contains("error: 401"));
}
