//! systemd, over the system bus or, on a machine with no bus, through `systemctl`.
//!
//! Jobs are queued and never awaited here. Their outcome is read from the unit, which also covers the jobs
//! that systemd adds by itself.

mod bus;
mod journal;
mod notify;
mod systemctl;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use nix::time::{ClockId, clock_gettime};
use nodeup_plan::Action;
use nodeup_types::UnitName;

pub use journal::last_words;
pub use notify::show_status;

use crate::Error;

/// The longest that one call may take. A reload on a busy machine takes seconds.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);
/// The bus allows a connection 128 calls that await their answers.
const IN_FLIGHT: usize = 64;
const CLD_EXITED: &str = "1";

/// Properties as `systemctl show` prints them.
type Properties = BTreeMap<&'static str, String>;

/// The job comes first: the properties are not read at one instant, and once it is gone the rest are final.
const UNIT_PROPERTIES: [&str; 5] = ["Job", "LoadState", "ActiveState", "SubState", "InvocationID"];
const SERVICE_PROPERTIES: [&str; 1] = ["ExecMainStartTimestampMonotonic"];
/// These say why a unit is not active. Each costs a call on the bus, so one that is active is not asked.
const UNIT_CAUSES: [&str; 2] = ["ConditionResult", "ConditionTimestampMonotonic"];
const SERVICE_CAUSES: [&str; 2] = ["ExecMainCode", "ExecMainStatus"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub has_job: bool,
    /// Such as `loaded`, `not-found` or `bad-setting`.
    pub load: String,
    /// Such as `active`, `activating`, `inactive` or `failed`.
    pub active: String,
    pub sub: String,
    /// New at each start, and empty if there has been none in this boot.
    pub invocation: String,
    /// Its last start was skipped, because a condition of its own did not hold.
    pub was_skipped: bool,
    /// For a unit that is not active: the status with which its main process exited, unless that was killed.
    pub exit_status: Option<i32>,
    /// How long ago its main process started.
    pub age: Option<Duration>,
    /// The same on the wall clock.
    pub started: Option<SystemTime>,
}

impl Status {
    pub fn is_active(&self) -> bool {
        matches!(self.active.as_str(), "active" | "reloading" | "refreshing")
    }

    /// It has failed, whether or not systemd is about to start it again.
    pub fn has_failed(&self) -> bool {
        self.active == "failed" || self.sub.starts_with("auto-restart")
    }

    /// An invocation that is newer than `earlier` has failed.
    pub fn has_failed_since(&self, earlier: Option<&Self>) -> bool {
        self.has_failed() && earlier.is_none_or(|earlier| earlier.invocation != self.invocation)
    }
}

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
        let done = match &self.bus {
            Some(bus) => bus.manager("Reload", &()).await,
            None => systemctl::run(&["daemon-reload"]).await.map(drop),
        };
        done.map_err(|cause| Error::Failed(format!("systemd did not reload: {cause}")))
    }

    /// Queues jobs in this order. Over the bus they are sent at once, so systemd has all before it runs any.
    pub async fn queue(&self, jobs: &[(Action, &UnitName)]) -> Vec<Result<(), Error>> {
        let requests = jobs.iter().map(|(action, unit)| self.queue_one(*action, unit));
        let at_once = if self.bus.is_some() { IN_FLIGHT } else { 1 };
        stream::iter(requests).buffered(at_once).collect().await
    }

    async fn queue_one(&self, action: Action, unit: &UnitName) -> Result<(), Error> {
        let method = match action {
            Action::Start => "StartUnit",
            Action::Restart => "RestartUnit",
            Action::Stop => "StopUnit",
        };
        let queued = match &self.bus {
            Some(bus) => bus.manager(method, &(unit.as_str(), "replace")).await,
            None => systemctl::run(&["--no-block", &action.to_string(), "--", unit.as_str()]).await.map(drop),
        };
        queued.map_err(|cause| Error::Failed(format!("systemd will not {action} {unit}: {cause}")))
    }

    /// Lets a unit start again that has hit its start limit.
    pub async fn reset_failed(&self, unit: &UnitName) {
        _ = match &self.bus {
            Some(bus) => bus.manager("ResetFailedUnit", &(unit.as_str(),)).await,
            None => systemctl::run(&["reset-failed", "--", unit.as_str()]).await.map(drop),
        };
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
            exit_status: text("ExecMainStatus").parse().ok().filter(|_| text("ExecMainCode") == CLD_EXITED),
            age,
            started: age.and_then(|age| SystemTime::now().checked_sub(age)),
        })
    }

    /// The service that this process runs in, if that is still starting, with the units whose jobs wait for it.
    /// None of these can finish before this process has ended.
    pub async fn held_up_by_us(&self) -> Result<BTreeSet<UnitName>, Error> {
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

pub fn own_service() -> Option<UnitName> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let ours = groups.lines().filter(|line| line.starts_with("0::") || line.contains(":name=systemd:"));
    ours.flat_map(|line| line.split('/')).find(|name| name.ends_with(".service"))?.parse().ok()
}
