//! The settings that containerd and the kubelet run with, from their commands, their configs and their drop-ins.
//!
//! They are read from the files that the daemons read, so they are found for any dialect and on a node that another
//! tool has set up.

use std::cmp::Ordering;

use nodeup_types::NodePath;
use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use crate::{KUBELET_UNIT, Service, Tree, matches_glob};

pub const CONTAINERD_UNIT: &str = "containerd.service";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
/// Where the kubelet keeps its data, unless it is told otherwise.
pub const KUBELET_DIRECTORY: &str = "/var/lib/kubelet";
pub const KUBELET_ENVIRONMENT: &str = "/etc/kubernetes/kubelet.env";
pub const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";

#[derive(Default)]
pub struct ContainerdConfig {
    words: Vec<String>,
    /// The main file and then its imports. Later ones win.
    files: Vec<(NodePath, DocumentMut)>,
}

impl ContainerdConfig {
    /// None if there is no such service.
    pub fn of_service(tree: &dyn Tree, unit_directory: &NodePath) -> Option<Self> {
        Some(Self::read(tree, Service::read(CONTAINERD_UNIT, tree, unit_directory)?.words))
    }

    /// For a containerd with this command. A file that is not known, or is no TOML, counts as empty.
    pub fn read(tree: &dyn Tree, words: Vec<String>) -> Self {
        let mut paths = Vec::from_iter(flag(&words, "config").unwrap_or(CONTAINERD_CONFIG).parse::<NodePath>());
        let mut files = Vec::<(NodePath, DocumentMut)>::new();
        while let Some(path) = paths.get(files.len()).cloned() {
            let file: DocumentMut = tree.text(&path).and_then(|text| text.parse().ok()).unwrap_or_default();
            let patterns = file.get("imports").and_then(Item::as_array).into_iter().flatten();
            for import in patterns.filter_map(|it| it.as_str()).flat_map(|pattern| expand(tree, &path, pattern)) {
                paths.extend((!paths.contains(&import)).then_some(import));
            }
            files.push((path, file));
        }
        Self { words, files }
    }

    /// The main file and then its imports. Later ones win.
    pub fn files(&self) -> impl Iterator<Item = &DocumentMut> {
        self.files.iter().map(|(_, file)| file)
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        flag(&self.words, name)
    }

    pub fn imports(&self) -> impl Iterator<Item = &(NodePath, DocumentMut)> {
        self.files.iter().skip(1)
    }

    /// A key at the top, or the flag of that name.
    pub fn top(&self, key: &str) -> Option<&str> {
        let mut stated = self.files.iter().rev().filter_map(|(_, file)| file.get(key)?.as_str());
        flag(&self.words, key).or(stated.find(|text| !text.is_empty()))
    }

    /// A key of whichever plugin has it.
    pub fn plugin(&self, key: &[&str]) -> Option<&Item> {
        self.each(key).next()
    }

    /// The key's value in each plugin of each file, the one that wins first.
    pub fn each(&self, key: &[&str]) -> impl Iterator<Item = &Item> {
        let tables = self.files.iter().rev().filter_map(|(_, file)| file.get("plugins")?.as_table_like());
        tables
            .flat_map(TableLike::iter)
            .filter_map(|(_, plugin)| key.iter().try_fold(plugin, |item, name| item.get(name)))
    }
}

/// The files that an entry of `imports` names.
fn expand(tree: &dyn Tree, importer: &NodePath, pattern: &str) -> Vec<NodePath> {
    let start = importer.parent().filter(|_| !pattern.starts_with('/')).unwrap_or(NodePath::fixed("/"));
    pattern.split('/').filter(|name| !["", "."].contains(name)).fold(vec![start], |places, name| {
        let step = |place: &NodePath| match name {
            ".." => Vec::from_iter(place.parent()),
            _ if name.contains('*') => {
                tree.list(place).into_iter().filter(|it| matches_glob(name, it.name())).collect()
            }
            _ => vec![place.join(name)],
        };
        places.iter().flat_map(step).collect()
    })
}

#[derive(Debug, Default)]
pub struct KubeletConfig {
    words: Vec<String>,
    /// The main file and then its drop-ins. Later ones win.
    files: Vec<Value>,
}

