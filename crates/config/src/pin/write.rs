//! Writes pins into the layer where they belong.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use nodeup_plan::Architecture;
use nodeup_render::Component;
use nodeup_types::{Invalid, Sha256Digest, redact_url};

use super::Pinned;
use crate::text;
use crate::yaml::{Editor, NewValue, Node, Value};
use crate::{Config, Input};

/// Where a new key goes among its neighbours.
const ORDER: [&str; 3] = ["version", "install", "download"];

struct Layer<'a> {
    file: usize,
    document: usize,
    /// Whether its own `download` is the one in force, or no layer has any.
    has_download: bool,
    hashes: Option<&'a Node>,
}

impl Config {
    /// The inputs that this config was read from, with the pins written in.
    pub fn write_pins(&self, inputs: &[Input], pins: &[Pinned]) -> Result<Vec<Input>, Invalid> {
        let in_file = |file: usize| {
            move |Invalid { cause, remedy }| Invalid::new(format!("cannot pin {}: {cause}", inputs[file].name), remedy)
        };
        let mut editors = BTreeMap::new();
        for pinned in pins.iter().filter(|pinned| !pinned.pin.gaps().is_empty()) {
            let layer = self.layer_for(pinned.pin.component).ok_or_else(meaning_changed)?;
            let editor = match editors.entry(layer.file) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(Editor::new(text::decode(&inputs[layer.file].bytes)?).ok_or_else(meaning_changed)?)
                }
            };
            pinned.write(editor, &layer).map_err(in_file(layer.file))?;
        }
        let mut edited = inputs.to_vec();
        for (file, editor) in editors {
            edited[file].bytes = text::encode_like(&inputs[file].bytes, &editor.text).map_err(in_file(file))?;
        }
        let reread = Self::read(&edited);
        let is_as_intended = !reread.problems(|_| true).has_errors() && pins.iter().all(|pinned| pinned.is_in(&reread));
        if is_as_intended { Ok(edited) } else { Err(meaning_changed()) }
    }

    /// The last layer that chooses the program's release, or else the last of all. An earlier one may be shared with
    /// nodes of another version, and a `download` there could be replaced.
    fn layer_for(&self, component: Component) -> Option<Layer<'_>> {
        let files = self.files.iter().enumerate();
        let layers = files.flat_map(|(file, source)| {
            source.documents.iter().flatten().enumerate().map(move |(document, top)| (file, document, top))
        });
        let layers: Vec<_> = layers.filter(|(.., top)| !top.is_absent()).collect();
        let last_with = |keys: &[&str]| {
            layers.iter().rposition(|(.., top)| {
                let is_written = |node: &Node| !matches!(node.value, Value::Empty);
                top.get(component.name()).is_some_and(|section| {
                    matches!(section.value, Value::Null)
                        || keys.iter().filter_map(|key| section.get(key)).any(is_written)
                })
            })
        };
        let chosen = last_with(&ORDER).or(layers.len().checked_sub(1))?;
        let has_download = last_with(&["download"]).is_none_or(|at| at == chosen);
        let (file, document, _) = layers[chosen];
        let hashes = if has_download { self.written_hashes(component) } else { None };
        Some(Layer { file, document, has_download, hashes })
    }
}

impl Pinned {
    fn write(&self, editor: &mut Editor, layer: &Layer<'_>) -> Result<(), Invalid> {
        let (pin, name) = (&self.pin, self.pin.component.name());
        let mut set = |keys: &[&str], value| editor.set(layer.document, &[&[name], keys].concat(), value, &ORDER);
        let version = || NewValue::Text(pin.version.to_string());
        if !pin.has_version {
            set(&["version"], version())?;
        }
        if !layer.has_download && !pin.urls.is_empty() {
            if pin.urls.iter().any(|url| redact_url(url) != *url) {
                let cause =
                    format!("it needs its own `{name}.download`, and the earlier layer's `urls` may hold a secret");
                return Err(Invalid::new(cause, "copy them there yourself"));
            }
            set(&["download", "urls"], NewValue::List(pin.urls.clone()))?;
        }

        let spelling = |architecture: Architecture| {
            let is_machine_name = layer.hashes.is_some_and(|hashes| hashes.get(architecture.machine()).is_some());
            if is_machine_name { architecture.machine().to_owned() } else { architecture.to_string() }
        };
        let text = |digest: &Sha256Digest| NewValue::Text(digest.to_string());
        let is_map = layer.hashes.is_some_and(|hashes| matches!(hashes.value, Value::Map(_)));
        if is_map {
            for (architecture, digest) in self.hashes.iter().filter(|(key, new)| pin.hashes.get(key) != Some(new)) {
                set(&["download", "sha256", &spelling(*architecture)], text(digest))?;
            }
        } else if !layer.has_download || self.hashes != pin.hashes {
            let each = self.hashes.iter().map(|(architecture, digest)| (architecture.to_string(), text(digest)));
            let value = match self.hashes.values().next() {
                Some(digest) if pin.is_one_file() && self.hashes.len() > 1 => text(digest),
                _ => NewValue::Map(each.collect()),
            };
            set(&["download", "sha256"], value)?;
        }
        if !layer.has_download || pin.pinned_for.as_ref() != Some(&pin.version) {
            set(&["download", "pinnedFor"], version())?;
        }
        if is_map {
            for key in self.dropped().map(spelling) {
                editor.remove(layer.document, &[name, "download", "sha256", &key])?;
            }
        }
        Ok(())
    }

    fn is_in(&self, config: &Config) -> bool {
        let read = config.pin(self.pin.component, self.pin.version.clone(), &[]);
        let version = self.pin.component.program(&config.settings).version.as_ref();
        version.is_some_and(|version| version.value == self.pin.version)
            && read.pinned_for.as_ref() == Some(&self.pin.version)
            && (&read.urls, &read.hashes) == (&self.pin.urls, &self.hashes)
    }
}

fn meaning_changed() -> Invalid {
    Invalid::new("the pinned config would not mean what was intended", "write the versions and hashes yourself")
}
