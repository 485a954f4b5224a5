//! One machine with one config, which is what each part of the dialect works from.

use nodeup_plan::Facts;
use nodeup_render::parts::OsLayout;
use nodeup_render::settings::Settings;
use nodeup_types::{Located, Origin};

use crate::cluster::Cluster;
use crate::spec::Spec;

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) cluster: &'a Cluster,
    /// What the native layers say.
    pub(crate) native: &'a Settings,
    pub(crate) facts: &'a Facts,
    /// The kubelet's major and minor version.
    pub(crate) release: (u64, u64),
}

impl Node<'_> {
    pub(crate) fn os(self) -> OsLayout {
        OsLayout::new(self.native.node.os, self.facts)
    }
}

/// A value that the dialect supplies in place of this key of a native config.
pub(crate) fn implied<T>(key: &str, value: T) -> Located<T> {
    Located { value, origin: Origin::key(key) }
}
