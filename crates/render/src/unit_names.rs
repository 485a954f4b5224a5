//! The names of the units that every node has.

/// The unit that runs nodeup itself.
pub const AGENT_UNIT: &str = "nodeup.service";
pub const CONTAINERD_UNIT: &str = "containerd.service";
pub const KUBELET_UNIT: &str = "kubelet.service";
