use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::Invalid;

const DAY: u64 = 24 * 3600;

/// A day in UTC, written as `2027-01-31`. It holds the days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date(u64);

impl Date {
    pub fn of(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / DAY)
    }

    pub fn plus_days(self, days: u64) -> Self {
        Self(self.0 + days)
    }
}

impl FromStr for Date {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let midnight = humantime::parse_rfc3339(&format!("{text}T00:00:00Z")).ok().filter(|_| text.len() == 10);
        midnight.map(Self::of).ok_or_else(|| Invalid::new(format!("`{text}` is not a date"), "write it as 2027-01-31"))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let midnight = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(self.0 * DAY));
        write!(formatter, "{:.10}", midnight.to_string())
    }
}

crate::serde_as_text!(Date);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_day_of_the_calendar_is_a_date() {
        assert_eq!("2028-02-27".parse::<Date>().unwrap().plus_days(3).to_string(), "2028-03-01");
        for text in ["", "2027-02-29", "2027-1-5", "31.01.2027", "2027-01-31T10:00:00Z", "tomorrow"] {
            assert!(text.parse::<Date>().is_err(), "{text}");
        }
    }
}
