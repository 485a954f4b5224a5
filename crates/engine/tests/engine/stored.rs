//! What a release has stored opens whole.

use nodeup_engine::{Report, State};
use nodeup_host::Root;
use nodeup_types::{Mode, NodePath};
use serde_json::Value;

/// Fields may be added, but none may be lost or changed.
fn assert_within(saved: &Value, now: &Value, at: &str) {
    match saved {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| assert_within(field, &now[key], &format!("{at}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
            items.iter().enumerate().for_each(|(index, item)| assert_within(item, &now[index], at));
        }
        _ => assert_eq!(saved, now, "{at}"),
    }
}

#[test]
fn format_1_opens_with_its_history_and_its_pending_restarts_and_is_saved_whole() {
    let saved = include_bytes!("../../../../testdata/state/format-1.json");
    let directory = tempfile::tempdir().unwrap();
    let (root, path) = (Root::beneath(directory.path()), NodePath::fixed("/var/lib/nodeup/state.json"));
    root.write(&path, saved, Mode::PRIVATE).unwrap();

    let state = State::load(&root, &Report::quiet()).unwrap();
    assert!(state.history.previous.is_some() && state.history.hold.is_some() && !state.restarts.pending.is_empty());
    root.remove(&path).unwrap();
    state.save(&root).unwrap();
    let again = root.read(&path).unwrap().unwrap();
    assert_within(&serde_json::from_slice(saved).unwrap(), &serde_json::from_slice(&again).unwrap(), "");
}
