//! A node's desired state as data, its diff, and what a change restarts. No I/O.
//!
//! A [`Plan`] is stored on nodes as a generation, so its serialized form is part of the state format.

mod action;
mod change;
mod cloud;
mod cluster_configuration;
mod control_plane;
mod daemons;
mod definition;
mod difference;
mod download;
mod effect;
mod enrolment;
mod environment_file;
mod facts;
mod hosts;
mod inherited;
mod issuance;
mod join;
mod kubeconfig;
mod kubelet_files;
mod layout;
mod machine_resource;
mod mount;
mod plan;
mod pod_settings;
mod preparation;
mod proxy;
mod reboots;
mod registry;
mod resource;
mod rollout;
mod script;
mod script_files;
mod service;
mod source;
mod static_pod;
mod template;
mod unit_file;
mod unit_jobs;
mod view;
mod window;

pub use action::{Action, Causes, Job, UnitAction, UnitState};
pub use change::{Body, Change, ChangeKind, View};
pub use cloud::{Cloud, CloudTask, Instance, InstanceNeeds};
pub use cluster_configuration::{ClusterConfiguration, KUBEADM_API};
pub use control_plane::{
    ADMIN_KUBECONFIG, CONTROL_PLANE_POOL, CONTROL_PLANE_TAINT, ControlPlane, DEFAULT_API_PORT, Founding,
    KUBEADM_PATCHES, KubeadmStep, SHARED_KEYS,
};
pub use daemons::{
    BOOTSTRAP_KUBECONFIG, CONTAINERD_CONFIG, CONTAINERD_UNIT, ContainerdConfig, KUBELET_DIRECTORY, KUBELET_ENVIRONMENT,
    KubeletConfig,
};
pub use definition::{Definition, Definitions, Goal, Tree, walk};
pub use difference::Difference;
pub use download::{Checksum, Download, LegacyAlgorithm, Packing};
pub use effect::Effect;
pub use enrolment::{Enrolment, Issued, Signer};
pub use environment_file::{AGENT_ENVIRONMENT, environment_variables};
pub use facts::{Architecture, EksFacts, Facts};
pub use hosts::HOSTS_FILE;
pub use inherited::Inherited;
pub use issuance::{Authority, Issuance, Leaf, Registration, Stored, StoredKind, Usage};
pub use join::{Bootstrap, ClusterDns, Join, Taint, Trust};
pub use kubeconfig::KubeContext;
pub use kubelet_files::{
    KUBEADM_BACKUPS, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, KUBELET_CONFIG, KUBELET_DROP_IN, KUBELET_UNIT,
    given_certificate,
};
pub use layout::{Entry, Layout, UNIT_SEARCH_PATH, is_read_by_systemd};
pub use machine_resource::{Command, Image, Mount, MountSource, PackageManager, Packages};
pub use plan::Plan;
pub use pod_settings::PodSettings;
pub use proxy::{OS_BUNDLES, Proxy, ProxyUrl, check_trusted_ca, mend_pem};
pub use registry::{CredentialProviders, HOSTS_DIRECTORY, api_host, matches_glob, matches_image};
pub use resource::{Content, File, KernelSetting, Unit, UnitSource, Upkeep, Wanted};
pub use rollout::{Canary, Drain, Gate, Limit, POOL_LABEL, Rollout, TIMER};
pub use script::{KUBELET_GATE, Script, Stage, When};
pub use service::Service;
pub use source::{Lookup, Reach, Source};
pub use static_pod::{PodRestart, StaticPod};
pub use template::{Piece, Template};
pub use unit_file::{Directive, UnitFile, split_words};
pub use unit_jobs::{PULLS_IN, unit_actions};
pub use window::{Hours, TimeZoneName, Weekday, Window};