impl KubeletConfig {
    /// None if there is no such service, or its config is not known.
    pub fn of_service(tree: &dyn Tree, unit_directory: &NodePath) -> Option<Self> {
        Self::read(tree, Service::read(KUBELET_UNIT, tree, unit_directory)?.words)
    }

    /// For a kubelet with this command. None if its config is not known.
    pub fn read(tree: &dyn Tree, words: Vec<String>) -> Option<Self> {
        // The kubelet takes the last of a repeated key, and installers count on that.
        let options = || serde_saphyr::options! { duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins };
        let read = |path: &NodePath| serde_saphyr::from_str_with_options::<Value>(&tree.text(path)?, options()).ok();
        let main = flag(&words, "config").map_or(Some(Value::Null), |path| read(&path.parse().ok()?))?;
        let directory = flag(&words, "config-dir").and_then(|path| path.parse().ok());
        let mut drop_ins = directory.map(|directory| tree.descendants(&directory)).unwrap_or_default();
        drop_ins.retain(|path| path.name().ends_with(".conf"));
        drop_ins.sort_by(Self::drop_in_order);
        Some(Self { files: [main].into_iter().chain(drop_ins.iter().filter_map(read)).collect(), words })
    }

    /// The main file and then its drop-ins. Later ones win.
    pub fn files(&self) -> &[Value] {
        &self.files
    }

    /// The kubelet walks the tree, so `a/b.conf` comes before `a.conf`.
    pub fn drop_in_order(one: &NodePath, other: &NodePath) -> Ordering {
        one.as_str().split('/').cmp(other.as_str().split('/'))
    }

    /// The flag, or else the field.
    pub fn setting(&self, option: &str, field: &str) -> Option<String> {
        flag(&self.words, option).map(str::to_owned).or_else(|| self.field(|file| &file[field]))
    }

    /// One entry of a flag such as `--kube-reserved=cpu=1,memory=1Gi`, or else of its field.
    pub fn entry(&self, option: &str, field: &str, name: &str) -> Option<String> {
        let Some(pairs) = flag(&self.words, option) else { return self.field(|file| &file[field][name]) };
        let mut pairs = pairs.split(',').filter_map(|pair| pair.split_once(['=', '<']));
        pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
    }

    fn field(&self, find: impl Fn(&Value) -> &Value) -> Option<String> {
        let value = self.files.iter().rev().map(find).find(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }
}

/// The last one counts, whether it is written `--name=value` or `--name value`.
fn flag<'a>(words: &'a [String], name: &str) -> Option<&'a str> {
    words.iter().enumerate().rev().find_map(|(index, word)| match word.strip_prefix("--")?.strip_prefix(name)? {
        "" => words.get(index + 1).map(String::as_str).filter(|next| !next.starts_with('-')),
        rest => rest.strip_prefix('='),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Entry, File, Layout, walk};
    use nodeup_types::UNIT_DIRECTORY;

    #[test]
    fn the_kubelets_drop_ins_are_read_at_any_depth_in_the_order_of_its_walk() {
        let files = [
            ("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/bin/kubelet --config-dir=/etc/kubelet.d\n"),
            ("/etc/kubelet.d/a.conf", "maxPods: 2"),
            ("/etc/kubelet.d/a/deep/b.conf", "maxPods: 1\ncgroupDriver: cgroupfs"),
            ("/etc/kubelet.d/z/notes.txt", "maxPods: 3"),
        ];
        let layout = Layout::from(files.map(|(path, text)| (NodePath::fixed(path), Entry::File(File::text(text)))));
        let config = KubeletConfig::of_service(&layout, &NodePath::fixed(UNIT_DIRECTORY)).unwrap();
        assert_eq!(config.setting("cgroup-driver", "cgroupDriver").unwrap(), "cgroupfs");
        assert_eq!(config.setting("max-pods", "maxPods").unwrap(), "2");
    }

    #[test]
    fn a_walk_ends_in_a_loop_of_links() {
        let found = walk(&NodePath::fixed("/d"), &|path| vec![path.join("a"), path.join("b")]);
        assert!(found.contains(&NodePath::fixed("/d/b/a")));
    }
}
