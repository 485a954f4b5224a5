//! What `nodeadm` was asked, beside its sources.

use std::path::PathBuf;

use nodeup_eks::Daemon;
use nodeup_types::NodePath;

#[derive(Clone, Debug, Default)]
pub struct Nodeadm {
    pub cache: Option<PathBuf>,
    pub skips_config: bool,
    /// The daemons that `--daemon` leaves out.
    pub left_out: Vec<Daemon>,
}

impl Nodeadm {
    pub(super) fn cache_path(&self) -> Option<NodePath> {
        std::path::absolute(self.cache.as_ref()?).ok()?.to_str()?.parse().ok()
    }

    pub(crate) fn leaves_out(&self, path: &NodePath) -> bool {
        self.left_out.iter().any(|daemon| daemon.owns(path))
    }
}
