//! Tables for a control plane's decisions.
#![allow(clippy::unwrap_used, reason = "helpers of tests")]

use std::collections::BTreeMap;

use nodeup_cluster::KubeadmConfig;
use nodeup_kubeadm::{Applied, Cluster, Manifest, Moment, Observed, Operation, Record, Role, check_removals, decide};
use nodeup_plan::{ClusterConfiguration, ControlPlane, Founding, Plan, Source};
use nodeup_types::{NodePath, Version};
use serde_json::{Value, json};

const DAY: i64 = 24 * 3600;

/// A healthy control plane at 1.33.4, which has its plan.
struct Case {
    wanted: ControlPlane,
    observed: Observed,
    record: Record,
}

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

fn api_server(tag: &str, flags: &[&str]) -> BTreeMap<&'static str, Manifest> {
    let pod =
        json!({"spec": {"containers": [{"image": format!("r.test:5000/kube-apiserver:v{tag}"), "command": flags}]}});
    [("kube-apiserver", Manifest::parse(pod.to_string().as_bytes()).unwrap())].into()
}

fn with_flag(name: &str) -> Value {
    json!({"apiServer": {"extraArgs": [{"name": name, "value": "1"}]}})
}

impl Case {
    fn new() -> Self {
        let (old, configuration) = (version("1.33.4"), ClusterConfiguration::default());
        let wanted = ControlPlane {
            version: old.clone(),
            kubeadm: NodePath::fixed("/kubeadm"),
            founding: None,
            configuration: Some(configuration.clone()),
            patches: None,
            certificate_key: None,
            ca_files: BTreeMap::new(),
            address: None,
            port: 6443,
            ignored_preflight_errors: Vec::new(),
        };
        let observed = Observed {
            role: Role::Member,
            manifests: api_server("1.33.4", &["--allow-privileged=true"]),
            manifest_copies: Vec::new(),
            seconds_left: Some(300 * DAY),
            has_kubelet_certificate: true,
            has_ca_key: true,
            has_service_account_key: true,
            server: None,
            cluster: None,
        };
        let applied =
            Applied { version: old, configuration, patches: None, kube_proxy: None, manifests: BTreeMap::new() };
        Self { wanted, observed, record: Record { applied: Some(applied), ..Record::default() } }
    }

    fn bare(&mut self, role: Role) {
        self.record = Record::default();
        self.observed = Observed {
            role,
            manifests: BTreeMap::new(),
            has_kubelet_certificate: false,
            has_service_account_key: false,
            ..self.observed.clone()
        };
        let founding =
            Founding { endpoint: "api.test:6443".into(), token: None, token_lifetime: None, kube_proxy: None };
        self.wanted.founding = Some(founding).filter(|_| role == Role::Founder);
    }

    fn cluster(&mut self) -> &mut Cluster {
        let kubeadm = KubeadmConfig { version: version("1.33.4"), endpoint: None, configuration: Default::default() };
        let healthy = Cluster { kubeadm, api_servers: BTreeMap::new(), etcd_fault: None };
        self.observed.cluster.get_or_insert(Ok(healthy)).as_mut().unwrap()
    }

    fn to(&mut self, new: &str) -> &mut Self {
        self.wanted.version = version(new);
        self.cluster();
        self
    }

    fn set(&mut self, configuration: Value) -> &mut Self {
        self.wanted.configuration = Some(ClusterConfiguration::new(configuration));
        self.cluster();
        self
    }

    fn plan(&self) -> Plan {
        Plan { control_plane: Some(self.wanted.clone()), ..Plan::default() }
    }

    /// The steps by name, after `turn` if they wait for one. Or the warnings, or the refusal.
    fn outcome(&self) -> String {
        let changes = match decide(&self.plan(), &self.observed, &self.record) {
            Ok(changes) => changes,
            Err(refusal) => return format!("refused: {refusal}"),
        };
        let steps = changes.steps.iter().map(|step| json!(step)["step"].as_str().unwrap().to_owned());
        Vec::from_iter(changes.disrupts.then(|| "turn".into()).into_iter().chain(steps).chain(changes.warnings))
            .join(" ")
    }
}

