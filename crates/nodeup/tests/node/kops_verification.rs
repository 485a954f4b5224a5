//! A kOps node is verified and rolled back, and refuses changes that would break its pods, as any other node.

use nodeup_testbed::clouds::Cloud;
use serde_json::{Value, json};

use crate::kops::{BOOT_CONFIG, Pool, apply, containers, hash, node_config, run};
use crate::world::cluster;

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_kops_node_rolls_back_after_a_failed_verification_at_a_boot_too_and_protects_its_pods() {
    let cluster = cluster();
    let config = node_config(&cluster);
    let (_balancer, pool) = (cluster.start_balancer(None).unwrap(), Pool::new(&cluster, Cloud::Metal, &config));
    let node = pool.boot(&cluster);
    apply(&node, "");
    cluster.run_pod(&node, "app", "registry.k8s.io/busybox:1").unwrap();
    let with = |section: &str, field: &str, value: Value| {
        let (mut config, mut boot_config) = (config.clone(), pool.boot_config.clone());
        config[section][field] = value;
        boot_config["NodeupConfigHash"] = hash(&config).into();
        node.write(BOOT_CONFIG, boot_config.to_string(), 0o644).unwrap();
        node.write("/etc/updated.yaml", config.to_string(), 0o644).unwrap();
        "--node-config=/etc/updated.yaml"
    };

    let before = containers(&node, "main");
    let flag = with("KubeletConfig", "cgroupDriver", json!("cgroupfs"));
    for flags in [format!("{flag} --dry-run"), flag.into()] {
        run(&node, &flags).assert_fails(2, &["which no running pod survives", "default/app"]);
    }
    assert_eq!(containers(&node, "main"), before);

    let flag = with("containerdConfig", "sandboxImage", json!("registry.k8s.io/pause:l"));
    run(&node, flag).assert_fails(1, &["no pod can start", "back on generation 1"]);
    run(&node, flag).assert_fails(2, &["was rolled back because"]);
    assert_eq!(containers(&node, "main"), before);

    let flag = with("KubeletConfig", "cpuManagerPolicy", json!("absent"));
    node.reboot().unwrap();
    run(&node, flag).assert_fails(1, &["back on generation 1"]);
    cluster.run_pod(&node, "after", "registry.k8s.io/busybox:1").unwrap();
}
