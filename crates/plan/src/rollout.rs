//! How a running fleet takes a changed config.

use std::str::FromStr;
use std::time::Duration;

use derive_more::Display;
use nodeup_types::{GoDuration, Invalid, Sha256Digest};
use serde::{Deserialize, Serialize};

use crate::{Source, Taint, Window};

/// The label that a pool's Nodes and Leases have.
pub const POOL_LABEL: &str = "nodeup/pool";
pub const TIMER: &str = "nodeup.timer";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    pub pool: String,
    /// What the pool knows this config by. It is the same on each node, and covers no secret.
    pub config: String,
    /// A hash of the config with its secrets, if it holds any. It is never shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets: Option<Sha256Digest>,
    pub every: Option<GoDuration>,
    pub max_unavailable: Limit,
    pub kubeconfig: Source,
    pub drain: Option<Drain>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
    /// A node that is asked for a reboot takes a turn for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reboots: bool,
}

impl Rollout {
    /// Whether a node that has failed halfway through a change keeps its slot.
    pub fn asks_for_proof(&self) -> bool {
        self.canary.is_some() || self.gate.is_some() || self.reboots
    }
}

/// The nodes that take a change first, and how long they have to stay healthy before the others follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Canary {
    pub nodes: usize,
    pub soak: GoDuration,
}

impl Canary {
    /// The pool's Lease has to list them.
    pub const MOST: usize = 50;
}

/// The user's own check of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    /// How long it may take to pass after a change.
    pub timeout: GoDuration,
    pub every: GoDuration,
}

impl Gate {
    pub const PATH: &str = "/etc/nodeup/gate";
    pub const USUAL_PERIOD: GoDuration = GoDuration(Duration::from_secs(10));
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Drain {
    /// In place of each pod's own.
    pub grace_period: Option<GoDuration>,
    pub timeout: GoDuration,
    pub taint: Option<Taint>,
    /// It is only for a change that running pods would not survive, and not for every restart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_on_demand: bool,
}

impl Drain {
    /// Whether a change that disrupts the node is drained for.
    pub fn applies(&self, needs_drain: bool) -> bool {
        needs_drain || !self.is_on_demand
    }
}

impl Default for Drain {
    fn default() -> Self {
        Self { grace_period: None, timeout: GoDuration(Duration::from_secs(600)), taint: None, is_on_demand: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Limit {
    Count(usize),
    #[display("{_0}%")]
    Percent(usize),
}

impl Limit {
    /// A percentage is rounded down, but never to nothing.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (nodes * percent / 100).max(1),
        }
    }
}

impl FromStr for Limit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.strip_suffix('%').map_or((false, text.parse()), |number| (true, number.parse())) {
            (false, Ok(count @ 1..)) => Ok(Self::Count(count)),
            (true, Ok(percent @ 1..=100)) => Ok(Self::Percent(percent)),
            _ => Err(Invalid::new(
                format!("`{text}` is not a number of nodes"),
                "write a count from 1, or from 1% to 100%; `nodeup fleet pause` stops a rollout",
            )),
        }
    }
}

nodeup_types::serde_as_text!(Limit);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_at_least_one_node() {
        let of = |text: &str, nodes| text.parse::<Limit>().unwrap().of(nodes);
        assert_eq!([of("3", 1), of("10%", 29), of("10%", 0), of("100%", 7)], [3, 2, 1, 7]);
        for text in ["0", "0%", "101%", "-1", "1.5", "%", ""] {
            assert!(text.parse::<Limit>().is_err(), "{text}");
        }
    }
}
