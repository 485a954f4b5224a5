//! What the components share while they build one plan.

use nodeup_plan::{Facts, Plan};
use nodeup_types::Problems;

use crate::os::OsLayout;
use crate::settings::{Settings, UserFile};

const DEFAULT_ROLE: &str = "worker";

/// The first line of each file that has `#` comments.
pub const BANNER: &str = "# Written by nodeup, which undoes edits. Change the node's config instead.\n";

pub(crate) struct Renderer<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) facts: &'a Facts,
    pub(crate) os: OsLayout,
    pub(crate) plan: Plan,
    pub(crate) problems: &'a mut Problems,
}

impl<'a> Renderer<'a> {
    pub(crate) fn new(settings: &'a Settings, facts: &'a Facts, problems: &'a mut Problems) -> Self {
        let mut plan = Plan::new(settings.timeout());
        plan.no_proxy = settings.cluster.networks.clone();
        Self { settings, facts, os: OsLayout::new(settings.node.os, facts), plan, problems }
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

    pub(crate) fn role(&self) -> &'a str {
        self.settings.node.role.as_deref().unwrap_or(DEFAULT_ROLE)
    }
}

pub(crate) fn is_for(roles: &[String], role: &str) -> bool {
    roles.is_empty() || roles.iter().any(|wanted| wanted.eq_ignore_ascii_case(role))
}
