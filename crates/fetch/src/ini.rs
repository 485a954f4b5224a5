//! The INI files in which AWS and OpenStack keep logins.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use crate::CloudError;

pub(crate) type Section = BTreeMap<String, String>;

/// A file that does not exist has no sections.
pub(crate) fn read(path: Option<&Path>) -> Result<BTreeMap<String, Section>, CloudError> {
    let Some(path) = path else { return Ok(BTreeMap::new()) };
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(parse(&text)),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(BTreeMap::new()),
        Err(cause) => Err(CloudError::permanent(format!("cannot read {}: {cause}", path.display()))),
    }
}

fn parse(text: &str) -> BTreeMap<String, Section> {
    let mut sections = BTreeMap::<String, Section>::new();
    let (mut name, mut parent_indent) = (String::new(), None);
    for line in text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty()) {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        // Lines that are indented beneath a key with no value are AWS's nested settings, and are skipped.
        if line.starts_with(['#', ';'])
            || (parent_indent.is_some_and(|parent| indent > parent) && !line.starts_with('['))
        {
            continue;
        }
        parent_indent = line.split_once('=').filter(|(_, value)| value.is_empty()).map(|_| indent);
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            name = title.split_whitespace().collect::<Vec<_>>().join(" ");
            sections.entry(name.clone()).or_default();
        } else if let Some((key, value)) = line.split_once('=') {
            let value = value.trim();
            let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
            if !value.is_empty() {
                sections.entry(name.clone()).or_default().insert(key.trim().to_ascii_lowercase(), value.into());
            }
        }
    }
    sections
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_nested_line_is_no_setting_of_its_section() {
        let sections =
            super::parse("[a]\ndynamodb =\n  endpoint_url = http://nested\n\n  more = 1\nregion = r\n  key = k\n");
        assert_eq!(Vec::from_iter(sections["a"].keys()), ["key", "region"]);
    }
}
