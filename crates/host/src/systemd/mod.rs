//! systemd, over the system bus or, on a machine with no bus, through `systemctl`.
//!
//! Jobs are queued and never awaited here. Their outcome is read from the unit, which also covers the jobs
//! that systemd adds by itself.

mod bus;
mod journal;
mod status;
mod systemctl;

use std::collections::BTreeSet;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use nix::time::{ClockId, clock_gettime};
use nodeup_plan::Action;
use nodeup_types::UnitName;
use serde::Serialize;
use zbus::wire::DynamicType;

use bus::MAX_IN_FLIGHT;
pub use journal::failure_log;
pub use status::Status;
use systemctl::Properties;

use crate::Error;

const MANAGER: &str = "org.freedesktop.systemd1.Manager";
const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
const CLD_EXITED: &str = "1";

/// The job comes first: the properties are not read at one instant, and once it is gone the rest are final.
const UNIT_PROPERTIES: [&str; 5] = ["Job", "LoadState", "ActiveState", "SubState", "InvocationID"];
const SERVICE_PROPERTIES: [&str; 1] = ["ExecMainStartTimestampMonotonic"];
/// These say why a unit is not active. Each costs a call on the bus, so they are not read for an active unit.
const UNIT_CAUSES: [&str; 2] = ["ConditionResult", "ConditionTimestampMonotonic"];
const SERVICE_CAUSES: [&str; 2] = ["ExecMainCode", "ExecMainStatus"];

pub struct Systemd {
    bus: Option<bus::Bus>,
}

impl Systemd {
    pub fn is_running() -> bool {
        Path::new("/run/systemd/system").is_dir()
    }

    pub fn require() -> Result<(), Error> {
        if !Self::is_running() {
            let remedy = "use --dry-run to preview, or --root DIR to write beneath a directory";
            return Err(Error::Failed(format!("this machine is not running systemd; {remedy}")));
        }
        Ok(())
    }

    pub async fn connect() -> Result<Self, Error> {
        Self::require()?;
        let bus = bus::Bus::connect().await;
        Ok(Self { bus: bus.inspect_err(|error| tracing::info!("no system bus ({error}); using systemctl")).ok() })
    }

    pub async fn reload(&self) -> Result<(), Error> {
        let done = self.ask("Reload", &(), &["daemon-reload"]).await;
        done.map_err(|cause| Error::Failed(format!("systemd did not reload: {cause}")))
    }

    /// Queues jobs in this order. Over the bus they are sent at once, so systemd has all before it runs any.
    pub async fn queue(&self, jobs: &[(Action, &UnitName)]) -> Vec<Result<(), Error>> {
        let requests = jobs.iter().map(|(action, unit)| self.queue_one(*action, unit));
        let at_once = if self.bus.is_some() { MAX_IN_FLIGHT } else { 1 };
        stream::iter(requests).buffered(at_once).collect().await
    }

    pub async fn queue_one(&self, action: Action, unit: &UnitName) -> Result<(), Error> {
        let method = match action {
            Action::Start => "StartUnit",
            Action::Restart => "RestartUnit",
            Action::Stop => "StopUnit",
        };
        let arguments = ["--no-block", &action.to_string(), "--", unit.as_str()];
        let queued = self.ask(method, &(unit.as_str(), "replace"), &arguments).await;
        queued.map_err(|cause| Error::Failed(format!("systemd will not {action} {unit}: {cause}")))
    }

    /// Clears a unit's failed state, so that it can start again after hitting its start limit.
    pub async fn reset_failed(&self, unit: &UnitName) {
        _ = self.ask("ResetFailedUnit", &(unit.as_str(),), &["reset-failed", "--", unit.as_str()]).await;
    }

    /// Calls a method of the manager or, with no bus, runs `systemctl` with these arguments.
    async fn ask(&self, method: &str, body: &(impl Serialize + DynamicType), arguments: &[&str]) -> Result<(), String> {
        match &self.bus {
            Some(bus) => bus.call(MANAGER_PATH, MANAGER, method, body).await.map(drop),
            None => systemctl::run(arguments).await.map(drop),
        }
    }

