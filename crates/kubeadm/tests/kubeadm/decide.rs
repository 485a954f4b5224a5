//! Tables for a control plane's decisions.

use std::collections::BTreeMap;

use nodeup_cluster::KubeadmConfig;
use nodeup_kubeadm::{
    API_SERVER, Applied, Cluster, Generated, Manifest, Moment, Observed, Operation, Record, Role, check_removals,
    decide,
};
use nodeup_plan::{ClusterConfiguration, ControlPlane, Founding, Plan, Source};
use nodeup_types::{NodePath, Version};
use serde_json::{Value, json};

const DAY: i64 = 24 * 3600;

/// A healthy control plane at 1.33.4, which has its plan.
pub(crate) struct Case {
    pub(crate) wanted: ControlPlane,
    observed: Observed,
    pub(crate) record: Record,
}

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

/// An API server's manifest, with another value at this JSON pointer into its container.
fn manifest(place: &str, value: Value) -> Manifest {
    let mut container = json!({
        "name": "main",
        "image": "r.test:5000/kube-apiserver:v1.33.4",
        "command": ["kube-apiserver", "--a=1", "--b=2"],
        "livenessProbe": {"failureThreshold": 8},
        "resources": {"requests": {"cpu": "250m"}},
        "securityContext": null,
        "volumeMounts": [{"name": "certs", "mountPath": "/certs", "readOnly": null}],
    });
    if !place.is_empty() {
        *container.pointer_mut(place).unwrap() = value;
    }
    Manifest::parse(json!({"spec": {"containers": [container]}}).to_string().as_bytes()).unwrap()
}

fn with_flag(name: &str) -> Value {
    json!({"apiServer": {"extraArgs": [{"name": name, "value": "1"}]}})
}

impl Case {
    pub(crate) fn new() -> Self {
        let (old, configuration) = (version("1.33.4"), ClusterConfiguration::default());
        let wanted = ControlPlane {
            version: old.clone(),
            kubeadm: NodePath::fixed("/kubeadm"),
            founding: None,
            configuration: Some(configuration.clone()),
            patches: None,
            discarded_edits: Vec::new(),
            certificate_key: None,
            ca_files: BTreeMap::new(),
            address: None,
            port: 6443,
            ignored_preflight_errors: Vec::new(),
        };
        let observed = Observed {
            role: Role::Member,
            manifests: [(API_SERVER, manifest("", json!(null)))].into(),
            manifest_copies: Vec::new(),
            generated: BTreeMap::new(),
            candidates: BTreeMap::new(),
            seconds_left: Some(300 * DAY),
            has_kubelet_certificate: true,
            has_ca_key: true,
            has_service_account_key: true,
            server: None,
            cluster: None,
        };
        let applied = Applied { version: old, configuration, patches: None, kube_proxy: None };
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
        let founding = Founding {
            endpoint: "api.test:6443".into(),
            until: None,
            token: None,
            token_lifetime: None,
            kube_proxy: None,
        };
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
        (|case| case.to("1.34.3").observed.manifest_copies.push(NodePath::fixed("/etcd.yaml.bak")), "…/etcd.yaml.bak"),
        (
            |case| {
                case.cluster().kubeadm.configuration =
                    ClusterConfiguration::new(json!({"apiServer": {"certSANs": ["a"]}}));
                case.wanted.configuration = None;
            },
            "turn preflight snapshot reissue upgrade-node",
        ),
    ]);
}

