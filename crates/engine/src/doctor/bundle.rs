//! What goes into a support archive. It is a list of what may go in, and no file that holds a secret is on it.

use std::collections::BTreeSet;
use std::fmt::Write;

use futures_util::future::join_all;
use nodeup_host::program::Program;
use nodeup_plan::{Body, Entry, HOSTS_DIRECTORY, View};
use nodeup_types::{NodePath, redact_url};

use super::PATIENCE;
use crate::planned::Files;

const AGENTS: [&str; 3] = ["nodeup.service", "nodeup-bootstrap.service", "kops-configuration.service"];
const OF_MACHINE: [&str; 10] = [
    "/etc/hosts",
    "/etc/os-release",
    "/etc/resolv.conf",
    "/proc/cgroups",
    "/proc/meminfo",
    "/proc/self/mounts",
    "/proc/swaps",
    "/proc/uptime",
    "/proc/version",
    "/run/nodeup/status.json",
];
/// None shows a command line or an environment.
const COMMANDS: [(&str, &str); 8] = [
    ("addresses", "ip address"),
    ("disks", "df -hl"),
    ("inodes", "df -il"),
    ("jobs", "systemctl --no-pager list-jobs"),
    ("listeners", "ss -ltnp"),
    ("routes", "ip route show table all"),
    ("time", "date -u"),
    ("units", "systemctl --no-pager --all --type=service,mount,target list-units"),
];
/// The files of a hook or of the config's `files` may hold anything, so they are only listed.
const OF_PLAN: [&str; 5] = [
    "/etc/containerd/config.toml",
    "/etc/sysconfig/kubelet",
    "/etc/kubernetes/kubelet-registration.env",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/kubelet.conf",
];
const JOURNAL_LINES: &str = "2000";

pub(super) async fn gather(files: Files<'_>) -> Vec<(String, String)> {
    let (root, plan) = (files.context.root, files.context.plan);
    let mut bundle = Vec::new();
    for path in OF_MACHINE {
        bundle.extend(root.text(&NodePath::fixed(path)).map(|text| (format!("machine{path}"), text)));
    }
    let mut listing = String::new();
    plan.origin.iter().for_each(|origin| _ = writeln!(listing, "config {}", redact_url(origin)));
    plan.versions().iter().for_each(|(name, version)| _ = writeln!(listing, "version {name} {version}"));
    for (path, entry) in plan.layout() {
        _ = writeln!(listing, "{} {path}", if root.exists(&path) { "present" } else { "missing" });
        let is_shown = OF_PLAN.contains(&path.as_str())
            || path.beneath(HOSTS_DIRECTORY).is_some() && path.name() == "hosts.toml"
            || matches!(entry, Entry::File(_)) && ["containerd.service", "kubelet.service"].contains(&path.name());
        if let View::File { body: Body::Text(text), .. } = plan.view(&path, &entry)
            && is_shown
        {
            bundle.push((format!("plan{path}"), text));
        }
    }
    bundle.push(("plan.txt".into(), listing));

    let ours = plan.units.keys().map(|name| name.as_str());
    let units: BTreeSet<&str> = ours.chain(AGENTS).chain(["containerd.service", "kubelet.service"]).collect();
    let journals = units.into_iter().map(|unit| {
        let words =
            ["journalctl", "--no-pager", "--quiet", "--output=short-iso", "--lines", JOURNAL_LINES, "--unit", unit];
        (format!("journal/{unit}.log"), Vec::from(words))
    });
    let commands = COMMANDS.map(|(name, line)| (format!("machine/{name}.txt"), line.split(' ').collect::<Vec<_>>()));
    let outputs =
        join_all(commands.into_iter().chain(journals).map(async |(name, words)| (name, output(&words).await)));
    bundle.extend(outputs.await.into_iter().filter(|(_, text)| !text.is_empty()));
    bundle
}

async fn output(words: &[&str]) -> String {
    let Some((program, arguments)) = words.split_first() else { return String::new() };
    match Program::new(program, arguments).run(PATIENCE).await {
        Ok(ran) => ran.success().map_or_else(|failure| failure, str::to_owned),
        Err(error) => error.to_string(),
    }
}
