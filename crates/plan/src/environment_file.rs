//! Reads a file as systemd's `EnvironmentFile=` does.

use std::collections::BTreeMap;

use crate::split_words;

/// The variables of nodeup's own unit.
pub const AGENT_ENVIRONMENT: &str = "/etc/nodeup/env";

/// A value may have several lines: between quotes, or with a backslash at the end of each but the last.
pub fn environment_variables(text: &str) -> BTreeMap<String, String> {
    let (mut lines, mut variables) = (text.lines(), BTreeMap::new());
    while let Some(line) = lines.next() {
        let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';'])) else {
            continue;
        };
        let mut value = value.trim_start().to_owned();
        while !value.starts_with(['"', '\'']) && value.ends_with('\\') {
            value.pop();
            value += lines.next().unwrap_or_default();
        }
        while value.starts_with(['"', '\'']) {
            if let Some(words) = split_words(&value.replace("\\\n", "").replace("\\$", "$").replace("\\`", "`")) {
                value = words.join(" ");
                break;
            }
            let Some(next) = lines.next() else { break };
            value = format!("{value}\n{next}");
        }
        variables.insert(name.trim().to_owned(), value);
    }
    variables
}
