use std::fmt;
use std::str::FromStr;

use nodeup_render::settings::Data;
use nodeup_types::{Invalid, Located, Problems};

use super::decode::Decode;

/// Each is a thousand times the one before, and the first is 10⁻⁹.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const ONE: u128 = 1_000_000_000;

/// Kubernetes' `resource.Quantity`. It prints in its canonical form, such as `100m`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quantity {
    is_negative: bool,
    billionths: u128,
    /// How many digits it has after the point, as it was written.
    decimals: usize,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    /// Prints it as a flag takes it, such as `0.100`.
    pub(crate) fn plain(self) -> String {
        let text = format!("{}{}.{:09}", self.sign(), self.billionths / ONE, self.billionths % ONE);
        text[..text.len() - 9 + self.decimals].trim_end_matches('.').to_owned()
    }

    fn sign(self) -> &'static str {
        if self.is_negative && self.billionths != 0 { "-" } else { "" }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (is_negative, text) = (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text));
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (notation, factor, exponent) = match (place(&DECIMAL), place(&BINARY)) {
            (Some(index), _) => (Notation::Decimal, 1, 3 * index as i64 - 9),
            (_, Some(index)) => (Notation::Binary, 1 << (10 * index), 0),
            _ => (Notation::Exponent, 1, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into()),
        };
        let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor)?;
        let decimals = fraction.len() as i64 - exponent;
        let scale = 10u128.checked_pow((9 - decimals).unsigned_abs().try_into().ok()?)?;
        let billionths = if decimals > 9 { digits.div_ceil(scale) } else { digits.checked_mul(scale)? };
        Some(Self { is_negative, billionths, decimals: decimals.clamp(0, 9) as usize, notation })
    }
}

impl FromStr for Quantity {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::parse(text)
            .ok_or_else(|| Invalid::new(format!("`{text}` is not a quantity"), "write it as 100m, 2 or 512Mi"))
    }
}

impl Decode for Quantity {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        let text = String::decode(data, problems);
        problems.check(&data.origin, text.parse()).unwrap_or_default()
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reduce = |mut value: u128, base: u128, most: usize| {
            let mut steps = 0;
            while steps + 1 < most && value.is_multiple_of(base) {
                (value, steps) = (value / base, steps + 1);
            }
            (value, steps)
        };
        formatter.write_str(self.sign())?;
        if self.billionths == 0 {
            return formatter.write_str("0");
        }
        if self.notation == Notation::Binary && self.billionths >= 1024 * ONE && self.billionths.is_multiple_of(ONE) {
            let (value, steps) = reduce(self.billionths / ONE, 1024, BINARY.len());
            return write!(formatter, "{value}{}", BINARY[steps]);
        }
        let (value, steps) = reduce(self.billionths, 1000, DECIMAL.len());
        match 3 * steps as i64 - 9 {
            exponent if self.notation == Notation::Exponent && exponent != 0 => write!(formatter, "{value}e{exponent}"),
            _ => write!(formatter, "{value}{}", DECIMAL[steps]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_a_canonical_form_and_a_plain_one() {
        for (written, canonical, plain) in [
            ("100m", "100m", "0.100"),
            ("0.5", "500m", "0.5"),
            ("2000m", "2", "2.000"),
            ("0", "0", "0"),
            ("-0", "0", "0"),
            ("-1.5", "-1500m", "-1.5"),
            ("3000", "3k", "3000"),
            ("1024Mi", "1Gi", "1073741824"),
            ("1.5Gi", "1536Mi", "1610612736.0"),
            ("12e6", "12e6", "12000000"),
            ("1E", "1E", "1000000000000000000"),
        ] {
            let quantity: Quantity = written.parse().unwrap();
            assert_eq!((quantity.to_string().as_str(), quantity.plain().as_str()), (canonical, plain));
        }
        for written in ["", "m", "1x", "--1", "1.2.3", "1e99999", "1 Gi"] {
            assert!(written.parse::<Quantity>().is_err(), "{written}");
        }
    }
}
