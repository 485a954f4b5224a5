//! What a checked setting looks like in its file.

use nodeup_render::settings::Data;
use serde_json::{Value, json};

use crate::case::{self, Case, located};
use crate::{text_of, whole};

const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";

const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

fn kubelet_config(config: Value) -> Value {
    let (plan, problems) = case::render(&Case { config, ..Case::default() }.settings());
    assert!(!problems.has_errors(), "{problems:?}");
    serde_saphyr::from_str(text_of(&plan, KUBELET_CONFIG)).unwrap()
}

#[test]
fn a_scalar_gets_the_type_that_the_kubelet_decodes() {
    let config = kubelet_config(json!({"maxPods": "20", "failSwapOn": "no", "systemReserved": {"cpu": 1}}));
    assert_eq!(config["maxPods"], json!(20));
    assert_eq!(config["failSwapOn"], json!(false));
    assert_eq!(config["systemReserved"], json!({"cpu": "1"}));
}

#[test]
fn a_number_that_is_meant_as_text_keeps_its_spelling() {
    let mut settings = Case::default().settings();
    let version = Data::Scalar { text: "1.30".into(), value: json!(1.3) };
    settings.kubelet.config.insert("showHiddenMetricsForVersion".into(), located(version));
    let (plan, _) = case::render(&settings);
    assert!(text_of(&plan, KUBELET_CONFIG).contains("showHiddenMetricsForVersion: \"1.30\"\n"));
}

#[test]
fn known_and_unknown_fields_reach_the_file_beside_the_defaults() {
    let config = kubelet_config(json!({"cpuManagerPolicyOptions": {"full-pcpus-only": true}, "novel": {"a": [1]}}));
    assert_eq!(config["cpuManagerPolicyOptions"], json!({"full-pcpus-only": "true"}));
    assert_eq!(config["novel"], json!({"a": [1]}));
    assert_eq!(config["authentication"]["anonymous"]["enabled"], json!(false));
}

#[test]
fn bin_dir_displaces_only_the_default_bin_dirs() {
    let case = Case { toml: "[$RUNTIME.cni]\nbin_dir = '/a'".into(), ..Case::default() }.with_containerd("2.1.9");
    let (plan, _) = case::render(&case.settings());
    let config = text_of(&plan, CONTAINERD_CONFIG);
    assert!(config.contains("bin_dir = \"/a\"") && !config.contains("bin_dirs"), "{config}");
}

#[test]
fn a_whole_file_of_any_version_suits_any_containerd() {
    for version in ["1.7.24", "2.0.5", "2.1.9", "2.3.4"] {
        for case in whole::cases(version) {
            let (plan, problems) = case::render(&case.settings());
            assert_eq!(problems[..], [], "{version}: {}", case.toml);
            whole::assert_in_force(text_of(&plan, CONTAINERD_CONFIG), version);
        }
    }
}

#[test]
fn what_the_transfer_service_cannot_serve_is_pulled_locally() {
    let listed = "[[plugins.'io.containerd.transfer.v1.local'.unpack_config]]\nplatform = 'linux'\nsnapshotter = 'zfs'";
    for (toml, is_local) in [
        ("$IMAGES.snapshotter = 'overlayfs'".to_owned(), false),
        ("$IMAGES.registry.config_path = '/etc/containerd/certs.d:/etc/docker/certs.d'".to_owned(), true),
        ("$IMAGES.snapshotter = 'zfs'".to_owned(), true),
        (format!("$IMAGES.snapshotter = 'zfs'\n{listed}"), false),
        (format!("$RUNTIME.containerd.runtimes.runc.snapshotter = 'devmapper'\n{listed}"), true),
    ] {
        let (plan, _) =
            case::render(&Case { toml: toml.clone(), ..Case::default() }.with_containerd("2.1.4").settings());
        assert_eq!(text_of(&plan, CONTAINERD_CONFIG).contains("use_local_image_pull = true"), is_local, "{toml}");
    }
}

#[test]
fn core_scheduling_of_version_2_reaches_the_shims() {
    let toml = "version = 2\nplugins.'io.containerd.runtime.v2.task'.sched_core = true".into();
    let (plan, _) = case::render(&Case { toml, ..Case::default() }.settings());
    assert!(text_of(&plan, CONTAINERD_CONFIG).contains("shim.v1.manager\"]\nenv = [\"SCHED_CORE=1\"]"));
}

#[test]
fn the_kubelet_is_given_the_socket_of_either_config_version() {
    for (version, toml) in [
        ("2.1.9", "grpc.address = '/run/a'"),
        ("2.3.0", "version = 3\ngrpc.address = '/run/a'"),
        ("2.3.0", "plugins.'io.containerd.server.v1.grpc'.address = '/run/a'"),
    ] {
        let (plan, problems) =
            case::render(&Case { toml: toml.into(), ..Case::default() }.with_containerd(version).settings());
        assert_eq!(problems[..], []);
        assert!(text_of(&plan, KUBELET_CONFIG).contains("unix:///run/a"), "{toml}");
    }
}
