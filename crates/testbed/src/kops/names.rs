//! The name of the testbed's kOps cluster, and the address of its controller.

pub const CLUSTER_NAME: &str = "kops.test";
pub const CONTROLLER_HOST: &str = "kops-controller.internal.kops.test";
pub const CONTROLLER_PORT: u16 = 3988;
