//! The kubelet's files that kubeadm or the kubelet itself may write too.

use nodeup_types::NodePath;

pub const KUBELET_UNIT: &str = "kubelet.service";
pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
/// The name of the drop-in with the config's settings, on a node whose config file is kubeadm's. It sorts first.
pub const KUBELET_DROP_IN: &str = "00-nodeup.conf";
pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const KUBEADM_INSTANCE_CONFIG: &str = "/var/lib/kubelet/instance-config.yaml";
/// The copies that `kubeadm upgrade` makes of the kubelet's config before it replaces that.
pub const KUBEADM_BACKUPS: &str = "/etc/kubernetes/tmp/kubeadm-kubelet-config*/config.yaml";

/// Where the link to the kubelet's current certificate leads while that is the config's. The name sorts before the
/// link's, so it is written first.
pub fn given_certificate(link: &NodePath) -> NodePath {
    link.parent().unwrap_or(NodePath::fixed("/")).join("kubelet-client-config.pem")
}
