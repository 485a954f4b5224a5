use std::time::Duration;

use crate::Hosts;

/// Where kops-controller is, and how it is verified.
#[derive(Clone, Debug)]
pub struct ControllerSettings {
    pub cluster_name: String,
    /// Base URLs, any of which will do.
    pub servers: Vec<String>,
    /// The name in the servers' certificate, if that is not the host of each URL.
    pub tls_server_name: Option<String>,
    /// The PEM bundle of the cluster's CA. Nothing else is trusted.
    pub ca: String,
    pub hosts: Hosts,
    /// How long one call keeps trying.
    pub time_limit: Duration,
}
