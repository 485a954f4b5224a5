//! What the components share while they build one plan.

pub use nodeup_plan::{CONTAINERD_UNIT, KUBELET_UNIT};
use nodeup_plan::{Facts, File, Plan};
use nodeup_types::{NodePath, Problems};

use crate::kubelet::release;
use crate::os::OsLayout;
use crate::schema::Release;
use crate::settings::{Hook, Settings, UserFile};

const DEFAULT_ROLE: &str = "worker";

/// The first line of each file that has `#` comments.
pub const BANNER: &str = "# Written by nodeup, which undoes edits. Change the node's config instead.\n";
/// The unit that runs nodeup itself.
pub const AGENT_UNIT: &str = "nodeup.service";

pub(crate) struct Renderer<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) facts: &'a Facts,
    pub(crate) os: OsLayout,
    /// The kubelet release whose rules apply.
    pub(crate) release: Release,
    pub(crate) plan: Plan,
    pub(crate) problems: &'a mut Problems,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(settings: &'a Settings, facts: &'a Facts, problems: &'a mut Problems) -> Self {
        let mut plan = Plan::new(settings.timeout());
        plan.no_proxy = settings.cluster.networks.clone();
        Self { settings, facts, os: OsLayout::new(settings.node.os, facts), release: release(settings), plan, problems }
    }

    pub(crate) fn file(&mut self, path: &'static str, file: File) {
        self.plan.files.insert(NodePath::fixed(path), file);
    }

    /// Whether a hook or a file with these `roles` is for this node.
    pub(crate) fn has_role(&self, roles: &[String]) -> bool {
        is_for(roles, self.role())
    }

    /// The entries of `files` that are for this node.
    pub(crate) fn own_files(&self) -> impl Iterator<Item = &'a UserFile> + use<'a> {
        let role = self.role();
        self.settings.files.iter().filter(move |entry| is_for(&entry.roles, role))
    }

    /// The hooks that are for this node.
    pub(crate) fn own_hooks(&self) -> impl Iterator<Item = &'a Hook> + use<'a> {
        let role = self.role();
        self.settings.hooks.iter().filter(move |hook| is_for(&hook.roles, role))
    }

    pub(crate) fn role(&self) -> &'a str {
        self.settings.node.role.as_deref().unwrap_or(DEFAULT_ROLE)
    }
}

pub(crate) fn is_for(roles: &[String], role: &str) -> bool {
    roles.is_empty() || roles.iter().any(|wanted| wanted.eq_ignore_ascii_case(role))
}

pub fn file_with_banner(text: &str) -> File {
    File::text([BANNER, text].concat())
}
