//! The files that a killed run had staged. A note says where they are, since the next run may have another config.

use std::collections::BTreeSet;

use nodeup_host::Root;
use nodeup_types::{Mode, NodePath};
use serde_json::{Value, json};

use crate::Error;
use crate::state::{DIRECTORY, State};
use crate::survey::Survey;

const FORMAT: u64 = 1;

fn note() -> NodePath {
    NodePath::fixed(DIRECTORY).join("staging.json")
}

/// Deletes them, and notes where this run will stage its own.
pub(crate) fn sweep(root: &Root, survey: &Survey) -> Result<(), Error> {
    let noted = root.text(&note()).and_then(|text| directories_in(&text)).unwrap_or_default();
    let next: BTreeSet<NodePath> = survey.edits.iter().flat_map(|edit| edit.change.path.ancestors()).collect();
    let own = [NodePath::fixed(DIRECTORY), State::originals()];
    noted.union(&next).chain(&own).for_each(|directory| root.sweep(directory));
    if !next.is_empty() {
        root.write(&note(), json!({"format": FORMAT, "directories": next}).to_string().as_bytes(), Mode::PRIVATE)?;
    }
    Ok(())
}

/// Once every staged file is renamed.
pub(crate) fn forget(root: &Root) -> Result<(), Error> {
    Ok(root.remove(&note())?)
}

/// A note that cannot be read costs a few hidden files, which is no reason to stop a run.
fn directories_in(text: &str) -> Option<BTreeSet<NodePath>> {
    let mut note = serde_json::from_str::<Value>(text).ok().filter(|note| note["format"] == FORMAT)?;
    serde_json::from_value(note.get_mut("directories")?.take()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_of_format_1_opens_and_any_other_is_passed_over() {
        let opened = directories_in(r#"{"format": 1, "directories": ["/etc"]}"#);
        assert_eq!(opened, Some([NodePath::fixed("/etc")].into()));
        for other in [r#"{"format": 2, "directories": ["/etc"]}"#, "[]", "{"] {
            assert_eq!(directories_in(other), None);
        }
    }
}
