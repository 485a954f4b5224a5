//! The node's name, provider ID and addresses, and what it needs of the OS.

use nodeup_plan::{Cloud, Content, Facts, Instance, Plan, UnitSource};
use nodeup_types::{NodePath, Severity, UnitName};

use crate::{MINIMAL, read};

const DUAL_STACK: &str = "cluster: {networks: ['fd00:1::/108', 'fd00:2::/56', 10.96.0.0/12, 'fd00:3::/56']}";

fn machine() -> Facts {
    let instance = Instance {
        cloud_hostname: "Label-1".into(),
        instance_id: "42".into(),
        zone: "z1".into(),
        private_ipv4: "10.0.0.4".into(),
        azure_resource_id: "/subscriptions/s/vm".into(),
        gce_project: "p".into(),
        gce_instance_name: "vm".into(),
        ..Instance::default()
    };
    let addresses = |list: &[&str]| list.iter().map(|address| address.parse().unwrap()).collect();
    let interfaces =
        [("both".into(), addresses(&["fd00::4", "10.0.0.4", "10.0.0.5"])), ("six".into(), addresses(&["fd00::6"]))];
    Facts { hostname: "Host".into(), interfaces: interfaces.into(), instance, measured: true, ..Facts::default() }
}

#[track_caller]
fn plan(layers: &[&str], facts: &Facts) -> Plan {
    let (plan, diagnostics) = read(&[&[MINIMAL], layers].concat()).render(facts);
    plan.unwrap_or_else(|| panic!("{:#?}", diagnostics.shown))
}

#[track_caller]
fn assert_one(severity: Severity, layers: &[&str], facts: &Facts, words: &str) {
    let found = read(&[&[MINIMAL], layers].concat()).render(facts).1.shown;
    let agrees = matches!(&found[..], [only] if only.severity == severity && only.to_string().contains(words));
    assert!(agrees, "{layers:?}: no {words:?} alone in {found:#?}");
}

fn text(plan: &Plan, path: &'static str) -> String {
    match plan.files.get(&NodePath::fixed(path)).map(|file| &file.content) {
        Some(Content::Text(text) | Content::AwaitingDns { text, .. }) => text.clone(),
        _ => String::new(),
    }
}

fn field(plan: &Plan, name: &str) -> serde_json::Value {
    serde_saphyr::from_str::<serde_json::Value>(&text(plan, "/var/lib/kubelet/config.yaml")).unwrap()[name].clone()
}

fn flag(plan: &Plan, name: &str) -> Option<String> {
    let UnitSource::Text(unit) = &plan.units[&UnitName::fixed("kubelet.service")].source else { panic!() };
    unit.split_whitespace().find_map(|word| word.strip_prefix(&format!("--{name}=")).map(str::to_owned))
}

#[test]
fn each_cloud_has_its_name_and_provider_id() {
    for cloud in Cloud::ALL {
        let (name, id) = match cloud {
            Cloud::Aws => ("42", Some("aws:///z1/42")),
            Cloud::Azure => ("host", Some("azure:///subscriptions/s/vm")),
            Cloud::DigitalOcean => ("10.0.0.4", Some("digitalocean://42")),
            Cloud::Gce => ("vm", Some("gce://p/z1/vm")),
            Cloud::Hetzner => ("host", Some("hcloud://42")),
            Cloud::Linode => ("label-1", Some("linode://42")),
            Cloud::Metal => ("host", None),
            Cloud::OpenStack => ("host", Some("openstack:///42")),
            Cloud::Scaleway => ("host", Some("scaleway://instance/z1/42")),
        };
        let layer = format!("node: {{cloud: {cloud}}}");
        let real = plan(&[&layer], &machine());
        assert_eq!(
            (flag(&real, "hostname-override").unwrap().as_str(), field(&real, "providerID").as_str()),
            (name, id)
        );
        assert_eq!(flag(&real, "cloud-provider").as_deref(), id.map(|_| "external"), "{cloud}");
        assert!(!real.join.unwrap().is_provisional);
        // A plan that was made with placeholder facts never joins.
        assert_eq!(plan(&[&layer], &Facts::default()).join.unwrap().is_provisional, id.is_some(), "{cloud}");
    }
}

#[test]
fn the_config_wins_over_the_cloud() {
    let node = "node: {cloud: aws, name: $(zone)-$(instanceId), labels: {a: $(zone), b: $(publicIpv4)}}";
    let own = plan(&[node, "kubelet: {config: {providerID: mine}, flags: {cloud-provider: ''}}"], &machine());
    assert_eq!((field(&own, "providerID"), flag(&own, "cloud-provider")), ("mine".into(), Some(String::new())));
    let join = own.join.unwrap();
    assert_eq!([&join.node_name, &join.labels["a"], &join.labels["b"]], ["z1-42", "z1", ""]);
    assert_eq!(flag(&plan(&["node: {cloud: aws}", "node: {cloud: none}"], &machine()), "cloud-provider"), None);
}

#[test]
fn what_can_never_work_is_refused_offline() {
    for (node, words) in [
        ("cloud: amazon", "node.cloud: \"amazon\" is not a known cloud"),
        ("name: $(instanceId)", "node.name: `instanceId` comes from a cloud, and none is named; set `node.cloud`"),
        ("cloud: aws, name: $(instanceID)", "did you mean `instanceId`?"),
        ("cloud: linode, labels: {a: $(zone)}", "linode does not tell a machine its zone"),
        ("cloud: aws, labels: {a: $(ipv6)}", "cannot be the value of a label"),
        ("address: ['::', 10.0.0.4]", "only alone"),
        ("address: 'fe80::1'", "link-local"),
    ] {
        assert_one(Severity::Error, &[&format!("node: {{{node}}}")], &Facts::default(), words);
    }
}

