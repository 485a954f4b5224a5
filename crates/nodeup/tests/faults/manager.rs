//! A fake systemd. It knows a unit's files as of the last reload, and records what each start read.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::tree::place;

/// A unit that reads this fails.
pub(crate) const BREAKING_SETTING: &str = "maxPods: 13";
/// The kubelet's own, which it writes when it joins.
const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const BOOTSTRAP_KUBECONFIG: &str = "/etc/kubernetes/bootstrap-kubelet.conf";

#[derive(Clone, Debug, Default)]
pub(crate) struct Unit {
    /// Its file and its drop-ins.
    loaded: Option<String>,
    active: Option<&'static str>,
    /// It serves as the invocation ID too.
    pub(crate) starts: u32,
    read: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Manager {
    pub(crate) units: BTreeMap<String, Unit>,
    pub(crate) kubeconfig: String,
}

fn text(root: &Path, path: &str) -> Option<String> {
    fs::read_to_string(place(root, path)).ok()
}

fn load(root: &Path, name: &str) -> Option<String> {
    let path = format!("/etc/systemd/system/{name}");
    let entries = fs::read_dir(place(root, &format!("{path}.d"))).into_iter().flatten();
    let mut drop_ins: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    drop_ins.retain(|path| path.extension().is_some_and(|extension| extension == "conf"));
    drop_ins.sort();
    Some(drop_ins.iter().fold(text(root, &path)?, |all, path| all + &fs::read_to_string(path).unwrap()))
}

/// A definition, with each file that it names.
fn inputs(root: &Path, name: &str, definition: &str) -> Vec<String> {
    let named = definition.split([' ', '\n', '=', '"']).filter(|word| word.starts_with('/'));
    let paths = named.chain((name == "containerd.service").then_some("/etc/containerd/config.toml"));
    let contents = paths.filter(|path| *path != KUBECONFIG).filter_map(|path| text(root, path));
    contents.chain([definition.to_owned()]).collect()
}

impl Manager {
    /// Returns what `systemctl` would print, or its error message.
    pub(crate) fn call(&mut self, root: &Path, arguments: &str) -> Result<String, String> {
        let words: Vec<&str> = arguments.split(' ').filter(|word| !word.starts_with("--")).collect();
        let (verb, name) = (words[0], words[words.len() - 1]);
        if verb == "daemon-reload" {
            self.units.iter_mut().for_each(|(name, unit)| unit.loaded = load(root, name));
            return Ok(String::new());
        }
        let unit = self.units.entry(name.to_owned()).or_default();
        unit.loaded = unit.loaded.take().or_else(|| load(root, name));
        let link = place(root, &format!("/run/systemd/units/invocation:{name}"));
        match verb {
            "show" => return Ok(unit.show()),
            "reset-failed" => unit.active = unit.active.filter(|active| *active != "failed"),
            "start" if unit.active == Some("active") => {}
            "start" | "restart" => {
                unit.read = inputs(root, name, unit.loaded.as_ref().ok_or(format!("Unit {name} not found."))?);
                unit.starts += 1;
                unit.active = Some(if unit.read.concat().contains(BREAKING_SETTING) { "failed" } else { "active" });
                _ = symlink("id", link);
                let can_join = text(root, BOOTSTRAP_KUBECONFIG).is_some() && text(root, KUBECONFIG).is_none();
                if name == "kubelet.service" && can_join {
                    fs::write(place(root, KUBECONFIG), &self.kubeconfig).unwrap();
                }
            }
            "stop" => {
                unit.active = None;
                _ = fs::remove_file(link);
            }
            _ => return Err(format!("the fake does not know `{arguments}`")),
        }
        Ok(String::new())
    }

    pub(crate) fn running(&self) -> Vec<&str> {
        self.units.iter().filter(|(_, unit)| unit.active == Some("active")).map(|(name, _)| name.as_str()).collect()
    }

    /// The units that run on something other than what is on the disk now.
    pub(crate) fn stale(&self, root: &Path) -> Vec<&str> {
        let is_current =
            |name: &str| load(root, name).is_some_and(|now| inputs(root, name, &now) == self.units[name].read);
        self.running().into_iter().filter(|name| !is_current(name)).collect()
    }

    /// How often each unit has started since then, if it has.
    pub(crate) fn starts_since(&self, then: &Self) -> BTreeMap<String, u32> {
        let earlier = |name| then.units.get(name).map_or(0, |unit: &Unit| unit.starts);
        let starts = self.units.iter().map(|(name, unit)| (name.clone(), unit.starts - earlier(name)));
        starts.filter(|(_, count)| *count > 0).collect()
    }
}

impl Unit {
    /// Every unit claims to have started at boot, so nodeup does not wait to see whether it stays up.
    fn show(&self) -> String {
        let load = if self.loaded.is_some() { "loaded" } else { "not-found" };
        let invocation = if self.starts > 0 { format!("{:032x}", self.starts) } else { String::new() };
        format!(
            "Job=\nLoadState={load}\nActiveState={}\nInvocationID={invocation}\nExecMainStartTimestampMonotonic={}",
            self.active.unwrap_or("inactive"),
            self.starts.min(1),
        )
    }
}
