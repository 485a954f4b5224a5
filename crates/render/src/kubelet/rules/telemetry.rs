//! Logs, metrics and traces.

use super::context::Rules;
use crate::kubelet::values::quantity;
use crate::schema::seconds;
use crate::settings::Data;

pub(super) fn logging(rules: &mut Rules<'_>) {
    if rules.boolean("enableSystemLogQuery") == Some(true) && rules.boolean("enableSystemLogHandler") == Some(false) {
        rules.refuse(&["enableSystemLogQuery"], "this needs enableSystemLogHandler", "turn that on, or this off");
    }
    if rules.text("logging/format") == Some("json") && rules.get("logging/vmodule").is_some() {
        rules.refuse(&["logging/vmodule"], "the kubelet has this only for the text format", "remove one of the two");
    }
    for module in rules.items("logging/vmodule") {
        let Some(fields) = module.fields() else { continue };
        let pattern = fields.get("filePattern").and_then(|pattern| pattern.text()).unwrap_or_default();
        if pattern.is_empty() || pattern.contains(['=', ',']) {
            let cause = "the kubelet wants a filePattern here, without `=` or `,`";
            rules.problems.error(&module.origin, cause, "give each pattern an entry of its own");
        }
    }
    flush_frequency(rules);
}

/// The field is a duration, or a number of nanoseconds.
fn flush_frequency(rules: &mut Rules<'_>) {
    let path = "logging/flushFrequency";
    let Some(field) = rules.get(path) else { return };
    let period = match &field.value {
        Data::Scalar { text, value } if value.is_string() => seconds(text),
        Data::Scalar { value, .. } => value.as_i64().map(|nanoseconds| nanoseconds as f64),
        _ => None,
    };
    if period.is_some_and(|period| period < 0.0 || (period == 0.0 && rules.flags.sets(path))) {
        rules.refuse(&[path], "the kubelet wants a duration above 0 here", "write one such as 5s");
    }
}

pub(super) fn metrics(rules: &mut Rules<'_>) {
    let previous = format!("{}.{}", rules.release.0, rules.release.1.saturating_sub(1));
    if rules.text("showHiddenMetricsForVersion").is_some_and(|version| version != previous) {
        let cause = "the kubelet takes only the previous minor version here";
        rules.refuse(&["showHiddenMetricsForVersion"], cause, format!("write \"{previous}\", or remove it"));
    }
}

pub(super) fn tracing(rules: &mut Rules<'_>) {
    let Some(endpoint) = rules.text("tracing/endpoint") else { return };
    let (scheme, rest) = endpoint.split_once("//").unwrap_or(("dns:", endpoint));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit(['@', ']']).next().unwrap_or_default();
    let has_bad_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.bytes().all(|byte| byte.is_ascii_digit()));
    let is_known = ["dns:", "unix:", "unix-abstract:"].iter().any(|known| scheme.to_lowercase().starts_with(known));
    if !is_known || has_bad_port || authority.contains(' ') {
        rules.refuse(&["tracing/endpoint"], "this is a gRPC target, and no URL", "write HOST:PORT");
    }
}

/// The kubelet wants bytes, and its parser gives those only for a quantity that it can read without decimals.
pub(super) fn log_size(rules: &mut Rules<'_>) {
    let path = "containerLogMaxSize";
    let Some((text, bytes)) = rules.text(path).and_then(|text| Some((text, quantity(text)?))) else { return };
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || "+-.".contains(letter));
    let decimals = text[..text.len() - unit.len()].split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let is_whole = match quantity(&format!("1{unit}")) {
        _ if unit.ends_with('i') => decimals == 0,
        multiple => multiple.is_some_and(|multiple| multiple.log10().round() >= decimals as f64),
    };
    if !is_whole {
        let remedy = format!("write it without a fraction, as in {}Ki", (bytes / 1024.0).ceil());
        let cause = "the kubelet exits unless it can read this as a whole number of bytes";
        rules.refuse_or_warn_if_unverified(path, cause, &remedy);
    }
}
