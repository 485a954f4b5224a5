//! What kubeadm has to be told in order to work in a node.

/// The fields of a KubeProxyConfiguration, as a YAML flow map, with which kube-proxy leaves the host alone.
///
/// Its pod is privileged, and by default it would resize the host's connection tracking table. In IPVS mode it
/// would also need modules.
pub const KUBE_PROXY_CONFIGURATION: &str =
    "{mode: iptables, conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}}";

/// The preflight checks of kubeadm that judge the host, which a node cannot change: its kernel's config and
/// cgroups, and its number of processors.
pub const IGNORED_PREFLIGHT_ERRORS: &[&str] = &["SystemVerification", "NumCPU"];
