//! The kubelet's files. Their paths are those of kubeadm.

pub(super) const CONFIG: &str = nodeup_plan::KUBELET_CONFIG;
pub(super) const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
pub(super) const CA: &str = "/etc/kubernetes/pki/ca.crt";
pub(super) const MANIFESTS: &str = "/etc/kubernetes/manifests";
/// The `--config-dir` of a kubelet that kubeadm joins, unless the config names another.
pub(super) const DROP_INS: &str = "/etc/kubernetes/kubelet.conf.d";
/// Labels and taints have a file of their own, so that changing them restarts nothing.
pub(super) const REGISTRATION: &str = "/etc/kubernetes/kubelet-registration.env";
