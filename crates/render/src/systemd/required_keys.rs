//! What a unit must have, with its drop-ins, for systemd to load it.

use nodeup_types::{Invalid, NodePath, Problems, Severity};

use super::command;
use super::lines::TABLE;
use super::source::{Location, Unit};
use crate::schema::Cursor;

type Checked<'a> = Result<(), (Location<'a>, Invalid)>;

pub(super) fn check(unit: &Unit<'_>, problems: &mut Problems) {
    let Some(file) = unit.file().map(|source| source.whole()) else { return };
    let needs = |section: &str| {
        let keys = Cursor::top(&TABLE, (0, 0)).key(section).map(|keys| keys.names_of("needed")).unwrap_or_default();
        if !unit.list(section, &keys).is_empty() {
            return Ok(());
        }
        let cause = format!("systemd refuses a {} without {}=", unit.name.kind(), keys[0]);
        let others = if keys.len() > 1 { ", or a key like it," } else { "" };
        Err((file, Invalid::new(cause, format!("add it{others} to [{section}]"))))
    };
    let watches_clock =
        || ["OnClockChange", "OnTimezoneChange"].iter().any(|key| unit.boolean("Timer", key) == Some(true));
    let checked = match unit.name.kind() {
        "service" => service(unit, file),
        "timer" if !watches_clock() => needs("Timer"),
        "socket" => needs("Socket"),
        "path" => needs("Path"),
        "mount" => needs("Mount").and_then(|()| named_after(unit, "Mount", "Where")),
        "automount" => named_after(unit, "Automount", "Where"),
        "swap" => named_after(unit, "Swap", "What"),
        _ => Ok(()),
    };
    if let Err((location, invalid)) = checked {
        // The drop-ins of a template's instances may supply what it lacks.
        location.report(if unit.name.is_template() { Severity::Warning } else { Severity::Error }, invalid, problems);
    }
    warn_of_endless_retries(unit, problems);
}

/// systemd's default limit is five starts in ten seconds, which a oneshot that takes two seconds to fail never reaches.
fn warn_of_endless_retries(unit: &Unit<'_>, problems: &mut Problems) {
    let has_limit =
        [("Unit", "StartLimitIntervalSec"), ("Unit", "StartLimitInterval"), ("Service", "StartLimitInterval")]
            .iter()
            .any(|(section, key)| unit.last(section, key).is_some());
    if let Some(restart) = unit.last("Service", "Restart")
        && ["on-failure", "on-abnormal", "on-abort", "on-watchdog"].contains(&restart.value)
        && unit.value("Service", "Type") == Some("oneshot")
        && !has_limit
    {
        let cause = "systemd starts this oneshot again for ever if it keeps timing out, or takes a few seconds to fail";
        let remedy = "below a [Unit] line, add StartLimitIntervalSec=1h and StartLimitBurst=5 to limit the tries, \
                      or StartLimitIntervalSec=0 if they are meant to go on";
        restart.location.warn(cause, remedy, problems);
    }
}

fn service<'a>(unit: &Unit<'a>, file: Location<'a>) -> Checked<'a> {
    let refuse = |location, cause: &str, remedy: &str| Err((location, Invalid::new(cause, remedy)));
    let starts = unit.list("Service", &["ExecStart"]);
    let kind = unit.last("Service", "Type");
    let is_oneshot = kind.map_or(starts.is_empty(), |kind| kind.value == "oneshot");
    let only_stops =
        unit.last("Service", "ExecStop").is_some() && unit.boolean("Service", "RemainAfterExit") == Some(true);
    let only_acts = unit.value("Unit", "SuccessAction").is_some_and(|action| action != "none");
    // If the unit is nodeup's own, the error must be in the config's drop-in.
    let in_config = |location: Location<'a>| match unit.sources.last() {
        Some(last) if !location.source.is_from_config() => last.whole(),
        _ => location,
    };

    if starts.is_empty() && !(is_oneshot && (only_stops || only_acts)) {
        return refuse(in_config(file), "systemd refuses a service without ExecStart=", "add the command to [Service]");
    }
    let second = starts.first().filter(|first| command::count(first.value) > 1).or(starts.get(1));
    if !is_oneshot && let Some(second) = second {
        let remedy = if std::ptr::eq(second.location.source, starts[0].location.source) {
            "add Type=oneshot, or make the earlier ones ExecStartPre="
        } else {
            "put an empty ExecStart= before it, which drops the unit's own"
        };
        return refuse(second.location, "systemd refuses a second ExecStart= command, unless Type=oneshot", remedy);
    }
    let restart = unit.last("Service", "Restart").filter(|restart| matches!(restart.value, "always" | "on-success"));
    if is_oneshot && let Some(restart) = restart {
        let cause = format!("systemd refuses Restart={} with Type=oneshot", restart.value);
        return refuse(in_config(restart.location), &cause, "remove it, or use a timer");
    }
    match kind.filter(|kind| kind.value == "dbus" && unit.last("Service", "BusName").is_none()) {
        Some(kind) => {
            refuse(kind.location, "systemd refuses Type=dbus without BusName=", "add it, or use another type")
        }
        None => Ok(()),
    }
}

fn named_after<'a>(unit: &Unit<'a>, section: &str, key: &str) -> Checked<'a> {
    let Some(given) = unit.last(section, key).filter(|given| !given.value.contains('%')) else { return Ok(()) };
    // A swap's device may also be given by a label.
    let Ok(path) = given.value.parse::<NodePath>() else { return Ok(()) };
    let name = format!("{}.{}", path.unit_stem(), unit.name.kind());
    if name == unit.name.as_str() {
        return Ok(());
    }
    let cause = format!("systemd refuses a {} that is not named after its {key}=", unit.name.kind());
    Err((given.location, Invalid::new(cause, format!("name the unit {name}"))))
}
