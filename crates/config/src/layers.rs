//! Merges layers into one document.
//!
//! A written `null` stays in the result: it reads as absent, except in `kubelet.config`, where it removes a default.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::rc::Rc;

use nodeup_types::{Located, NodePath, Origin, Problems, UnitName, redact_url};

use crate::field::origin_of;
use crate::yaml::{Node, Pair, Style, Value};

const KOPS_KEYS: [&str; 4] = ["CloudProvider", "ConfigBase", "ConfigServer", "NodeupConfigHash"];

struct Merger<'a> {
    problems: &'a mut Problems,
    notes: &'a mut Problems,
}

/// The hooks of one name, or the files of one path.
#[derive(Default)]
struct Group<'a> {
    /// The layer whose entries count. None once they are removed.
    layer: Option<usize>,
    changes: Vec<&'a Node>,
}

/// None if there is no layer with anything in it, or one that cannot be a layer.
pub(crate) fn merge<'a>(
    layers: impl Iterator<Item = &'a Node>,
    problems: &mut Problems,
    notes: &mut Problems,
) -> Option<Node> {
    let mut merger = Merger { problems, notes };
    let layers: Vec<&Node> = layers.filter(|layer| !layer.is_absent()).collect();
    let refused = layers.iter().filter(|layer| !merger.admit(layer)).count();
    if refused == 0 { merger.merge(&layers, &[]) } else { None }
}

/// The document as one file could have held it.
pub(crate) fn flatten(node: &Node) -> Node {
    match &node.value {
        Value::Fragments(fragments) => {
            let texts = fragments.iter().map(|fragment| fragment.text().unwrap_or_default().to_owned());
            let texts: Vec<_> = texts.map(|value| Located { value, origin: Origin::default() }).collect();
            node.with(Value::Scalar(nodeup_render::merge_toml(&texts).into(), Style::Literal))
        }
        Value::Map(_) => node.map_values(|pair| flatten(&pair.node)),
        _ => node.clone(),
    }
}

