//! What goes into a support archive. It is a list of what may go in, and no file that holds a secret is on it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use futures_util::future::join_all;
use nodeup_agent::Failure;
use nodeup_agent::units::AGENT_UNITS;
use nodeup_engine::Context;
use nodeup_host::program::Program;
use nodeup_plan::{Body, CONTAINERD_UNIT, Entry, HOSTS_DIRECTORY, KUBELET_DROP_IN, KUBELET_UNIT, View};
use nodeup_types::{NodePath, redact_url};

use crate::check::TIME_LIMIT;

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
const OF_PLAN: [&str; 8] = [
    "/etc/containerd/config.toml",
    "/etc/sysconfig/kubelet",
    "/etc/eks/kubelet/environment",
    "/etc/kubernetes/kubelet/config.json",
    "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf",
    "/etc/kubernetes/kubelet-registration.env",
    "/var/lib/kubelet/config.yaml",
    "/var/lib/kubelet/kubelet.conf",
];
const JOURNAL_LINES: &str = "2000";

pub(super) async fn gather(context: &Context<'_>) -> Vec<(String, String)> {
    let (root, plan) = (context.root, context.plan);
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
            || path.name() == KUBELET_DROP_IN
            || path.beneath(HOSTS_DIRECTORY).is_some() && path.name() == "hosts.toml"
            || matches!(entry, Entry::File(_)) && [CONTAINERD_UNIT, KUBELET_UNIT].contains(&path.name());
        if let View::File { body: Body::Text(text), .. } = plan.view(&path, &entry)
            && is_shown
        {
            bundle.push((format!("plan{path}"), text));
        }
    }
    bundle.push(("plan.txt".into(), listing));

    let ours = plan.units.keys().map(|name| name.as_str());
    let units: BTreeSet<&str> = ours.chain(AGENT_UNITS).chain([CONTAINERD_UNIT, KUBELET_UNIT]).collect();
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
    match Program::new(program, arguments).run(TIME_LIMIT).await {
        Ok(ran) => ran.success().map_or_else(|failure| failure, str::to_owned),
        Err(error) => error.to_string(),
    }
}

/// Only its owner can read it, and it appears whole or not at all.
pub fn write_archive(path: &Path, files: &[(String, String)]) -> Result<(), Failure> {
    let write = || -> std::io::Result<()> {
        // A rename would replace a device, such as /dev/stdout.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(std::io::Error::other("it is not a regular file"));
        }
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let file = tempfile::NamedTempFile::new_in(directory)?;
        let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
        for (name, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
            archive.append_data(&mut header, format!("nodeup-support/{name}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()?.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| Failure::Failed(format!("cannot write {}: {error}; name another file", path.display())))
}
