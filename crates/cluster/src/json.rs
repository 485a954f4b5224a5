//! Reads the fields of Kubernetes objects, which the API server leaves out when they are empty.

use serde_json::Value;

/// Returns the items of a list, or none if it is absent.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns a string, which is empty if it is absent.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
