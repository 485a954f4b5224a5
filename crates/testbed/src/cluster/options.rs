//! The settings of a new cluster.

/// The settings that differ between real clusters and that a joining node must find out.
#[derive(Clone, Debug)]
pub struct ClusterOptions {
    /// An IPv4 range outside 10.77.0.0/24 (nodes) and 10.244.0.0/16 (pods).
    pub service_range: String,
    pub cluster_domain: String,
    /// Whether the API server asks a webhook, which the test starts, about each token that it does not know.
    pub token_webhook: bool,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { service_range: "10.96.0.0/12".into(), cluster_domain: "cluster.local".into(), token_webhook: false }
    }
}
