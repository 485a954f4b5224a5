//! What the mock of kops-controller knows, and how it answers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::names::CLUSTER_NAME;
use crate::clouds::{Cloud, MockCloud};
use crate::pki::Authority;

#[derive(Clone)]
pub struct Settings {
    pub cloud: Cloud,
    pub verifier: Arc<MockCloud>,
    pub ca: Arc<Authority>,
    pub keypair_id: String,
    /// The NodeupConfig. None if the store has none for the node's group.
    pub config: Option<String>,
    pub docker_config: Option<String>,
    pub certificate_names: Vec<&'static str>,
    /// A negative lifetime gives certificates that have expired.
    pub lifetime_days: i64,
    /// The common name under which it calls a node back.
    pub caller: String,
    /// Whether the Node of this name is Ready.
    pub is_ready: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    /// The next requests are answered with these statuses, whatever they ask.
    pub statuses: VecDeque<u16>,
}

impl Settings {
    pub fn new(cloud: Cloud, verifier: Arc<MockCloud>, ca: Arc<Authority>) -> Self {
        Self {
            cloud,
            verifier,
            ca,
            keypair_id: "1".into(),
            config: None,
            docker_config: None,
            certificate_names: vec!["kubelet", "kubelet-server", "kube-proxy"],
            lifetime_days: 455,
            caller: format!("kops-controller.{CLUSTER_NAME}"),
            is_ready: Arc::new(|_| false),
            statuses: VecDeque::new(),
        }
    }
}
