//! The times of the week at which a pool's nodes may begin a change.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use nodeup_types::{Invalid, has_only};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MINUTES_PER_DAY: u16 = 24 * 60;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// Those on which it opens. It may close on the next.
    pub days: BTreeSet<Weekday>,
    pub hours: Hours,
    /// None for UTC.
    pub time_zone: Option<TimeZoneName>,
}

/// The days since Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weekday(u8);

/// In minutes, by the clock on the wall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hours {
    start: u16,
    length: u16,
}

/// A name in the IANA database, which is also a relative path.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub struct TimeZoneName(String);

impl Window {
    /// `minute` counts from midnight in the window's time zone.
    pub fn is_open_at(&self, day: Weekday, minute: u16) -> bool {
        let covers = |minute: u16| (self.hours.start..self.hours.start + self.hours.length).contains(&minute);
        (self.days.contains(&day) && covers(minute))
            || (self.days.contains(&Weekday::after_monday(day.0 + 6)) && covers(minute + MINUTES_PER_DAY))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = Vec::from_iter(self.days.iter().map(ToString::to_string)).join(", ");
        let days = if self.days.len() == DAYS.len() { "daily" } else { &days };
        write!(formatter, "{days} {} {}", self.hours, self.time_zone.as_ref().map_or("UTC", |zone| &zone.0))
    }
}

impl Weekday {
    pub fn after_monday(days: u8) -> Self {
        Self(days % 7)
    }

    pub fn all() -> BTreeSet<Self> {
        (0..7).map(Self).collect()
    }
}

impl FromStr for Weekday {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_named = |day: &&str| [*day, &day[..3]].iter().any(|name| name.eq_ignore_ascii_case(text));
        let unknown = || Invalid::new(format!("`{text}` is not a day"), "list each day, as in [Sat, Sun]");
        DAYS.iter().position(is_named).map(|index| Self(index as u8)).ok_or_else(unknown)
    }
}

impl fmt::Display for Weekday {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&DAYS[usize::from(self.0)][..3])
    }
}

impl Hours {
    pub const WHOLE_DAY: Self = Self { start: 0, length: MINUTES_PER_DAY };

    pub fn length(self) -> Duration {
        Duration::from_secs(u64::from(self.length) * 60)
    }
}

impl FromStr for Hours {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let minutes = |time: &str| {
            let (hour, minute) = time.trim().split_once(':').filter(|(_, minute)| minute.len() == 2)?;
            let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
            Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= MINUTES_PER_DAY)
        };
        match text.split_once('-').and_then(|(start, end)| minutes(start).zip(minutes(end))) {
            Some((start, end)) if start != end && start < MINUTES_PER_DAY => {
                Ok(Self { start, length: if end > start { end - start } else { end + MINUTES_PER_DAY - start } })
            }
            _ => Err(Invalid::new(
                format!("`{text}` is not a span of hours"),
                "write two different times from 00:00 to 24:00, as in 22:00-04:00",
            )),
        }
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, end) = (self.start, (self.start + self.length - 1) % MINUTES_PER_DAY + 1);
        write!(formatter, "{:02}:{:02}-{:02}:{:02}", start / 60, start % 60, end / 60, end % 60)
    }
}

impl FromStr for TimeZoneName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_part = |part: &str| part.starts_with(char::is_alphabetic) && has_only(part, "_+-");
        let invalid = || Invalid::new(format!("`{text}` is not a time zone"), "write one such as Europe/Berlin");
        text.split('/').all(is_part).then(|| Self(text.into())).ok_or_else(invalid)
    }
}

nodeup_types::serde_as_text!(Weekday);
nodeup_types::serde_as_text!(Hours);
nodeup_types::serde_as_text!(TimeZoneName);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_belongs_to_the_day_on_which_it_opens() {
        let is_open = |hours: &str, day: &str, hour: u16| {
            let window =
                Window { days: ["sunday".parse().unwrap()].into(), hours: hours.parse().unwrap(), time_zone: None };
            assert_eq!(window.to_string(), format!("Sun {hours} UTC"));
            window.is_open_at(day.parse().unwrap(), hour * 60)
        };
        let times = [("Sun", 3), ("Sun", 21), ("Sun", 22), ("Mon", 0), ("Mon", 3), ("Mon", 4), ("Mon", 22)];
        let over = |hours| times.map(|(day, hour)| u8::from(is_open(hours, day, hour)));
        assert_eq!(over("22:00-04:00"), [0, 0, 1, 1, 1, 0, 0]);
        assert_eq!(over("03:00-22:00"), [1, 1, 0, 0, 0, 0, 0]);
        assert_eq!(over("00:00-24:00"), [1, 1, 1, 0, 0, 0, 0]);
    }

    #[test]
    fn what_names_no_time_or_no_zone_is_refused() {
        for text in ["", "22-04", "10:00-10:00", "10:60-11:00", "10:00-24:01", "24:00-01:00", "1:0-2:0", "10pm-4am"] {
            assert!(text.parse::<Hours>().is_err(), "{text}");
        }
        for text in ["", "../etc", "/UTC", "Europe/", "+02:00"] {
            assert!(text.parse::<TimeZoneName>().is_err(), "{text}");
        }
    }
}
