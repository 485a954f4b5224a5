//! The unit that runs nodeup on a kOps node.

use nodeup_plan::Facts;
use nodeup_types::{Invalid, NodePath, Problems};

use crate::distribution::Distribution;

/// The unit that `--install-systemd-unit` makes.
pub const AGENT_UNIT: &str = "kops-configuration.service";
pub const AGENT_ENVIRONMENT: &str = "/etc/sysconfig/kops-configuration";

/// Where kOps' units go on this machine, if it is one that kOps supports.
pub fn unit_directory(facts: &Facts) -> Result<NodePath, Invalid> {
    Distribution::of(facts, &mut Problems::default()).map(Distribution::units)
}
