use std::fmt;

use nodeup_render::settings::Data;
use nodeup_types::{GoDuration, Located, Problems};

use super::decode::Decode;

/// A duration that prints as Go's does, such as `15m0s`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Duration {
    is_negative: bool,
    nanoseconds: u128,
}

impl Decode for Duration {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        let text = Option::<String>::decode(data, problems).unwrap_or("0".into());
        let size = text.strip_prefix('-').unwrap_or(&text);
        let parsed = problems.check(&data.origin, size.parse::<GoDuration>());
        Self { is_negative: size != text, nanoseconds: parsed.map_or(0, |duration| duration.0.as_nanos()) }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SECOND: u128 = 1_000_000_000;
        let decimal = |value: u128, digits: u32| {
            let (unit, width) = (10u128.pow(digits), digits as usize);
            let text = format!("{}.{:0width$}", value / unit, value % unit);
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        };
        let (total, sign) = (self.nanoseconds, if self.is_negative { "-" } else { "" });
        let (minutes, seconds) = (total / (60 * SECOND), decimal(total % (60 * SECOND), 9));
        match total {
            0 => formatter.write_str("0s"),
            1..1_000 => write!(formatter, "{sign}{total}ns"),
            1_000..1_000_000 => write!(formatter, "{sign}{}µs", decimal(total, 3)),
            1_000_000..SECOND => write!(formatter, "{sign}{}ms", decimal(total, 6)),
            _ if minutes == 0 => write!(formatter, "{sign}{seconds}s"),
            _ if minutes < 60 => write!(formatter, "{sign}{minutes}m{seconds}s"),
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
            ("-1h", "-1h0m0s"),
        ] {
            let data =
                Located { value: Data::Scalar { text: written.into(), value: written.into() }, origin: <_>::default() };
            assert_eq!(Duration::decode(&data, &mut Problems::default()).to_string(), printed);
        }
    }
}
