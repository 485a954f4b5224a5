use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::Invalid;

const NANOSECONDS_PER: [(&str, f64); 8] =
    [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("μs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];

/// A duration in Go's syntax (`90s`, `1h30m`), and not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GoDuration(pub Duration);

impl FromStr for GoDuration {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        nanoseconds(text).map(|total| Self(Duration::from_nanos(total))).ok_or_else(|| {
            Invalid::new(format!("`{text}` is not a duration"), "give each number a unit, as in 90s, 5m or 1h30m")
        })
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let is_numeric = |letter: char| letter.is_ascii_digit() || letter == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|letter| !is_numeric(letter))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total += number.parse::<f64>().ok()? * NANOSECONDS_PER.iter().find(|(name, _)| *name == unit)?.1;
        rest = tail;
        if rest.is_empty() {
            return (total < i64::MAX as f64).then_some(total.round() as u64);
        }
    }
}

impl fmt::Display for GoDuration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            seconds if seconds > 0 && seconds % 60 == 0 && self.0.subsec_nanos() == 0 => {
                write!(formatter, "{}m", seconds / 60)
            }
            _ => write!(formatter, "{}s", self.0.as_secs_f64()),
        }
    }
}

crate::serde_as_text!(GoDuration);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, milliseconds) in [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5s", 1500), (".5m", 30_000)] {
            let duration: GoDuration = text.parse().unwrap();
            assert_eq!(duration.0, Duration::from_millis(milliseconds), "{text}");
            assert_eq!(duration.to_string().parse(), Ok(duration));
        }
        for text in ["", "90", "s", "1d", "1h 30m", "-5s", "1..2s", "9999999h"] {
            assert!(text.parse::<GoDuration>().is_err(), "{text}");
        }
    }
}
