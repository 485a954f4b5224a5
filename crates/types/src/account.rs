//! The users that a plan makes, and directories that are not root's.

use serde::{Deserialize, Serialize};

use crate::{Mode, NodePath};

/// A user with a group of the same name. It is made if it is missing, and never removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    pub shell: String,
    pub home: Option<NodePath>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub mode: Mode,
    pub owner: String,
    pub group: String,
}
