//! Each case of `cases/` gets its verdict, from a single message.

use nodeup_render::settings::HookForm;
use nodeup_types::{Origin, Position, Severity};
use serde_json::json;

use crate::case::{self, Case, Verdict};

/// What the cases use for a password.
const SECRET: &str = "hunter2";
/// Words of the warning that comes with every case for a kubelet newer than the tables.
const NEWER: &str = "knows kubelets up to 1.37";

fn assert_verdicts(cases: impl IntoIterator<Item = Case>) {
    let mut failures = Vec::new();
    for case in cases {
        let (_, problems) = case::render_for(&case.settings(), &case.facts());
        let problems: Vec<_> = problems.iter().filter(|problem| !problem.cause.contains(NEWER)).collect();
        let is_right = match (case.is, &problems[..]) {
            (Verdict::Ok, []) => true,
            (Verdict::Warning | Verdict::Error, [problem]) => {
                let message = format!("{}; {}", problem.cause, problem.remedy);
                (problem.severity == Severity::Error) == (case.is == Verdict::Error)
                    && !case.says.is_empty()
                    && message.contains(&case.says)
                    && !message.contains(SECRET)
                    && !problem.origin.key.is_empty()
            }
            _ => false,
        };
        if !is_right {
            failures.push(format!("{case:?}\n  got {problems:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn kubelet_cases() {
    assert_verdicts([case::KUBELET, case::KUBELET_START, case::KUBELET_PODS].into_iter().flat_map(case::read));
}

#[test]
fn only_a_kubelet_newer_than_the_tables_is_served_with_a_warning() {
    let problems =
        |version: &str| case::render(&Case { kubelet: Some(version.into()), ..Case::default() }.settings()).1;
    assert_eq!(problems("1.37.99")[..], []);
    let [warning] = &problems("1.38.0")[..] else { panic!("there is not one message") };
    assert!(warning.severity == Severity::Warning && warning.cause.contains(NEWER), "{warning:?}");
}

#[test]
fn containerd_cases() {
    for version in ["1.7.24", "2.1.9", "2.3.4"] {
        assert_verdicts(case::read(case::CONTAINERD).iter().map(|case| case.with_containerd(version)));
    }
}

#[test]
fn systemd_cases() {
    assert_verdicts(case::read(case::SYSTEMD));
}

#[test]
fn file_and_sysctl_cases() {
    assert_verdicts(case::read(include_str!("cases/node.yaml")));
}

#[test]
fn the_defaults_draw_no_message_on_any_version() {
    let kubelets = (27..=38).map(|minor| Case { kubelet: Some(format!("1.{minor}.0")), ..Case::default() });
    let containerds = ["1.6.39", "1.7.0", "2.0.0", "2.1.0", "2.2.0", "2.3.0", "2.4.0"];
    assert_verdicts(kubelets.chain(containerds.map(|version| Case::default().with_containerd(version))));
}

#[test]
fn a_message_points_at_its_line_of_a_block() {
    let block =
        |line| Origin { key: "a".into(), position: Some(Position { file: 0, line, column: 5 }), is_block: true };
    let hooks = vec![json!({"name": "a", "manifest": "ExecStart=/bin/a \\\n  b\nAfter=c.service\n"})];
    let mut settings = Case { hooks, toml: "\n[debug]\nlevl = 'info'".into(), ..Case::default() }.settings();
    settings.containerd.config[0].origin = block(10);
    let HookForm::Manifest(body) = &mut settings.hooks[0].form else { panic!("the hook has no body") };
    body.origin = block(20);

    let (_, problems) = case::render(&settings);
    let lines: Vec<u32> = problems.iter().map(|problem| problem.origin.position.unwrap().line).collect();
    assert_eq!(lines, [12, 22]);
}

#[test]
fn a_value_that_a_later_layer_replaces_is_not_judged() {
    let mut settings = Case { toml: "oom_score = 'low'".into(), ..Case::default() }.settings();
    settings.containerd.config.push(case::located("oom_score = 1".into()));
    assert_eq!(case::render(&settings).1[..], []);
}
