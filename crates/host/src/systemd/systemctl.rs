//! Requests to systemd through `systemctl`, which needs no bus.

use std::collections::BTreeMap;
use std::time::Duration;

use nodeup_types::UnitName;
use tokio::process::Command;

/// The longest that one call may take, on the bus too. A reload on a busy machine takes seconds.
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(90);

/// A unit's properties by name, with their values as `systemctl show` prints them.
pub(super) type Properties = BTreeMap<&'static str, String>;

pub(super) async fn run(arguments: &[&str]) -> Result<String, String> {
    output("systemctl", arguments).await
}

pub(super) async fn show(unit: &UnitName, names: &[&'static str]) -> Result<Properties, String> {
    let shown = run(&["show", "--property", &names.join(","), "--", unit.as_str()]).await?;
    let value = |name: &str| shown.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    Ok(names.iter().filter_map(|name| Some((*name, value(name)?.to_owned()))).collect())
}

pub(super) async fn output(program: &str, arguments: &[&str]) -> Result<String, String> {
    let running = Command::new(program).args(arguments).kill_on_drop(true).output();
    let output = tokio::time::timeout(CALL_TIMEOUT, running).await.map_err(|_| format!("{program} does not finish"))?;
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