type Row = (fn(&mut Case), &'static str);

/// An expected text that starts with `…` is a part of a refusal or of a warning.
#[track_caller]
fn check(rows: &[Row]) {
    for (index, (change, expected)) in rows.iter().enumerate() {
        let mut case = Case::new();
        change(&mut case);
        let outcome = case.outcome();
        let fits = expected.strip_prefix('…').map_or(outcome == *expected, |part| outcome.contains(part));
        assert!(fits, "row {index} gives {outcome:?}, and not {expected:?}");
    }
}

#[test]
fn a_machine_is_built_once_and_a_killed_run_passes_no_second_preflight() {
    check(&[
        (|_| {}, ""),
        (|case| case.bare(Role::Founder), "preflight prepare-init finish-init"),
        (|case| case.bare(Role::Joiner), "…caFiles"),
        (
            |case| {
                case.bare(Role::Joiner);
                case.wanted.ca_files.insert("sa.key".into(), Source::default());
            },
            "write-ca-files preflight prepare-join finish-join use-own-server",
        ),
        (
            |case| {
                case.bare(Role::Founder);
                case.record.has_passed_preflight = true;
            },
            "prepare-init finish-init",
        ),
        (
            |case| {
                case.bare(Role::Founder);
                case.wanted.founding = None;
            },
            "…has begun to found",
        ),
        (|case| (case.observed.role, case.record) = (Role::Joiner, Record::default()), "…joined as a worker"),
        (|case| case.to("1.33.4").record = Record::default(), "adopt"),
        (|case| case.to("1.34.3").record = Record::default(), "…use 1.33.4 first"),
        (|case| case.set(with_flag("a")).record = Record::default(), "…in apiServer.extraArgs"),
    ]);
}

#[test]
fn an_upgrade_goes_one_minor_forward_in_a_healthy_cluster() {
    check(&[
        (|case| _ = case.to("1.34.3"), "turn preflight snapshot upgrade-cluster"),
        (
            |case| case.to("1.34.3").cluster().kubeadm.version = version("1.34.3"),
            "turn preflight snapshot upgrade-node",
        ),
        (|case| _ = case.to("1.35.0"), "…skip a minor"),
        (|case| _ = case.to("1.32.9"), "…cannot go back"),
        (|case| case.to("1.33.9").cluster().kubeadm.version = version("1.34.3"), "…has gone to 1.34.3"),
        (|case| _ = case.to("1.34.3").cluster().api_servers.insert("b".into(), version("1.32.0")), "…b still runs"),
        (|case| case.to("1.34.3").cluster().etcd_fault = Some("c is down".into()), "…as it is: c is down"),
        (|case| case.to("1.34.3").observed.cluster = Some(Err("no answer".into())), "…as it is: no answer"),
    ]);
}

#[test]
fn new_settings_drop_nothing_that_was_set_elsewhere() {
    const RECONFIGURED: &str = "turn preflight snapshot upload-configuration upgrade-node";
    check(&[
        (|case| _ = case.set(with_flag("a")), RECONFIGURED),
        (|case| _ = case.set(json!({"apiServer": {"certSANs": ["a"]}})), "…upload-configuration reissue upgrade-node"),
        (|case| _ = case.set(json!({"networking": {"serviceSubnet": "10.0.0.0/16"}})), "…serviceSubnet cannot change"),
        (|case| _ = case.set(json!({"etcd": {"external": {"endpoints": ["a"]}}})), "…etcd.external cannot change"),
        (
            |case| case.to("1.34.3").cluster().kubeadm.configuration = ClusterConfiguration::new(with_flag("a")),
            "…would undo apiServer.extraArgs",
        ),
        (|case| case.to("1.34.3").observed.manifests = api_server("1.33.4", &["--a=1"]), "…drop kube-apiserver's --a;"),
        (|case| case.to("1.34.3").observed.manifests = api_server("1.33.4", &["--allow-privileged=false"]), "…drop"),
        (|case| case.to("1.34.3").observed.manifests = api_server("1.33.4", &["--tls-cert-file=/own.crt"]), "…drop"),
        (
            |case| {
                case.to("1.34.3").observed.manifests =
                    api_server("1.33.4", &["--service-cluster-ip-range=10.96.0.0/12"])
            },
            "turn preflight snapshot upgrade-cluster",
        ),
        (|case| case.to("1.34.3").observed.manifest_copies.push(NodePath::fixed("/etcd.yaml.bak")), "…/etcd.yaml.bak"),
        (
            |case| {
                case.cluster().kubeadm.configuration =
                    ClusterConfiguration::new(json!({"apiServer": {"certSANs": ["a"]}}));
                case.wanted.configuration = None;
            },
            "turn preflight snapshot reissue upgrade-node",
        ),
        (|case| case.set(with_flag("a")).observed.manifests = api_server("1.33.4", &["--a=2"]), RECONFIGURED),
    ]);
}

#[test]
fn an_upgrade_that_has_begun_is_finished_without_the_cluster() {
    fn begun(case: &mut Case) -> &mut Case {
        case.record.pending = Some(Operation::Upgrade { version: version("1.34.3"), is_first: true });
        case.observed.manifests.clear();
        case
    }
    check(&[
        (|case| begun(case).wanted.version = version("1.34.3"), "turn repair upload-configuration upgrade-cluster"),
        (|case| _ = begun(case), "…only goes forward"),
    ]);
}

#[test]
fn certificates_are_renewed_in_turn_unless_that_cannot_wait() {
    check(&[
        (|case| case.observed.seconds_left = Some(123 * DAY), ""),
        (|case| case.observed.seconds_left = Some(121 * DAY), "turn renew restart-pods"),
        (|case| case.observed.seconds_left = Some(29 * DAY), "renew restart-pods"),
        (|case| case.observed.has_kubelet_certificate = false, "renew reissue-kubelet restart-pods finalize-kubelet"),
        (|case| case.record.pending = Some(Operation::Renew), "repair renew restart-pods finalize-kubelet"),
        (|case| (case.observed.seconds_left, case.observed.has_ca_key) = (Some(DAY), false), "…have your CA renew"),
    ]);
}

#[test]
fn an_upgrade_is_checked_before_any_write_and_comes_before_the_new_kubelet() {
    let mut case = Case::new();
    case.to("1.34.3");
    let changes = decide(&case.plan(), &case.observed, &case.record).unwrap();
    let counts =
        |runs| [Moment::BeforeWrites, Moment::BeforeKubelet, Moment::AfterKubelet].map(|at| changes.at(at, runs).len());
    assert_eq!([counts(true), counts(false)], [[2, 1, 0], [2, 0, 1]]);
}

#[test]
fn a_file_stays_for_as_long_as_a_flag_names_it() {
    let mut case = Case::new();
    let volume = json!({"name": "audit", "hostPath": "/srv/audit", "mountPath": "/audit"});
    let flags = json!({"extraArgs": [{"name": "policy", "value": "/audit/a.yaml"}], "extraVolumes": [volume]});
    case.record.applied.as_mut().unwrap().configuration = ClusterConfiguration::new(json!({"apiServer": flags}));
    let remove = |case: &Case| check_removals(&case.wanted, &case.record, &[&NodePath::fixed("/srv/audit/a.yaml")]);
    assert!(remove(&case).is_ok());
    case.wanted.configuration = None;
    assert!(remove(&case).unwrap_err().to_string().contains("--policy still names"));
}
