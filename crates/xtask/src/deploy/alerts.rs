//! Has Debian's promtool evaluate `deploy/alerts.yaml`.

use std::fs;
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::ARCH;
use nodeup_testbed::cargo::workspace;
use nodeup_testbed::debian::Archive;
use nodeup_testbed::program::Run;
use serde_json::{Value, json};

/// An alert, a series, a value at which it fires, and one at which it does not.
const CASES: [(&str, &str, u32, u32); 10] = [
    ("NodeupRunFailed", r#"nodeup_run_state{state="failed"}"#, 1, 0),
    ("NodeupRunDoesNotEnd", r#"nodeup_run_state{state="running"}"#, 1, 0),
    ("NodeupRolledBack", "nodeup_rolled_back", 1, 0),
    ("NodeupHookFailed", r#"nodeup_hook_failed{hook="a"}"#, 1, 0),
    ("NodeupDrift", r#"nodeup_drift{kind="files"}"#, 2, 0),
    ("NodeupDrift", "nodeup_drift_unknown", 1, 0),
    ("NodeupRebootOverdue", "nodeup_reboot_required", 1, 0),
    ("NodeupCertificateExpires", "nodeup_certificate_expiry_timestamp_seconds", 12 * 86400, 20 * 86400),
    ("NodeupNodeReportsFailure", r#"kube_node_status_condition{condition="NodeupSucceeded",status="false"}"#, 1, 0),
    ("NodeupNodeReportsNoEnd", r#"kube_node_status_condition{condition="NodeupSucceeded",status="unknown"}"#, 1, 0),
];

pub(super) fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let tools = scratch.path().join("tools");
    Archive::open(scratch.path(), &["trixie"], ARCH)?.unpack("promtool", &tools)?;
    let tests =
        CASES.iter().flat_map(|&(alert, series, bad, good)| [test(series, bad, Some(alert)), test(series, good, None)]);
    let rules = workspace().join("deploy/alerts.yaml");
    let file = json!({"rule_files": [rules], "evaluation_interval": "5m", "tests": Value::from_iter(tests)});
    fs::write(scratch.path().join("tests.json"), file.to_string())?;
    Command::new(tools.join("usr/bin/promtool")).args(["test", "rules"]).arg(scratch.path().join("tests.json")).show()
}

/// After nine days with this value, exactly that alert fires.
fn test(series: &str, value: u32, alert: Option<&str>) -> Value {
    let firing = Value::from_iter(alert.map(|name| json!({"labels": format!("{{alertname='{name}'}}"), "value": 1})));
    let query = "count by (alertname) (ALERTS{alertstate='firing'})";
    json!({
        "interval": "5m",
        "input_series": [{"series": series, "values": format!("{value}+0x2600")}],
        "promql_expr_test": [{"expr": query, "eval_time": "9d", "exp_samples": firing}],
    })
}
