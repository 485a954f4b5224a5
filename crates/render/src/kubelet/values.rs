//! The syntax of the kubelet's numbers, quantities, thresholds and CPU lists.

use std::net::IpAddr;

use nodeup_types::{Invalid, NodePath};
use serde_json::Value;

use crate::os::is_within;
use crate::schema::{Entry, not_a_duration, seconds};

/// Converts a scalar to the type that the kubelet decodes: a number, or else the text as it was written.
pub(super) fn typed(entry: &Entry, text: &str, read: &Value) -> Result<Value, Invalid> {
    let invalid = |cause: &str, remedy: &str| Err(Invalid::new(cause, remedy));
    let number = read.as_f64().or_else(|| text.parse().ok());
    match entry.kind {
        "int" => integer(entry, read.as_i64().or_else(|| text.parse().ok()), number),
        "fraction" => match number.filter(|number| *number > 0.0 && *number <= 1.0) {
            Some(number) => Ok(number.into()),
            None => invalid("the kubelet wants a number above 0 and at most 1", "write one such as 0.9"),
        },
        "interval" if read.is_i64() => Ok(read.clone()),
        "duration" | "interval" if seconds(text).is_none() => Err(not_a_duration()),
        "amount" if !quantity(text).is_some_and(|amount| amount >= 0.0) => invalid(
            "this is not a quantity of 0 or more",
            "write a number with a unit such as m, k, M, G, Ki, Mi or Gi",
        ),
        "size" if text.is_empty() => Ok(text.into()),
        "quantity" | "size" if quantity(text).is_none() => {
            invalid("this is not a quantity", "write a number with a unit such as k, M, G, Ki, Mi or Gi")
        }
        "share" if !text.strip_suffix('%').is_some_and(|share| share.parse().is_ok_and(|it: u8| it <= 100)) => {
            invalid("the kubelet wants a whole percentage here", "write 0% to 100%")
        }
        "threshold" if !is_threshold(text, false) => {
            invalid("this is not an eviction threshold", "write a quantity above 0, such as 500Mi, or 0% to 100%")
        }
        "reclaim" if !is_threshold(text, true) => {
            invalid("this is not an amount to reclaim", "write a quantity, such as 500Mi, or a percentage above 0%")
        }
        "cpus" if !text.is_empty() && !text.split(',').all(is_cpu_range) => {
            invalid("this is not a list of CPUs", "write numbers and ranges without spaces, as in 0-3,8")
        }
        "path" if !is_clean_path(text) => {
            invalid("the kubelet wants a path in ASCII and in its shortest form", "write it as in /var/log/pods")
        }
        "cipher" if !is_cipher_suite(text) => {
            invalid("the kubelet does not know this cipher suite", "write Go's name, as `kubelet --help` lists them")
        }
        "sysctl" if !is_namespaced_sysctl(text) => invalid(
            "a pod cannot have this sysctl to itself, since it is in no kernel namespace",
            "set it for the whole node, in `sysctls`",
        ),
        _ => Ok(text.into()),
    }
}

/// Reports a value that has another type than the kubelet decodes. The kubelet does not convert it.
pub(super) fn type_error(entry: &Entry, read: &Value) -> Option<Invalid> {
    // Other text, such as 0644, may be a number to the kubelet's reader.
    let was_quoted = read.as_str().is_some_and(|text| {
        serde_json::from_str::<Value>(text).is_ok_and(|plain| plain.is_number() || plain.is_boolean())
    });
    match entry.kind {
        "table" | "closed" | "quantity" | "interval" => None,
        "path" if read.as_str().is_some_and(|path| !path.is_empty() && !path.starts_with('/')) => {
            Some(Invalid::new("in a drop-in, the kubelet refuses a relative path", "start it with `/`"))
        }
        "int" | "fraction" | "bool" => {
            was_quoted.then(|| Invalid::new("the kubelet refuses text here", "remove the quotes"))
        }
        _ => (!read.is_string()).then(|| Invalid::new("the kubelet wants text here", "put it in quotes")),
    }
}

/// Reports a value that the kubelet starts with, but cannot use.
pub(super) fn warning_for(entry: &Entry, text: &str) -> Option<Invalid> {
    if ["amount", "quantity", "size"].contains(&entry.kind) && is_bare_unit(text) && quantity(text).is_some() {
        return Some(Invalid::new("the kubelet reads a unit without a number as 0", "put the number before it"));
    }
    (entry.kind == "address" && text.parse::<IpAddr>().is_err())
        .then(|| Invalid::new("the kubelet skips this, since it is not an IP address", "give one address in each item"))
}

