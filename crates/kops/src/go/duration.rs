use std::{fmt, time};

use nodeup_render::settings::Data;
use nodeup_types::{GoDuration, Located, Problems};

use super::decode::Decode;

/// A duration that prints as Go's does, such as `15m0s`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Duration {
    is_negative: bool,
    size: time::Duration,
}

impl Decode for Duration {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        let text = Option::<String>::decode(data, problems).unwrap_or("0".into());
        let size = text.strip_prefix('-').unwrap_or(&text);
        let parsed = problems.check(&data.origin, size.parse::<GoDuration>());
        Self { is_negative: size != text, size: parsed.map(|duration| duration.0).unwrap_or_default() }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (minutes, sign) = (self.size.as_secs() / 60, if self.is_negative { "-" } else { "" });
        let seconds = (self.size.as_nanos() % 60_000_000_000) as f64 / 1e9;
        match minutes {
            0 if self.size.is_zero() => formatter.write_str("0s"),
            // Below a minute, Rust picks the same unit and digits as Go.
            0 => write!(formatter, "{sign}{:?}", self.size),
            1..60 => write!(formatter, "{sign}{minutes}m{seconds}s"),
            _ => write!(formatter, "{sign}{}h{}m{seconds}s", minutes / 60, minutes % 60),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_what_go_prints() {
        for (written, printed) in [
            ("0", "0s"),
            ("15m", "15m0s"),
            ("90s", "1m30s"),
            ("10s", "10s"),
            ("24h", "24h0m0s"),
            ("1500ms", "1.5s"),
            ("0.1s", "100ms"),
            ("1500ns", "1.5µs"),
            ("999ns", "999ns"),
            ("1m1.000000001s", "1m1.000000001s"),
            ("1h0.3s", "1h0m0.3s"),
            ("-1h", "-1h0m0s"),
        ] {
            let data =
                Located { value: Data::Scalar { text: written.into(), value: written.into() }, origin: <_>::default() };
            assert_eq!(Duration::decode(&data, &mut Problems::default()).to_string(), printed);
        }
    }
}
