//! containerd's drop-ins, and TOML that contradicts another key of the config.

use nodeup_plan::{Content, Plan};
use nodeup_render::check_containerd_import;
use nodeup_render::settings::{ContainerRuntime, Mirror, RegistryMirrors, Settings};
use nodeup_types::{NodePath, Secret};
use serde_json::json;

use crate::case::{self, Case, located};
use crate::text_of;

const CONFIG: &str = "/etc/containerd/config.toml";
const DROP_IN: &str = "/etc/containerd/conf.d/a.toml";
const OLD: &str = "[plugins.'io.containerd.grpc.v1.cri']";
const NEW: &str = "[plugins.'io.containerd.cri.v1.runtime']";
const KATA: &str = "containerd.runtimes.kata.runtime_type = 'io.containerd.kata.v2'";

fn with_drop_in(version: &str, content: &str) -> Settings {
    Case { files: vec![json!({"path": DROP_IN, "content": content})], ..Case::default() }
        .with_containerd(version)
        .settings()
}

fn render_quietly(settings: &Settings) -> Plan {
    let (plan, problems) = case::render(settings);
    assert_eq!(problems[..], []);
    plan
}

fn warning_for(text: &str, version: &str) -> Option<String> {
    check_containerd_import(&NodePath::fixed(DROP_IN), text, &version.parse().unwrap()).map(|it| it.to_string())
}

#[test]
fn a_drop_in_with_old_keys_is_rewritten_and_one_with_current_keys_is_not() {
    for version in ["2.0.5", "2.1.9", "2.3.4"] {
        for header in ["", "version = 2", "version = 3"] {
            let plan = render_quietly(&with_drop_in(version, &format!("{header}\n{OLD}\n{KATA}")));
            let text = text_of(&plan, DROP_IN);
            assert!(
                text.contains("version = 3\n") && text.contains("v1.runtime\".containerd.runtimes.kata]"),
                "{text}"
            );
            assert_eq!(warning_for(text, version), None);

            let current = format!("{header}\n{NEW}\n{KATA} # kept");
            assert_eq!(text_of(&render_quietly(&with_drop_in(version, &current)), DROP_IN), current);
        }
    }
}

#[test]
fn a_secret_drop_in_stays_secret_when_it_is_rewritten() {
    let mut settings = with_drop_in("2.1.9", "");
    let text = format!("{OLD}\nregistry.configs.'r.test'.auth.password = 'hunter2'");
    settings.files[0].file.content = Content::Secret(Secret::new(text));
    let plan = render_quietly(&settings);
    let Content::Secret(secret) = &plan.files[DROP_IN].content else { panic!("the drop-in is no longer secret") };
    assert!(String::from_utf8_lossy(secret.expose()).contains("v1.images"));
    assert!(!text_of(&plan, CONFIG).contains("hunter2"));
}

#[test]
fn config_toml_and_the_kubelet_follow_a_drop_in() {
    let runtime = "containerd.runtimes.gpu.runtime_type = 'io.containerd.runc.v2'";
    let text = format!("grpc.address = '/run/a'\n{OLD}\n{runtime}\ncontainerd.snapshotter = 'zfs'\ncni.bin_dir = '/a'");
    let plan = render_quietly(&with_drop_in("2.3.4", &text));
    let config = text_of(&plan, CONFIG);
    for words in ["gpu.options]\nSystemdCgroup = true", "use_local_image_pull = true", "/run/a.ttrpc"] {
        assert!(config.contains(words), "{words}\n{config}");
    }
    assert!(!config.contains("bin_dirs") && text_of(&plan, DROP_IN).contains("version = 4"), "{config}");
    assert_eq!(plan.cri_socket, Some(NodePath::fixed("/run/a")));
}

#[test]
fn the_mirrors_of_a_drop_in_empty_config_path_unless_the_config_has_mirrors_too() {
    let mut settings =
        with_drop_in("2.1.9", &format!("{OLD}\nregistry.mirrors.'a.test'.endpoint = ['https://m.test']"));
    let (plan, problems) = case::render(&settings);
    assert!(matches!(&problems[..], [it] if it.cause.contains("deprecated") && it.origin.key == "files[0]"));
    assert!(!problems.has_errors() && text_of(&plan, CONFIG).contains("config_path = \"\""));

    let mirrors = vec![Mirror::at(located("https://m.test".into()))];
    settings
        .containerd
        .mirrors
        .insert("b.test".into(), RegistryMirrors { registry: located("b.test".into()), mirrors });
    let (_, problems) = case::render(&settings);
    assert!(problems.has_errors() && problems[0].remedy.contains("registryMirrors"), "{problems:?}");
}

#[test]
fn the_removed_runc_shim_is_replaced_in_a_drop_in() {
    let text = format!("{NEW}\ncontainerd.runtimes.old.runtime_type = 'io.containerd.runc.v1'");
    let (plan, problems) = case::render(&with_drop_in("2.3.4", &text));
    assert!(problems.len() == 1 && text_of(&plan, DROP_IN).contains("io.containerd.runc.v2"), "{problems:?}");
    assert!(warning_for(&text, "2.3.4").unwrap().contains("no longer has"));
}

#[test]
fn the_default_runtime_and_the_sandbox_image_win_over_pasted_toml_and_refuse_a_drop_in() {
    let toml =
        format!("version = 2\n{OLD}\nsandbox_image = 'r.test/pasted:1'\ncontainerd.default_runtime_name = 'runc'");
    let pasted = Case { toml: toml.clone(), ..Case::default() }.settings();
    for (mut settings, is_refused) in [(pasted, false), (with_drop_in("2.3.4", &toml), true)] {
        let name = located("gpu".into());
        let runtime = ContainerRuntime { name, kind: None, binary: None, config_file: None, is_default: true };
        settings.containerd.runtimes.push(runtime);
        settings.containerd.sandbox_image = Some(located("r.test/own:1".into()));
        let (plan, problems) = case::render(&settings);
        assert_eq!((problems.len(), problems.has_errors()), (2, is_refused), "{problems:?}");
        let config = text_of(&plan, CONFIG);
        assert!(config.contains("default_runtime_name = \"gpu\"") && config.contains("r.test/own:1"), "{config}");
    }
}

/// Each row is what `containerd config dump` of 2.1.9 and of 2.3.4 showed beside our config.toml.
#[test]
fn a_foreign_drop_in_draws_a_warning_where_containerd_ignores_it() {
    for (text, lost_in_2_1, lost_in_2_3) in [
        (format!("version = 2\n{OLD}\n{KATA}"), true, false),
        (format!("version = 3\n{OLD}\n{KATA}"), true, false),
        (format!("[plugins.cri]\n{KATA}"), true, false),
        (format!("version = 2\n{OLD}\ncontainerd.snapshotter = 'native'"), true, true),
        (format!("version = 3\n{NEW}\n{KATA}"), false, false),
        ("version = 3\nmetrics.address = ':1338'".into(), false, false),
    ] {
        assert_eq!(warning_for(&text, "2.1.9").is_some(), lost_in_2_1, "{text}");
        assert_eq!(warning_for(&text, "2.3.4").is_some(), lost_in_2_3, "{text}");
    }
    let warning = warning_for("version = 4\nmetrics.address = ':1338'", "2.3.4").unwrap();
    assert!(warning.contains(DROP_IN) && warning.contains("server.v1.metrics\".address"), "{warning}");
}
