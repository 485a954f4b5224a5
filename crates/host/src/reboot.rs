//! Whether the OS asks for a reboot, and the reboot itself.

use nodeup_types::NodePath;

use crate::program::{Program, SHORT_TIMEOUT};
use crate::{Error, Root, facts};

/// Debian's and Ubuntu's packages make it, and so does Flatcar's update engine.
const SENTINEL: &str = "/run/reboot-required";
const DNF_PLUGIN: &str = "needs-restarting";

/// Says, as a clause, how the OS asks for one. dnf's plugin takes a second or two, so it is asked only with `asks_dnf`.
pub async fn requested_by_os(root: &Root, asks_dnf: bool) -> Option<String> {
    if root.exists(&NodePath::fixed(SENTINEL)) {
        return Some(format!("{SENTINEL} exists"));
    }
    let program = (asks_dnf && root.is_machine()).then(|| facts::find_program(root, DNF_PLUGIN, &|_| false))??;
    let ran = Program::new(program.as_str(), ["--reboothint"]).run(SHORT_TIMEOUT).await.ok()?;
    // It exits with 1 after an error too.
    let asks = ran.status.code() == Some(1) && ran.stdout.contains("Reboot is required");
    asks.then(|| format!("{DNF_PLUGIN} asks for it"))
}

/// Returns once systemd has the job.
pub async fn start() -> Result<(), Error> {
    let asked = Program::new("systemctl", ["--no-block", "reboot"]).run(SHORT_TIMEOUT).await?;
    asked.success().map(drop).map_err(|cause| Error::Failed(format!("cannot reboot: {cause}")))
}
