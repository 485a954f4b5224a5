//! The directories that containerd's config names.

pub(super) const CNI_BIN: &str = "/opt/cni/bin";
pub(super) const CNI_CONFIG: &str = "/etc/cni/net.d";
/// containerd imports `*.toml` from here only while there is no config.toml. NVIDIA's and Kata's installers count on it.
pub(super) const DROP_IN_DIRECTORY: &str = "/etc/containerd/conf.d";
