//! The keys of `controlPlane`.

use std::num::NonZeroU16;

use nodeup_plan::Source;
use nodeup_render::settings::{Fields, Pairs};
use nodeup_types::{Date, GoDuration, Located};

use crate::section::sections;
use crate::values::Named;

sections! {
    ControlPlane {
        /// `true` founds the cluster, unless an API server already answers at `cluster.apiServer`.
        /// Give it to one node only. The others join.
        "init" init: bool,
        /// The last day, in UTC, on which `init` founds a cluster. After it, a new machine waits for the cluster that exists.
        /// Default: seven days after the newest of the CAs was made, or no limit if kubeadm makes them.
        "initUntil" init_until: Date,
        /// kubeadm's ClusterConfiguration, v1beta4. A change rolls out to one control plane at a time.
        /// Default: kubeadm's own with `init`, and otherwise what the cluster has.
        "clusterConfiguration" configuration: Fields,
        /// Fields of the KubeProxyConfiguration that the cluster is founded with. Later, edit its ConfigMap.
        "kubeProxyConfiguration" kube_proxy: Fields,
        /// The text of kubeadm's patches, by names such as `kube-apiserver+strategic.yaml`.
        "patches" patches: Pairs,
        /// The keys that all control planes share, by their names in `/etc/kubernetes/pki`, such as `ca.key`.
        /// Values are sources. They are read only until the node is a control plane.
        "caFiles" ca_files: Named<Source>,
        /// In place of `caFiles`: a key from `kubeadm certs certificate-key`. The founder stores the shared keys in the
        /// cluster under it, and other control planes can join with it for two hours.
        "certificateKey" certificate_key: Source,
        /// The lifetime of `cluster.bootstrapToken`, which the founder creates. `0s` is for ever. Default: `24h`.
        "tokenTTL" token_lifetime: GoDuration,
        /// The port of this node's API server. Default: 6443.
        "port" port: NonZeroU16,
        /// `false` lets any pod run here. Default: the node registers with the control plane's `NoSchedule` taint.
        "taint" taint: bool,
        /// kubeadm's preflight checks that are only to warn, by name, such as `NumCPU`.
        "ignorePreflightErrors" ignored_preflight_errors: Vec<Located<String>>,
    }
}
