//! A JSON or YAML document from a metadata service, whose fields are read by JSON pointers.

use std::net::IpAddr;

use serde_json::Value;

use crate::Error;

#[derive(Default)]
pub(crate) struct Document {
    value: Value,
    source: String,
}

impl Document {
    pub(crate) fn new(value: Value, source: String) -> Self {
        Self { value, source }
    }

    /// Returns a name or an ID that every machine has. A new machine may lack it at first, so that error is retryable.
    pub(crate) fn word(&self, pointer: &str) -> Result<String, Error> {
        let text = self.text(pointer);
        if is_word(&text) {
            return Ok(text);
        }
        let message = format!("{} has no usable {pointer}; check which cloud the config names", self.source);
        Err(Error::new(message, text.is_empty()))
    }

    /// Returns an empty string if there is no such field.
    pub(crate) fn text(&self, pointer: &str) -> String {
        match self.value.pointer(pointer) {
            Some(Value::String(text)) => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => String::new(),
        }
    }

    pub(crate) fn address(&self, pointer: &str) -> String {
        address(&self.text(pointer))
    }

    pub(crate) fn items(&self, pointer: &str) -> impl Iterator<Item = Self> {
        let items = self.value.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        items.map(|item| Self::new(item.clone(), self.source.clone()))
    }

    /// The first IPv6 address that an item of this list has at `field`.
    pub(crate) fn first_ipv6(&self, list: &str, field: &str) -> String {
        self.items(list).map(|item| item.address(field)).find(|address| address.contains(':')).unwrap_or_default()
    }
}

/// Whether the text is safe in a header or a path, and is not an HTML page.
pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(|letter: char| letter.is_whitespace() || letter.is_control() || letter == '<')
}

/// Returns an IP address in its canonical form and without a prefix length, or an empty string if the text is none.
pub(crate) fn address(text: &str) -> String {
    let address = text.split('/').next().and_then(|address| address.parse::<IpAddr>().ok());
    address.map(|address| address.to_string()).unwrap_or_default()
}
