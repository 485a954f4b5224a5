//! The kubelet's files that kubeadm or the kubelet itself may write too.

use nodeup_types::NodePath;

pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// The name of the drop-in with the config's settings, on a node whose config file is kubeadm's. It sorts first.
pub const KUBELET_DROP_IN: &str = "00-nodeup.conf";
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const KUBEADM_INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";
const CERTIFICATE_DIRECTORY: &str = "/var/lib/kubelet/pki";

/// The link to the kubelet's current client certificate and key, which it moves at each rotation. `command` is the
/// words of the kubelet's command.
pub(crate) fn current_certificate(command: &[String]) -> NodePath {
    let stated = command.iter().rev().find_map(|word| word.strip_prefix("--cert-dir=")?.parse().ok());
    stated.unwrap_or(NodePath::fixed(CERTIFICATE_DIRECTORY)).join("kubelet-client-current.pem")
}

/// Where that link leads while the certificate is the config's. The name sorts before the link's, so it is written
/// first.
pub fn given_certificate(link: &NodePath) -> NodePath {
    link.parent().unwrap_or(NodePath::fixed("/")).join("kubelet-client-config.pem")
}