    pub async fn status(&self, unit: &UnitName) -> Result<Status, Error> {
        let (service, service_causes): (&[&str], &[&str]) =
            if unit.kind() == "service" { (&SERVICE_PROPERTIES, &SERVICE_CAUSES) } else { (&[], &[]) };
        let mut properties = Properties::new();
        if self.bus.is_some() {
            properties = self.properties(unit, &UNIT_PROPERTIES, service).await?;
        }
        if properties.get("ActiveState").is_none_or(|state| state != "active") {
            let unread = |all: &[&[&'static str]]| -> Vec<&'static str> {
                all.concat().into_iter().filter(|name| !properties.contains_key(name)).collect()
            };
            let (of_unit, of_service) = (unread(&[&UNIT_PROPERTIES, &UNIT_CAUSES]), unread(&[service, service_causes]));
            properties.extend(self.properties(unit, &of_unit, &of_service).await?);
        }
        let text = |name: &str| properties.get(name).cloned().unwrap_or_default();
        let number = |name: &str| text(name).parse::<u64>().ok().filter(|&number| number > 0);
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map(Duration::from).unwrap_or_default();
        let age =
            number("ExecMainStartTimestampMonotonic").map(|start| now.saturating_sub(Duration::from_micros(start)));
        Ok(Status {
            has_job: number("Job").is_some(),
            load: text("LoadState"),
            active: text("ActiveState"),
            sub: text("SubState"),
            invocation: text("InvocationID"),
            was_skipped: text("ConditionResult") == "no" && number("ConditionTimestampMonotonic").is_some(),
            exit_status: if text("ExecMainCode") == CLD_EXITED { text("ExecMainStatus").parse().ok() } else { None },
            age,
            started: age.and_then(|age| SystemTime::now().checked_sub(age)),
        })
    }

    /// Returns the service that this process runs in, if it is still starting, and the units whose jobs wait for it.
    /// None of these can finish before this process has ended.
    pub async fn units_waiting_for_us(&self) -> Result<BTreeSet<UnitName>, Error> {
        let mut held = BTreeSet::new();
        let mut pending: Vec<UnitName> = own_service().into_iter().collect();
        while let Some(unit) = pending.pop() {
            let properties = self.properties(&unit, &["Job", "Before"], &[]).await?;
            let text = |name: &str| properties.get(name).map_or("", String::as_str);
            if !matches!(text("Job"), "" | "0") && held.insert(unit) {
                pending.extend(text("Before").split_whitespace().filter_map(|later| later.parse().ok()));
            }
        }
        Ok(held)
    }

    async fn properties(
        &self,
        unit: &UnitName,
        of_unit: &[&'static str],
        of_service: &[&'static str],
    ) -> Result<Properties, Error> {
        let properties = match &self.bus {
            Some(bus) => bus.properties(unit, of_unit, of_service).await,
            None => systemctl::show(unit, &[of_unit, of_service].concat()).await,
        };
        properties.map_err(|cause| Error::Failed(format!("systemd does not say how {unit} is: {cause}")))
    }
}

/// Sets the line that `systemctl status` shows for the unit that we run in. It does nothing without `NOTIFY_SOCKET`.
pub fn show_status(line: &str) {
    let (Some(socket), Ok(sender)) = (std::env::var_os("NOTIFY_SOCKET"), UnixDatagram::unbound()) else { return };
    let message = format!("STATUS={}", line.lines().next().unwrap_or_default());
    _ = sender.set_nonblocking(true).and_then(|()| sender.send_to(message.as_bytes(), socket));
}

/// Returns the service that this process runs in, going by its cgroup.
pub fn own_service() -> Option<UnitName> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let ours = groups.lines().filter(|line| line.starts_with("0::") || line.contains(":name=systemd:"));
    ours.flat_map(|line| line.split('/')).find(|name| name.ends_with(".service"))?.parse().ok()
}
