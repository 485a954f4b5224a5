//! What the parts of the dialect share while they lower one config and write its files.

use nodeup_plan::{Facts, File, Plan};
use nodeup_render::parts::OsLayout;
use nodeup_render::settings::Settings;
use nodeup_types::{Located, NodePath, Origin, Problems, holds_credential};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value};

use crate::lower::Cluster;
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

pub(crate) struct Files<'a> {
    pub(crate) plan: &'a mut Plan,
    pub(crate) settings: &'a Settings,
    pub(crate) problems: &'a mut Problems,
}

impl Files<'_> {
    pub(crate) fn add(&mut self, path: &'static str, file: File) {
        self.add_at(NodePath::fixed(path), file);
    }

    pub(crate) fn add_at(&mut self, path: NodePath, file: File) {
        if self.plan.files.insert(path.clone(), file).is_some() {
            let entry = self.settings.files.iter().find(|entry| entry.path == path);
            let origin = entry.map_or(Origin::key("files"), |entry| entry.origin.clone());
            let remedy = "use the NodeConfig's key for it, or a drop-in beside it";
            self.problems.error(&origin, format!("nodeup writes {path} itself"), remedy);
        }
    }

    /// Adds a file that nodeadm writes in its phase `config`, so that users' scripts may edit it.
    pub(crate) fn add_editable(&mut self, path: NodePath, file: File) {
        self.plan.editable.insert(path.clone());
        self.add_at(path, file);
    }
}

/// A value that the dialect supplies in place of this key of a native config.
pub(crate) fn implied<T>(key: &str, value: T) -> Located<T> {
    Located { value, origin: Origin::key(key) }
}

/// JSON with nodeadm's indentation, which scripts may match.
pub(crate) fn json_file(value: &Value) -> File {
    let mut bytes = Vec::new();
    _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"    ")));
    bytes.push(b'\n');
    if holds_credential(&bytes) { File::secret(bytes) } else { File::text(String::from_utf8_lossy(&bytes)) }
}
