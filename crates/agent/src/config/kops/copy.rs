//! The node's own copy of its NodeupConfig. kops-controller serves none to a node that is Ready, and only the
//! newest to any other, so without it a node could neither finish a run that was cut short nor outlive an update.

use std::collections::BTreeMap;

use nodeup_config::Input;
use nodeup_engine::Engine;
use nodeup_host::Root;
use nodeup_types::{Blob, Mode, NodePath, Secret};
use serde::{Deserialize, Serialize};

use crate::Failure;

const PATH: &str = "/var/lib/nodeup/kops-config.json";
const FORMAT: u64 = 1;

pub(super) struct Found {
    pub(super) input: Input,
    /// Those that came with it from kops-controller.
    pub(super) secrets: Option<BTreeMap<String, Secret>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u64,
    config: Blob,
    secrets: Option<BTreeMap<String, Secret>>,
}

/// A damaged copy is none.
pub(super) fn read(root: &Root) -> Result<Option<Found>, Failure> {
    let Some(bytes) = root.read(&NodePath::fixed(PATH))? else { return Ok(None) };
    let document: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    if let Some(newer) = document["format"].as_u64().filter(|&format| format > FORMAT) {
        let message = format!("{PATH} has format {newer}, and this nodeup reads up to {FORMAT}; run the newer nodeup");
        return Err(Failure::Failed(message));
    }
    let found =
        |stored: Stored| Found { input: Input { name: PATH.into(), bytes: stored.config.0 }, secrets: stored.secrets };
    Ok(serde_json::from_value(document).ok().map(found))
}

pub(super) async fn keep(engine: &Engine, found: &Found) -> Result<(), Failure> {
    engine.lock().await?;
    let stored = Stored { format: FORMAT, config: Blob(found.input.bytes.clone()), secrets: found.secrets.clone() };
    engine.root().write(&NodePath::fixed(PATH), serde_json::json!(stored).to_string().as_bytes(), Mode::PRIVATE)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_from(text: &str) -> Result<Option<Found>, Failure> {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::beneath(directory.path());
        root.write(&NodePath::fixed(PATH), text.as_bytes(), Mode::PRIVATE).unwrap();
        read(&root)
    }

    #[test]
    fn a_saved_copy_opens_whole_and_a_newer_one_is_refused() {
        let saved = include_str!("../../../../../testdata/state/kops-config.json");
        let found = read_from(saved).unwrap().unwrap();
        let hash = nodeup_types::Sha256Digest::of(&found.input.bytes).to_string();
        assert_eq!(hash, "1461d3c895e99d4f03c2902e43fd4a149931e6fe3138d7a7afc4da2476510b85");
        assert_eq!(found.secrets.unwrap()["dockerconfig"].expose(), br#"{"auths": {}}"#);

        assert!(read_from(&saved[..saved.len() / 2]).unwrap().is_none());
        let newer = read_from(&saved.replace(r#""format":1"#, r#""format":2"#));
        assert!(newer.is_err_and(|failure| failure.message().contains("has format 2")));
    }
}