fn integer(entry: &Entry, exact: Option<i64>, number: Option<f64>) -> Result<Value, Invalid> {
    // `1e3` and `10.0` reach the kubelet's decoder as integers.
    let whole = exact.or(number.filter(|number| number.fract() == 0.0 && number.abs() < 1e15).map(|n| n as i64));
    let range = entry.range();
    match whole {
        Some(whole) if range.contains(&whole) => Ok(whole.into()),
        Some(_) => {
            let remedy = format!("write a number from {} to {}", range.start(), range.end());
            Err(Invalid::new("this is outside the range that the kubelet takes", remedy))
        }
        None => Err(Invalid::new("the kubelet wants a whole number here", "write digits only, with no unit")),
    }
}

/// A Kubernetes quantity, in its base unit.
pub fn quantity(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let power = |units: &[&str]| units.iter().zip(0..).find(|(unit, _)| **unit == suffix).map(|(_, power)| power);
    let decimal = power(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|power| 1000f64.powi(power - 3));
    let binary = power(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|power| 1024f64.powi(power + 1));
    let exponent = || Some(10f64.powi(suffix.strip_prefix(['e', 'E'])?.parse().ok()?));
    let number = if is_bare_unit(text) { 0.0 } else { text[..text.len() - suffix.len()].parse::<f64>().ok()? };
    Some(number * decimal.or(binary).or_else(exponent)?)
}

fn is_bare_unit(text: &str) -> bool {
    text.starts_with(char::is_alphabetic) && text.chars().all(char::is_alphabetic)
}

/// Accepts the names that Go has, including the insecure ones.
pub(super) fn is_cipher_suite(name: &str) -> bool {
    const COMMON: [&str; 6] = [
        "AES_128_CBC_SHA",
        "AES_128_CBC_SHA256",
        "AES_256_CBC_SHA",
        "AES_128_GCM_SHA256",
        "AES_256_GCM_SHA384",
        "RC4_128_SHA",
    ];
    match name.split_once("_WITH_") {
        None => ["TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"].contains(&name),
        Some(("TLS_RSA" | "TLS_ECDHE_RSA", "3DES_EDE_CBC_SHA"))
        | Some(("TLS_ECDHE_RSA" | "TLS_ECDHE_ECDSA", "CHACHA20_POLY1305" | "CHACHA20_POLY1305_SHA256")) => true,
        Some((exchange, cipher)) => {
            ["TLS_RSA", "TLS_ECDHE_RSA", "TLS_ECDHE_ECDSA"].contains(&exchange) && COMMON.contains(&cipher)
        }
    }
}

/// `pattern` is a sysctl's name, or the start of one followed by `*`.
pub(super) fn is_namespaced_sysctl(pattern: &str) -> bool {
    const GROUPS: [&str; 3] = ["net.", "fs.mqueue.", "user."];
    const KERNEL_SYSCTLS: [&str; 11] = [
        "domainname",
        "msg",
        "msgmax",
        "msgmnb",
        "msgmni",
        "sem",
        "shm",
        "shm_rmid_forced",
        "shmall",
        "shmmax",
        "shmmni",
    ];
    let start = pattern.strip_suffix('*');
    let name = start.unwrap_or(pattern).replace('/', ".");
    let is_letter = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_word = |word: &str| word.starts_with(is_letter) && word.ends_with(is_letter);
    let mut words = name.rsplit('.');
    // Before a `*`, the last word may be cut anywhere.
    let last = words.next().filter(|last| is_word(last) || (start.is_some() && !last.starts_with(['-', '_'])));
    let is_namespaced = GROUPS.iter().any(|group| name.starts_with(group))
        || name.strip_prefix("kernel.").is_some_and(|rest| KERNEL_SYSCTLS.contains(&rest));
    last.is_some() && words.all(is_word) && name.chars().all(|it| is_letter(it) || "-_.".contains(it)) && is_namespaced
}

fn is_threshold(text: &str, is_reclaim: bool) -> bool {
    match text.strip_suffix('%').map(str::parse::<f64>) {
        Some(Ok(percent)) if is_reclaim => percent > 0.0,
        Some(percent) => percent.is_ok_and(|percent| (0.0..=100.0).contains(&percent)),
        None => quantity(text).is_some_and(|amount| amount > 0.0 || (is_reclaim && amount == 0.0)),
    }
}

fn is_cpu_range(text: &str) -> bool {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    matches!((first.parse::<u32>(), last.parse::<u32>()), (Ok(first), Ok(last)) if first <= last)
}

/// The kubelet cleans a relative path itself, as it joins it to the config's directory.
fn is_clean_path(text: &str) -> bool {
    text.is_ascii() && (!text.starts_with('/') || text.parse::<NodePath>().is_ok_and(|path| path.as_str() == text))
}

/// Whether no directory can be made at a path.
pub(super) fn is_pseudo_filesystem(path: &str) -> bool {
    ["/proc", "/sys", "/dev/null"].iter().any(|top| is_within(path, top))
}
