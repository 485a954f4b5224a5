//! Reads the fields of Kubernetes objects, which the API server leaves out when they are empty.

use std::time::SystemTime;

pub(crate) use nodeup_types::items;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// Returns a string, which is empty if it is absent.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The time, as the API server takes it.
pub(crate) fn now() -> Option<String> {
    OffsetDateTime::now_utc().replace_nanosecond(0).ok()?.format(&Rfc3339).ok()
}

pub(crate) fn time(value: &Value) -> Option<SystemTime> {
    OffsetDateTime::parse(value.as_str()?, &Rfc3339).ok().map(Into::into)
}
