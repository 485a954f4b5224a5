//! What the steps share while they build one plan.

use std::collections::BTreeSet;

use nodeup_plan::{Cloud, Facts, File, Packages, Plan, Unit, UnitSource, Wanted};
use nodeup_render::parts::{BANNER, DEFAULT_SOCKET, KUBELET_UNIT, file_with_banner};
use nodeup_render::quote::environment_line;
use nodeup_types::{Account, Invalid, NodePath, Origin, Problems, UnitName};
use serde_json::Value;

use crate::assets::Asset;
use crate::boot::{Boot, Role};
use crate::distribution::Distribution;
use crate::go::AS_WRITTEN;
use crate::node::NodeConfig;
use crate::store::{Object, StoreObjects};

/// Who a plan is rendered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Someone who can correct the config. A bad mirror is an error.
    Engineer,
    /// A booting node, which cannot correct it. A bad mirror is left out, with a warning.
    Node,
}

pub(super) struct Builder<'a> {
    pub(super) boot: &'a Boot,
    pub(super) node: &'a NodeConfig,
    pub(super) store_objects: &'a StoreObjects,
    pub(super) audience: Audience,
    pub(super) facts: &'a Facts,
    pub(super) os: Distribution,
    /// Where keys and certificates go.
    pub(super) srv: NodePath,
    pub(super) assets: Vec<Asset>,
    /// What the cloud calls the node. Empty if the host name applies.
    pub(super) name_from_cloud: String,
    pub(super) plan: Plan,
    /// What the steps have asked the store for.
    pub(super) objects: BTreeSet<Object>,
    pub(super) problems: &'a mut Problems,
}

impl<'a> Builder<'a> {
    pub(super) fn is_control_plane(&self) -> bool {
        self.boot.role == Role::ControlPlane
    }

    pub(super) fn has_api_server(&self) -> bool {
        self.boot.role.has_api_server()
    }

    pub(super) fn writes_mirrors(&self) -> bool {
        !self.node.containerd.skips_install && self.node.containerd.config_override.is_none()
    }

    /// OpenStack's metadata does not say whether there is a GPU, so there the config alone decides.
    pub(super) fn has_gpu(&self) -> bool {
        self.node.nvidia.is_enabled
            && match self.boot.cloud {
                Cloud::Aws => self.node.containerd.nvidia.is_enabled && self.facts.instance.gpu,
                cloud => cloud == Cloud::OpenStack,
            }
    }

    pub(super) fn has_gvisor(&self) -> bool {
        self.node.gvisor.is_enabled && self.boot.role == Role::Node
    }

    pub(super) fn uses_systemd_cgroups(&self) -> bool {
        self.node.kubelet.text("cgroupDriver") != "cgroupfs"
    }

    /// Returns a line of an environment file, quoted so that systemd splits its value into these words again.
    pub(super) fn arguments_line(&mut self, name: &str, words: impl IntoIterator<Item = String>) -> String {
        let quote = |word: String| match word.contains([' ', '\t', '\n', '"', '\'', '\\']) {
            true => format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\"")),
            false => word,
        };
        let line = environment_line(name, &words.into_iter().map(quote).collect::<Vec<_>>().join(" "));
        self.problems.check(&Origin::default(), line).unwrap_or_default()
    }

    pub(super) fn node_name(&self) -> String {
        if self.name_from_cloud.is_empty() { &self.facts.hostname } else { &self.name_from_cloud }.trim().to_lowercase()
    }

    pub(super) fn containerd_socket(&self) -> &'a str {
        self.node.containerd.address.as_ref().map_or(DEFAULT_SOCKET, |address| address)
    }

    pub(super) fn account(&mut self, name: &str, uid: u32, home: Option<&'static str>) {
        self.plan
            .accounts
            .insert(name.into(), Account { uid, shell: "/sbin/nologin".into(), home: home.map(NodePath::fixed) });
    }

    /// Returns a name such as `api.internal.example.com`.
    pub(super) fn internal_name(&self, service: &str) -> String {
        format!("{service}.internal.{}", self.node.cluster_name)
    }

    /// Parses a path and reports a bad one, since part of it may come from the config or from the machine.
    pub(super) fn path(&mut self, path: impl ToString) -> Option<NodePath> {
        self.problems.check(&Origin::default(), path.to_string().parse())
    }

    /// Like [`Problems::check`], for a value that the node can do without. `effect` starts the warning.
    pub(super) fn or_warn<T>(&mut self, origin: &Origin, effect: &str, result: Result<T, Invalid>) -> Option<T> {
        result.map_err(|it| self.problems.warn(origin, format!("{effect}: {}", it.cause), it.remedy)).ok()
    }

    pub(super) fn file(&mut self, path: impl ToString, file: File) {
        if let Some(path) = self.path(path) {
            self.plan.files.insert(path, file);
        }
    }

    /// Adds a text file with the banner. Its format must have `#` comments.
    pub(super) fn text(&mut self, path: impl ToString, text: &str) {
        self.file(path, file_with_banner(text));
    }

    pub(super) fn yaml(&mut self, document: &Value) -> File {
        file_with_banner(&self.yaml_text(document))
    }

    pub(super) fn yaml_text(&mut self, document: &Value) -> String {
        serde_saphyr::to_string(document).unwrap_or_else(|error| {
            self.problems.error(
                &Origin::default(),
                format!("a setting cannot be written as YAML: {error}"),
                AS_WRITTEN,
            );
            String::new()
        })
    }

    pub(super) fn directory(&mut self, path: impl ToString) {
        let path = self.path(path);
        self.plan.directories.extend(path);
    }

    pub(super) fn unit(&mut self, name: &'static str, unit: Unit) {
        self.plan.units.insert(UnitName::fixed(name), unit);
    }

    /// Adds packages to the plan. Returns None on an OS that has no package manager.
    pub(super) fn packages<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) -> Option<&mut Packages> {
        let manager = self.os.package_manager()?;
        let none = Packages { manager, names: BTreeSet::new(), inputs: BTreeSet::new(), extra_modules: None };
        let packages = self.plan.packages.get_or_insert(none);
        packages.names.extend(names.into_iter().map(str::to_owned));
        Some(packages)
    }
}

pub(super) fn running_unit(text: &str) -> Unit {
    Unit::new(UnitSource::Text([BANNER, text].concat()), Wanted::Running)
}

pub(super) fn restarts_kubelet(file: File) -> File {
    file.restarts(UnitName::fixed(KUBELET_UNIT))
}
