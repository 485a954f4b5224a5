//! Reads the fields of Kubernetes objects, which the API server leaves out when they are empty.

pub(crate) use nodeup_types::items;
use serde_json::Value;

/// Returns a string, which is empty if it is absent.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
