//! What the other renderers need to know of the node's containerd.

use std::collections::BTreeMap;

use nodeup_plan::Content;
use nodeup_types::NodePath;

pub(crate) struct Runtime {
    pub(crate) socket: NodePath,
    pub(crate) ctr: NodePath,
    /// The image's full name, with its registry and its tag.
    pub(crate) sandbox_image: Option<String>,
    /// The config gives the default runtime another cgroup driver than the kubelet's config has.
    pub(crate) has_own_cgroup_driver: bool,
    /// The files that containerd reads only when it starts: its imports, and each `base_runtime_spec`.
    pub(crate) read_at_start: Vec<NodePath>,
    /// The content that replaces that of an entry of `files`, so that containerd acts on all of it.
    pub(crate) rewritten_imports: BTreeMap<NodePath, Content>,
}