#[test]
fn a_fact_that_this_machine_lacks_makes_no_name() {
    assert_one(Severity::Error, &["node: {cloud: aws, name: a$(publicIpv4)}"], &machine(), "has no publicIpv4");
}

/// A kubelet that starts while the host name is still `localhost` keeps that as its node name.
#[test]
fn a_host_name_is_awaited_only_if_it_is_used() {
    for hostname in ["localhost", "LOCALHOST.localdomain", "(none)", ""] {
        let facts = Facts { hostname: hostname.into(), ..machine() };
        for (node, is_used) in [
            ("role: a", true),
            ("cloud: hetzner", true),
            ("name: $(hostname)-a", true),
            ("name: a, labels: {a: $(hostname)}", true),
            ("name: a", false),
            ("cloud: aws", false),
        ] {
            let layer = format!("node: {{{node}}}");
            let awaited = nodeup_render::awaited(read(&[MINIMAL, &layer]).settings(), &facts);
            assert_eq!(awaited.is_some(), is_used, "{hostname} with {node}");
            if is_used {
                assert_one(Severity::Error, &[&layer], &facts, "the host name is still");
            }
        }
    }
}

#[test]
fn an_interface_gives_an_address_of_each_of_the_clusters_families() {
    for (cluster, interface, expected, forwards_ipv6) in [
        ("cluster: {}", "both", "10.0.0.4", false),
        ("cluster: {}", "six", "fd00::6", false),
        ("cluster: {networks: ['fd00:1::/108']}", "both", "fd00::4", true),
        ("cluster: {networks: [10.96.0.0/12, 'fd00:1::/108']}", "both", "10.0.0.4,fd00::4", true),
        (DUAL_STACK, "both", "fd00::4,10.0.0.4", true),
    ] {
        let plan = plan(&[cluster, &format!("node: {{interface: {interface}}}")], &machine());
        assert_eq!(flag(&plan, "node-ip").unwrap(), expected);
        assert_eq!(plan.sysctls.iter().any(|sysctl| sysctl.name == "net.ipv6.conf.all.forwarding"), forwards_ipv6);
    }
    assert_one(Severity::Error, &[DUAL_STACK, "node: {interface: six}"], &machine(), "six has no IPv4 address");
}

#[test]
fn logind_allows_as_long_as_the_kubelet_promises() {
    let step = |priority, seconds| format!("{{priority: {priority}, shutdownGracePeriodSeconds: {seconds}}}");
    for (config, expected) in [
        ("shutdownGracePeriod: 0s".into(), None),
        ("shutdownGracePeriod: 1m30.5s".into(), Some("91\n")),
        (format!("shutdownGracePeriodByPodPriority: [{}, {}]", step(0, 40), step(9, 20)), Some("60\n")),
    ] {
        let plan = plan(&[&format!("kubelet: {{config: {{{config}}}}}")], &machine());
        let drop_in = text(&plan, "/etc/systemd/logind.conf.d/zz-nodeup.conf");
        assert_eq!(drop_in.split_once("InhibitDelayMaxSec=").map(|(_, delay)| delay), expected, "{config}");
    }
}

#[test]
fn swap_is_turned_off_or_allowed_or_refused() {
    let (swapping, limited) =
        (Facts { swap_on: true, ..machine() }, "kubelet: {config: {memorySwap: {swapBehavior: LimitedSwap}}}");
    for (layer, disables, fails) in [
        ("node: {swap: off}", true, None),
        ("node: {swap: true}", false, Some(false)),
        (limited, false, Some(false)),
        ("kubelet: {flags: {fail-swap-on: false}}", false, None),
    ] {
        let plan = plan(&[layer], &swapping);
        assert_eq!((plan.disables_swap, field(&plan, "failSwapOn").as_bool()), (disables, fails), "{layer}");
    }
    assert_one(Severity::Error, &[], &swapping, "node.swap: this machine has swap on");
    assert_one(Severity::Warning, &["hooks: [{name: zram.service, masked: true}]"], &swapping, "has swap on");
    assert_one(Severity::Error, &[limited, "node: {swap: false}"], &machine(), "memorySwap");
    assert_one(
        Severity::Error,
        &["kubelet: {config: {failSwapOn: true}}\nnode: {swap: true}"],
        &machine(),
        "failSwapOn",
    );
}

/// kOps' nodeup retried for ever on an OS that its list lacked: https://github.com/kubernetes/kops/issues/14973
#[test]
fn an_unknown_distribution_is_identified_by_id_like_or_the_config() {
    let like = |ids: &[&str]| Facts {
        os_id: "novel".into(),
        containerd_version: "2.1.4".parse().ok(),
        os_id_like: ids.iter().map(|id| id.to_string()).collect(),
        ..Facts::default()
    };
    for (facts, words, kubelet) in [
        (like(&["other", "ubuntu", "debian"]), "taken for ubuntu", "/usr/local/bin/kubelet"),
        (like(&["flatcar"]), "taken for flatcar", "/opt/bin/kubelet"),
        (like(&[]), "any Linux with systemd", "/usr/local/bin/kubelet"),
    ] {
        assert_one(Severity::Warning, &[], &facts, words);
        assert!(plan(&[], &facts).files.contains_key(&NodePath::fixed(kubelet)), "{words}");
        let (plan, diagnostics) = read(&[MINIMAL, "node: {os: debian}"]).render(&facts);
        assert!(diagnostics.shown.is_empty());
        assert!(plan.unwrap().files.contains_key(&NodePath::fixed("/usr/local/bin/kubelet")));
    }
}
