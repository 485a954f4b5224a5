//! The limits on the size and the nesting of a config, which aliases cannot get around.

use nodeup_types::Invalid;

use crate::text::{LARGEST_CONFIG, too_large};

pub(super) const DEEPEST: usize = 64;
const MOST_NODES: usize = 100_000;

/// What all the layers of a config have used, with aliases expanded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Budget {
    pub(super) nodes: usize,
    pub(super) bytes: usize,
}

impl Budget {
    /// Adds the cost of a node whose deepest part lies at this depth.
    pub(super) fn spend(&mut self, cost: Self, depth: usize) -> Result<(), Invalid> {
        self.nodes += cost.nodes;
        self.bytes += cost.bytes;
        if depth > DEEPEST {
            Err(too_deep())
        } else if self.nodes > MOST_NODES {
            let cause = "with its aliases expanded, the config is over the limit of 100,000 nodes";
            Err(Invalid::new(cause, "make it smaller"))
        } else if self.bytes > LARGEST_CONFIG {
            Err(too_large())
        } else {
            Ok(())
        }
    }
}

pub(super) fn too_deep() -> Invalid {
    Invalid::new(format!("the config is nested past the limit of {DEEPEST} levels"), "flatten it")
}
