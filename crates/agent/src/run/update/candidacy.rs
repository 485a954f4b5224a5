//! What the old agent and the candidate both know of an update. The candidate may be any later release, so this is a
//! file of its own and no part of the state.

use std::time::Duration;

use nodeup_host::program::LONG_TIMEOUT;
use nodeup_host::{Error, Root};
use nodeup_types::{Invalid, Mode, NodePath, Sha256Digest, Version};
use serde::{Deserialize, Serialize};

const PATH: &str = "/var/lib/nodeup/agent.json";
const FORMAT: u64 = 1;
pub(super) const SUFFIX: &str = ".next";
pub(super) const REMEDY: &str = "change the config, or give --force to try it again";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Candidacy {
    pub(super) format: u64,
    /// The binary that is to be replaced, and what with.
    pub(super) program: NodePath,
    pub(super) version: Version,
    pub(super) sha256: Sha256Digest,
    /// The hash of the config that asks for it, and the name that its pool knows that by.
    pub(super) config: Option<Sha256Digest>,
    pub(super) mark: Option<String>,
    /// The node's generation before.
    pub(super) generation: u64,
    /// A candidate that begins no step for so long has hung.
    pub(super) longest_silence: Duration,
    pub(super) has_failed_once: bool,
    /// The candidate sets this for a run whose failure would not be its fault.
    pub(super) is_excused: bool,
    /// Why it has been abandoned.
    pub(super) failure: Option<String>,
    pub(super) is_abandoned: bool,
}

impl Candidacy {
    pub(super) fn new(program: NodePath, version: Version, sha256: Sha256Digest) -> Self {
        let (config, mark, generation, has_failed_once, is_excused, failure, is_abandoned) = Default::default();
        let (format, longest_silence) = (FORMAT, LONG_TIMEOUT);
        Self {
            format,
            program,
            version,
            sha256,
            config,
            mark,
            generation,
            longest_silence,
            has_failed_once,
            is_excused,
            failure,
            is_abandoned,
        }
    }

    /// One that is damaged counts as none, and the update begins again.
    pub(super) fn read(root: &Root) -> Option<Self> {
        serde_json::from_slice(&root.read(&NodePath::fixed(PATH)).ok()??).ok()
    }

    pub(super) fn write(&self, root: &Root) -> Result<(), Error> {
        root.write(&NodePath::fixed(PATH), format!("{:#}\n", serde_json::json!(self)).as_bytes(), Mode::PRIVATE)
            .map(drop)
    }

    pub(super) fn remove(root: &Root) -> Result<(), Error> {
        root.remove(&NodePath::fixed(PATH)).and_then(|()| root.remove(&saved_state()))
    }

    pub(super) fn is_of(&self, other: &Self) -> bool {
        (self.sha256, self.config) == (other.sha256, other.config)
    }
}

pub(super) fn candidate_path(program: &NodePath) -> Result<NodePath, Invalid> {
    format!("{program}{SUFFIX}").parse()
}

/// The state as the old agent has left it.
pub(super) fn saved_state() -> NodePath {
    NodePath::fixed("/var/lib/nodeup/state-before-agent.json")
}
