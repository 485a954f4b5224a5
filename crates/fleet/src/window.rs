//! Whether a pool's window is open, by this machine's clock and its database of time zones.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nodeup_engine::Error;
use nodeup_host::Root;
use nodeup_plan::{Weekday, Window};
use nodeup_types::{Invalid, NodePath};

use crate::Member;

const DATABASE: &str = "/usr/share/zoneinfo";

/// The window's hours follow this in a node's status.
pub const WINDOW_CLOSED: &str = "the window is closed; it is open ";

impl Member<'_> {
    /// Why the node may begin nothing now, if its window is closed.
    pub fn why_closed(&self) -> Result<Option<String>, Error> {
        let Some(window) = &self.rollout.window else { return Ok(None) };
        let is_open = is_open(self.engine.root(), window, Timestamp::now());
        let is_open = is_open.map_err(|invalid| Error::Failed(format!("the node stays as it is: {invalid}")))?;
        Ok((!is_open).then(|| format!("{WINDOW_CLOSED}{window}")))
    }
}

fn is_open(root: &Root, window: &Window, at: Timestamp) -> Result<bool, Invalid> {
    let time = time_zone(root, window)?.to_datetime(at);
    let day = Weekday::after_monday(time.weekday().to_monday_zero_offset() as u8);
    Ok(window.is_open_at(day, time.hour() as u16 * 60 + time.minute() as u16))
}

/// Says nothing on a machine that has no database, since that need not be the node.
pub fn check_time_zone(root: &Root, window: &Window) -> Result<(), Invalid> {
    if root.exists(&NodePath::fixed(DATABASE).join("Etc/UTC")) { time_zone(root, window).map(drop) } else { Ok(()) }
}

fn time_zone(root: &Root, window: &Window) -> Result<TimeZone, Invalid> {
    let Some(name) = window.time_zone.as_ref().map(ToString::to_string) else { return Ok(TimeZone::UTC) };
    let data = root.read(&NodePath::fixed(DATABASE).join(&name)).ok().flatten();
    data.and_then(|data| TimeZone::tzif(&name, &data).ok()).ok_or_else(|| {
        let cause = format!("`rollout.window.timeZone` is {name}, which is not in {DATABASE}");
        Invalid::new(cause, "check its spelling, and that the package tzdata is installed")
    })
}

#[cfg(test)]
mod tests {
    use nodeup_types::Mode;

    use super::*;

    #[test]
    fn a_window_follows_its_zones_summer_time() {
        // A zone with no history, and with the rule of central Europe.
        let block = [&b"TZif2"[..], &[0; 31], &[0, 0, 0, 1, 0, 0, 0, 4], &[0, 0, 0x0e, 0x10, 0, 0], b"CET\0"].concat();
        let zone = [&block, &block, &b"\nCET-1CEST,M3.5.0,M10.5.0/3\n"[..]].concat();
        let directory = tempfile::tempdir().unwrap();
        let root = Root::beneath(directory.path());
        let (days, hours) = (["Sat".parse().unwrap()].into(), "00:00-02:00".parse().unwrap());
        let window = Window { days, hours, time_zone: "Europe/Berlin".parse().ok() };
        let is_open_at = |time: &str| is_open(&root, &window, time.parse().unwrap());
        assert!(is_open_at("2027-01-01T23:00Z").unwrap_err().remedy.contains("tzdata"));

        root.write(&NodePath::fixed(DATABASE).join("Europe/Berlin"), &zone, Mode::PUBLIC).unwrap();
        let times =
            ["2027-01-01T22:59Z", "2027-01-01T23:00Z", "2027-01-02T00:59Z", "2027-07-02T22:00Z", "2027-07-03T00:00Z"];
        assert_eq!(times.map(|time| is_open_at(time).unwrap()), [false, true, true, true, false]);
    }
}