/// The keys for which an upgrade is refused. The values at the place are those on the disk, as kubeadm wrote it, and as
/// it makes it now, plain and planned. A null in the last three stands for the usual one.
fn lost_edits(place: &str, values: Value, discarded: &[&'static str]) -> String {
    let at =
        |index: usize| manifest(if index > 0 && values[index].is_null() { "" } else { place }, values[index].clone());
    let mut case = Case::new();
    case.wanted.discarded_edits = discarded.iter().map(ToString::to_string).collect();
    case.to("1.34.3").observed.manifests.insert(API_SERVER, at(0));
    case.observed.generated.insert(API_SERVER, Generated { written: at(1), plain: at(2), planned: at(3) });
    let outcome = case.outcome();
    assert!(
        !outcome.contains("hunter2") && (outcome.ends_with("upgrade-cluster") || outcome.contains("takeOver.discard"))
    );
    let keys = outcome.lines().skip(1).map(|line| line.replace("  manifests.kube-apiserver.spec.containers.main.", ""));
    Vec::from_iter(keys).join(" ")
}

#[test]
fn an_edit_of_any_part_of_a_manifest_is_refused_unless_the_config_keeps_changes_or_discards_it() {
    const CPU: &str = "/resources/requests/cpu";
    for (place, values, expected) in [
        ("/command/1", json!(["--token=hunter2"]), "command.--a command.--token"),
        ("/command", json!([["kube-apiserver", "--b=2", "--a=1", "--initial-cluster=a,b"]]), ""),
        ("/command/2", json!(["--a=1"]), "command.--a command.--b"),
        ("/image", json!(["mine.test/kube-apiserver:v1.33.4"]), "image"),
        ("/livenessProbe", json!([null]), "livenessProbe.failureThreshold"),
        ("/securityContext", json!([{"allowPrivilegeEscalation": false}]), "securityContext.allowPrivilegeEscalation"),
        ("/volumeMounts/0/readOnly", json!([true]), "volumeMounts.certs.readOnly"),
        ("/volumeMounts/0/readOnly", json!([false]), ""),
        (CPU, json!([2]), "resources.requests.cpu"),
        // A patch keeps the edit, or gives another value.
        (CPU, json!([2, null, null, "2"]), ""),
        (CPU, json!([2, null, null, "3"]), ""),
        // The edit is of what a patch has written. A patch that is removed is no edit.
        (CPU, json!([2, "1", null, "1"]), "resources.requests.cpu"),
        (CPU, json!(["1", "1"]), ""),
        // A newer kubeadm has another default.
        (CPU, json!([2, null, "1", "1"]), "resources.requests.cpu"),
        (CPU, json!(["250m", null, "1", "1"]), ""),
    ] {
        assert_eq!(lost_edits(place, values.clone(), &[]), expected, "{place}: {values}");
    }
    let discarding = |key| lost_edits("/command/1", json!(["--aa=1"]), &[key]);
    assert_eq!(discarding("manifests.kube-apiserver.spec.containers.main.command.--a"), "command.--aa");
    assert_eq!(
        [discarding("manifests.kube-apiserver"), discarding("manifests.etcd")],
        ["", "command.--a command.--aa"]
    );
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

#[test]
fn a_join_is_finished_with_the_patches_that_its_etcd_member_has() {
    fn patched(case: &mut Case) -> &mut Case {
        case.bare(Role::Joiner);
        (case.record.pending, case.record.has_passed_preflight) = (Some(Operation::Join), true);
        case.observed.has_service_account_key = true;
        case.wanted.patches = Some(nodeup_types::Sha256Digest::of("new"));
        case
    }
    fn with_member(case: &mut Case) -> &mut Case {
        patched(case).observed.manifests.insert("etcd", manifest("", json!(null)));
        case
    }
    check(&[
        (|case| _ = patched(case), "prepare-join finish-join use-own-server"),
        (|case| _ = with_member(case), "…finish it with the earlier patches"),
        (|case| case.record.join_patches = with_member(case).wanted.patches, "prepare-join finish-join use-own-server"),
    ]);
}

#[test]
fn the_last_of_two_equal_keys_counts_in_a_manifest() {
    let manifest = Manifest::parse(b"spec: {containers: [{image: 'a:v1.33.4', image: 'a:v1.34.3'}]}");
    assert_eq!(manifest.unwrap().version(), Some(version("1.34.3")));
}

#[test]
fn an_interrupted_upgrade_is_not_finished_over_an_edit() {
    let outcome = |flags: &[&str], discarded: &[&str]| {
        let mut case = Case::new();
        case.record.pending = Some(Operation::Upgrade { version: case.wanted.version.clone(), is_first: false });
        case.wanted.discarded_edits = discarded.iter().map(ToString::to_string).collect();
        let candidates = [json!(["--a=1"]), json!(["--a=2", "--b=1"])].map(|flags| manifest("/command", flags));
        case.observed.candidates.insert(API_SERVER, candidates.into());
        case.observed.manifests.insert(API_SERVER, manifest("/command", json!(flags)));
        case.outcome()
    };
    for flags in [&["--a=1"][..], &["--a=2", "--b=1"]] {
        assert!(outcome(flags, &[]).starts_with("turn repair"), "{flags:?}");
    }
    for (flags, key) in [(&["--a=3"][..], "--a"), (&[], "--a"), (&["--a=2", "--b=1", "--c=1"], "--c")] {
        let refusal = outcome(flags, &[]);
        assert!(
            refusal.ends_with(&format!(":\n  manifests.kube-apiserver.spec.containers.main.command.{key}")),
            "{refusal}"
        );
        assert!(outcome(flags, &["manifests.kube-apiserver"]).starts_with("turn repair"));
    }
}
