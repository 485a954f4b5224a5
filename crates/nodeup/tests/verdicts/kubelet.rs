//! Checks `kubelet.config` and `kubelet.flags` against a real kubelet.

use serde_json::{Map, Value, json};

use crate::case::{self, Case, Verdict};
use crate::comparison::{Comparison, validate};
use crate::kubelet_process::{Kubelet, Stage};

/// Text that Go's YAML 1.1 reads as something else, unless it is quoted.
const TRICKY: &str = "\
    yes No y N on OFF true null Null ~ 0644 0o17 0x1F -0b1 089 1e3 1E+3 1_000 1__0 0_x1 +1 .5 1. +.inf \
    .NaN 1_0.0_1 1:20 2001-01-01 2001-01-01T10:00:00Z << = - ? : # ! & * | > % @ ` ' \" [ { , --- ...";

fn compare_cases(kubelet: &Kubelet, table: &str, until: Stage) {
    let mut comparison = Comparison::default();
    for case in case::read(table).into_iter().filter(|case| kubelet.can_run(case)) {
        let (started, log) = kubelet.run(&case, until, "");
        let complaint = if log.is_empty() { Verdict::Ok } else { Verdict::Warning };
        comparison.add(&case, if started { complaint } else { Verdict::Error }, &log);
    }
    comparison.finish();
}

fn knows_every_flag(kubelet: &Kubelet) {
    let help = kubelet.node.sh("kubelet --help").unwrap();
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let flags: Map<String, Value> =
        flags.filter(|name| *name != "version").map(|name| (name.into(), json!(0))).collect();
    assert!(flags.len() > 100, "{help}");
    let (_, messages) = validate(&Case { flags: flags.into(), ..Case::default() });
    assert!(!["not a known flag", "would exit"].iter().any(|words| messages.contains(words)), "{messages}");
}

/// The kubelet shows its whole config, and keeps these options unread while it has no topology policy.
fn reads_our_yaml_as_meant(kubelet: &Kubelet) {
    let long = "long  words ".repeat(30);
    let others = [
        "",
        " a",
        "a ",
        "a: b",
        "a #b",
        "a\nb",
        "a\n\n",
        "\n a",
        "a\tb",
        "a\r\nb",
        "ü\u{85}\u{2028}\u{feff}\u{7f}\u{1}",
    ];
    let lines = format!("{long}\n  {long}\n");
    let texts = TRICKY.split_whitespace().chain(others).chain([long.as_str(), long.trim(), &lines]);
    let options: Map<String, Value> = texts.map(|text| (text.to_owned(), json!(text))).collect();
    let config = json!({
        "topologyManagerPolicyOptions": options,
        "authentication": {"anonymous": {"enabled": true}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    let fetch = "curl --silent --insecure --retry 9 --retry-connrefused https://127.0.0.1:10250/configz";
    let (started, shown) = kubelet.run(&Case { config, ..Case::default() }, Stage::Started, fetch);
    assert!(started, "{shown}");
    let mut shown: Value = serde_json::from_str(&shown).unwrap_or_else(|_| panic!("{shown}"));
    let mut config = shown["kubeletconfig"].take();
    assert_eq!(config["topologyManagerPolicyOptions"].take(), Value::Object(options));
    // It shows the certificate that it has made for itself, which a config could not rely on.
    for own in ["tlsCertFile", "tlsPrivateKeyFile"] {
        config[own].take();
    }
    // The rest is the kubelet's own defaults, which name most fields.
    assert_eq!(validate(&Case { config, ..Case::default() }), (Verdict::Ok, String::new()));
}

#[test]
#[ignore = "needs root on Linux"]
fn the_kubelet_agrees() {
    let kubelet = Kubelet::boot();
    knows_every_flag(&kubelet);
    compare_cases(&kubelet, case::KUBELET, Stage::Started);
    reads_our_yaml_as_meant(&kubelet);
}

#[test]
#[ignore = "needs root on Linux"]
fn slow_lane_the_kubelet_agrees_until_all_its_parts_run() {
    compare_cases(&Kubelet::boot(), case::KUBELET_START, Stage::Running);
}
