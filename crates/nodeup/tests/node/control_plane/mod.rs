//! Clusters that nodeup builds from bare machines, with the real kubeadm.

mod changes;
mod kills;
mod members;
mod site;
mod upgrade;
mod workers;

use nodeup_testbed::NodeOptions;

use self::site::{INIT, NEW, Site, TOKEN, nodeup, run};
use crate::air_gap::cut_off;
use crate::world::{agent_result, layers, user_data};

#[test]
#[ignore = "needs root on Linux"]
fn a_control_plane_and_a_worker_come_from_user_data_and_a_service_answers() {
    let site = Site::new(&[NEW]);
    let boot = |name: &str, config: &str| {
        let user_data = Some(user_data(&site.cluster, config, &["--conf", "-", "--embed-secrets"]));
        site.cluster.boot(NodeOptions { user_data, wait_for_startup: false, ..NodeOptions::named(name) }).unwrap()
    };
    let (first, worker) =
        (boot("first", &layers(&[&site.control_plane(NEW), INIT])), boot("worker", &site.worker(NEW)));
    for node in [&first, &worker] {
        assert_eq!(agent_result(node), "0", "{}", node.journal("nodeup").unwrap());
    }
    site.serve(1, &first);
    assert_eq!(site.get("pods -o=jsonpath={.items[*].spec.nodeName}"), "worker");
    assert_eq!(first.sh("systemctl is-active nodeup.timer").unwrap(), "active\n");

    let again = nodeup(&first, "--conf /etc/nodeup/config.yaml");
    assert_eq!(again.report["result"], "unchanged", "{}", again.log);
    let status = nodeup(&first, "status");
    assert_eq!(status.status, 0, "{:#}", status.report);
    for file in ["pki/apiserver.crt", "pki/etcd/ca.crt", "admin.conf"] {
        assert!(status.report["certificates"].to_string().contains(file), "{:#}", status.report);
    }
    let doctor = nodeup(&first, "doctor");
    assert_eq!(doctor.status, 0, "{:#}", doctor.report);
    let holders =
        format!("grep -rlF -e {TOKEN} -e 'PRIVATE KEY' /etc/kubernetes /etc/nodeup /run/nodeup /var/lib/nodeup");
    let holders = first.sh(&format!("{holders} | xargs stat -c '%a %n'")).unwrap();
    assert!(holders.lines().all(|line| line.starts_with("600 ")), "{holders}");
    assert!(!first.journal("nodeup").unwrap().contains(&TOKEN[7..]));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_bundle_founds_a_cluster_with_no_server_and_no_registry() {
    let site = Site::new(&[NEW]);
    let (node, config) = (site.boot("first"), layers(&[&site.control_plane(NEW), INIT]));
    node.write("/run/node.yaml", &config, 0o600).unwrap();
    let listed = node.sh("nodeup bundle --conf /run/node.yaml --out /var/node.bundle").unwrap();
    assert!(["kube-apiserver:v", "kube-proxy:v", "etcd:"].iter().all(|name| listed.contains(name)), "{listed}");
    cut_off(&site.cluster, &node);
    let ran = run(&node, &[&config], "--bundle /var/node.bundle");
    assert_eq!(ran.status, 0, "{}", ran.log);
    site.cluster.administer(&node).and_then(|()| site.cluster.wait_ready(&node)).unwrap();
}
