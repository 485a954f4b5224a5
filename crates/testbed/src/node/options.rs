//! The settings of a new node.

use super::disk_file::DiskFile;

/// What to boot.
#[derive(Clone, Debug)]
pub struct NodeOptions {
    /// The host name, unique in the cluster.
    pub name: String,
    /// For cloud-init, which runs only if there is some.
    pub user_data: Option<String>,
    pub files: Vec<DiskFile>,
    /// Whether booting and rebooting wait until every start-up job, cloud-init included, has ended.
    /// If not, they return as soon as commands can run.
    pub wait_for_startup: bool,
}

impl NodeOptions {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), user_data: None, files: Vec::new(), wait_for_startup: true }
    }
}

impl Default for NodeOptions {
    fn default() -> Self {
        Self::named("node1")
    }
}