impl Merger<'_> {
    /// A file of another kind would otherwise draw an error for each of its keys.
    fn admit(&mut self, layer: &Node) -> bool {
        let differs = |key: &str, expected: &str| {
            layer.get(key).filter(|node| !node.is_absent() && node.text() != Some(expected))
        };
        let mut refuse = |node: &Node, key: &str, cause: &str, remedy: &str| {
            self.problems.error(&origin_of(node, key.into()), cause, remedy);
            false
        };
        if !matches!(layer.value, Value::Map(_)) {
            let cause = format!("a config is a map, but this is {}", layer.kind());
            refuse(layer, "", &cause, "start it with `apiVersion: nodeup/v1`")
        } else if KOPS_KEYS.iter().any(|key| layer.get(key).is_some()) {
            let cause = "this is a kOps config, which is no layer, and which this command does not take";
            let remedy = "give kube_env.yaml alone to `nodeup --conf`, and nodeupconfig.yaml to --node-config";
            refuse(layer, "", cause, remedy)
        } else if let Some(node) = differs("apiVersion", "nodeup/v1") {
            refuse(node, "apiVersion", "this nodeup reads only nodeup/v1", "write `apiVersion: nodeup/v1`")
        } else if let Some(node) = differs("kind", "NodeConfig") {
            refuse(node, "kind", "the only kind is NodeConfig", "write `kind: NodeConfig`")
        } else {
            true
        }
    }

    /// Takes what every layer says of one key at once, so that many layers cost no more than their size.
    fn merge(&mut self, values: &[&Node], path: &[&str]) -> Option<Node> {
        let written: Vec<&Node> = values.iter().copied().filter(|node| !matches!(node.value, Value::Empty)).collect();
        let last = *written.last().or(values.last())?;
        // A `null`, or a value of another kind, cuts off what came before it.
        let alike = written.rsplit(|node| discriminant(&node.value) != discriminant(&last.value)).next()?;
        Some(match (path, &last.value) {
            (_, Value::List(_)) if has_entries(path) => {
                last.with(Value::List(Rc::new(self.merge_entries(alike, path))))
            }
            (["containerd", "config"], Value::Scalar(..)) if alike.len() > 1 => {
                last.with(Value::Fragments(Rc::new(alike.iter().copied().cloned().collect())))
            }
            (
                ["cluster", "ca" | "bootstrapToken" | "kubeconfig"]
                | ["files", "content"]
                | ["proxy", "url"]
                | ["containerd", "registries", _, "ca"]
                | ["containerd", "registries", _, "auth" | "client" | "headers", _]
                | ["kubelet", "credentialProviders", "download"]
                | [_, "download"],
                _,
            ) => last.clone(),
            (_, Value::Map(_)) => self.merge_maps(alike, path)?,
            (_, Value::List(_)) => {
                alike.windows(2).for_each(|lists| self.note_dropped(lists[0], lists[1], path));
                last.clone()
            }
            _ => last.clone(),
        })
    }

    fn merge_maps(&mut self, maps: &[&Node], path: &[&str]) -> Option<Node> {
        let mut by_key: Vec<Vec<&Pair>> = Vec::new();
        let mut index: HashMap<&str, usize> = HashMap::new();
        for pair in maps.iter().flat_map(|map| map.pairs()) {
            let at = *index.entry(extended_key(pair).unwrap_or(&pair.key)).or_insert(by_key.len());
            by_key.resize_with(index.len(), Vec::new);
            by_key[at].push(pair);
        }
        let pairs = by_key.iter().filter_map(|pairs| {
            let last = *pairs.last()?;
            let key = extended_key(last).unwrap_or(&last.key);
            Some(Pair { node: self.merge_pairs(pairs, &[path, &[key]].concat())?, key: key.into(), ..last.clone() })
        });
        Some(maps.first()?.with(Value::Map(Rc::new(pairs.collect()))))
    }

    /// The lists of `KEY+` are added to what the layers before them have made of `KEY`.
    fn merge_pairs(&mut self, pairs: &[&Pair], path: &[&str]) -> Option<Node> {
        let values: Vec<&Node> = pairs.iter().map(|pair| &pair.node).collect();
        let replaces = |pair: &&Pair| extended_key(pair).is_none() && !matches!(pair.node.value, Value::Empty);
        let (earlier, later) = values.split_at(pairs.iter().rposition(replaces).map_or(0, |at| at + 1));
        let Some(added) =
            later.iter().rfind(|node| matches!(node.value, Value::List(_))).filter(|_| !has_entries(path))
        else {
            return self.merge(&values, path);
        };
        let base = self.merge(earlier, path).filter(|base| !base.is_absent());
        let mut items = match &base {
            Some(single) if !matches!(single.value, Value::List(_)) => vec![single.clone()],
            list => list.iter().flat_map(Node::items).cloned().collect(),
        };
        items.extend(later.iter().flat_map(|node| node.items()).cloned());
        Some(added.with(Value::List(Rc::new(items))))
    }

    /// Hooks and providers merge by name, and files by path. A layer may have several of a name, for different roles.
    /// There is no telling which is meant for which, so they replace the earlier ones,
    /// and a later one changes them all.
    fn merge_entries(&mut self, lists: &[&Node], path: &[&str]) -> Vec<Node> {
        let mut groups: Vec<Group<'_>> = Vec::new();
        let mut index: HashMap<String, usize> = HashMap::new();
        // Each entry in its order, with its group and the layer that it came from.
        let mut entries: Vec<(&Node, usize, usize)> = Vec::new();
        for (layer, list) in lists.iter().enumerate() {
            let identities: Vec<Option<String>> = list.items().iter().map(|entry| identity(entry, path)).collect();
            let mut counts: HashMap<&Option<String>, usize> = HashMap::new();
            for (_, identity) in list.items().iter().zip(&identities).filter(|(entry, _)| !removes(entry)) {
                *counts.entry(identity).or_default() += 1;
            }
            let (removals, others): (Vec<_>, Vec<_>) = list
                .items()
                .iter()
                .zip(&identities)
                .partition(|(entry, identity)| identity.is_some() && removes(entry));
            for (entry, identity) in removals {
                match identity.as_ref().and_then(|identity| index.remove(identity)) {
                    Some(at) => groups[at].layer = None,
                    None => self.problems.warn(
                        &origin_of(entry, path.join(".")),
                        "no earlier layer has the entry to remove",
                        "check its spelling, or drop it",
                    ),
                }
            }
            for (entry, identity) in others {
                let at = identity.clone().map_or(groups.len(), |name| *index.entry(name).or_insert(groups.len()));
                if at == groups.len() {
                    groups.push(Group::default());
                } else if counts.get(identity) == Some(&1) {
                    groups[at].changes.push(entry);
                    continue;
                }
                groups[at] = Group { layer: Some(layer), changes: Vec::new() };
                entries.push((entry, at, layer));
            }
        }
        entries.retain(|&(_, at, layer)| groups[at].layer == Some(layer));
        let merged = |(entry, at, _): (&Node, usize, usize)| match groups[at].changes.as_slice() {
            [] => Some(entry.clone()),
            changes => self.merge_maps(&[&[entry], changes].concat(), path),
        };
        entries.into_iter().filter_map(merged).collect()
    }

    fn note_dropped(&mut self, earlier: &Node, later: &Node, path: &[&str]) {
        // A command's arguments may hold a secret, and are no set anyway.
        if matches!(path.last(), Some(&("command" | "args" | "env"))) {
            return;
        }
        let name = |item: &Node| item.text().or(item.get("endpoint").and_then(Node::text)).map(str::to_owned);
        let summary = |item: &Node| name(item).unwrap_or_else(|| crate::yaml::emit(item));
        let kept: HashSet<String> = later.items().iter().map(summary).collect();
        let dropped = earlier.items().iter().filter(|item| !kept.contains(&summary(item)));
        let names: Vec<String> =
            dropped.map(|item| name(item).map_or("an entry".into(), |name| redact_url(&name))).collect();
        if !names.is_empty() {
            let cause = format!("this list replaces an earlier layer's, and drops {}", names.join(", "));
            self.notes.warn(&origin_of(later, path.join(".")), cause, "to add to it, end this key with `+`");
        }
    }
}

/// Whether the list's entries merge one by one.
fn has_entries(path: &[&str]) -> bool {
    matches!(path, ["hooks" | "files"] | ["kubelet", "credentialProviders"])
}

/// The key whose list this pair adds to, if it does.
fn extended_key(pair: &Pair) -> Option<&str> {
    pair.key.strip_suffix('+').filter(|_| matches!(pair.node.value, Value::List(_)))
}

fn removes(entry: &Node) -> bool {
    entry.get("remove").and_then(Node::boolean) == Some(true)
}

fn identity(entry: &Node, path: &[&str]) -> Option<String> {
    if path == ["hooks"] {
        UnitName::or_service(entry.get("name")?.text()?).ok().map(|name| name.to_string())
    } else if path == ["kubelet", "credentialProviders"] {
        entry.get("name")?.text().map(str::to_owned)
    } else {
        entry.get("path")?.text()?.parse::<NodePath>().ok().map(|path| path.to_string())
    }
}
