//! Reads the fields of Kubernetes objects, which are left out when they are empty.

use serde_json::Value;

/// Returns the items of a list, or none if it is absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
