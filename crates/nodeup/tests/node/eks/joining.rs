//! Joins that fail, and the ways to join other than by user data and a token alone.

use nodeup_testbed::clouds::AccessEntry;
use serde_json::Value;

use super::aws::{Aws, CLUSTER_NAME, NODE_NAME, node_config, script};
use super::instance::{Instance, LOWER_LIMIT, RUN_UNIT};

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_run_and_doctor_say_why_an_instance_cannot_join_until_it_has_its_access_entry() {
    let instance = Instance::build(Aws::start(CLUSTER_NAME), Vec::new());
    let Instance { node, aws } = &instance;
    let user_data = |wait: &str| [aws.native(&format!("wait: {{timeout: {wait}}}")), aws.karpenter()];
    aws.authenticator.set_access_entries(&[]);
    instance.boot(&user_data("30s"));
    instance.assert_exited(RUN_UNIT, 1);
    assert!(instance.log().contains("access entry"), "{}", instance.log());
    assert!(aws.authenticator.verdicts().iter().all(|verdict| *verdict == Err("no access entry".into())));
    instance.sh(&format!("systemctl stop {RUN_UNIT}"));
    instance.doctor().assert("failed", "access entry");

    aws.set_user_data(&user_data("10s"));
    let fails_with = |words: &[&str]| {
        let log = instance.sh(&format!("{} 2>&1 || echo status $?", instance.run_command()));
        let error = log.rsplit_once("error: ").map_or("", |(_, error)| error);
        assert!(error.ends_with("status 1\n") && words.iter().all(|words| error.contains(words)), "{log}");
        let found = instance.doctor();
        words.iter().for_each(|words| found.assert("failed", words));
    };
    aws.authenticator.set_access_entries(&[AccessEntry::node("{{SessionName}}")]);
    fails_with(&[NODE_NAME, "i-0123456789abcdef0"]);
    aws.cluster.stop_api_server();
    fails_with(&["cannot reach", "api.test"]);

    // The kubelet keeps trying by itself.
    aws.authenticator.set_access_entries(&[AccessEntry::node("{{EC2PrivateDNSName}}")]);
    aws.cluster.start_api_server().unwrap();
    assert_eq!(aws.cluster.wait_ready(node).unwrap(), NODE_NAME);
    instance.sh(&format!("systemctl start {RUN_UNIT}"));
    instance.assert_joined();
    instance.doctor().assert_healthy();
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_node_on_an_outpost_exchanges_its_token_for_a_certificate() {
    let id = "5f3c1a9e-7b24-4d08-9c61-2e8a40d7b913";
    let instance = Instance::build(Aws::start(id), Vec::new());
    let Instance { node, aws } = &instance;
    let outpost = node_config(&format!("{{cluster: {{enableOutpost: true, id: {id}}}}}"));
    instance.boot(&[outpost, aws.native(""), aws.karpenter()]);
    assert_eq!(instance.assert_joined(), NODE_NAME);
    let subject = instance.sh("openssl x509 -noout -subject -in /var/lib/kubelet/pki/kubelet-client-current.pem");
    assert!(subject.contains(&format!("system:node:{NODE_NAME}")), "{subject}");

    // Cut off from its region, the cluster can check no token.
    let hosts = node.read("/etc/hosts").unwrap();
    assert_eq!(hosts.matches("api.test").count(), 2, "{hosts}");
    aws.authenticator.set_access_entries(&[]);
    node.reboot().unwrap();
    instance.assert_joined();
    aws.cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    assert_eq!(node.read("/etc/hosts").unwrap(), hosts);
    assert!(aws.authenticator.verdicts().iter().all(Result::is_ok));
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_a_script_runs_nodeadm_on_files_when_the_user_data_has_no_node_config() {
    let instance = Instance::build(Aws::start(CLUSTER_NAME), Vec::new());
    let Instance { node, aws } = &instance;
    aws.authenticator.set_access_entries(&[AccessEntry::node("{{SessionName}}")]);
    let (_, by_id) = node_config("{featureGates: {InstanceIdNodeName: true}}");
    for (name, text) in [("cluster", aws.karpenter().1), ("name", by_id), ("programs", aws.native("").1)] {
        node.write(&format!("/root/node/{name}.yaml"), text, 0o600).unwrap();
    }
    instance.sh(&format!("mv {LOWER_LIMIT} /root/node"));
    instance
        .boot(&[script("cd /root; nodeadm config check -c file://node; nodeadm init -c file://node; touch /run/ok")]);
    assert!(node.sh("test -e /run/ok").is_ok(), "{}", node.read("/var/log/cloud-init-output.log").unwrap());
    assert_eq!(aws.cluster.wait_ready(node).unwrap(), "i-0123456789abcdef0");
    aws.cluster.run_pod(node, "probe", "images.test/busybox:1").unwrap();
    assert!(aws.cloud.requests("Action=DescribeInstances&").is_empty());
    let dumped: Value = serde_json::from_str(&instance.sh("nodeadm config dump -c file:///root/node")).unwrap();
    assert_eq!(dumped["spec"]["cluster"]["name"], CLUSTER_NAME);
    instance.sh("nodeup status");

    // cloud-init runs the script only once.
    node.reboot().unwrap();
    instance.assert_joined();
}
