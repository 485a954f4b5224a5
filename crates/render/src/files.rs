//! The config's own files, and the programs that read them. No file may clash with another, or with what nodeup writes.

use std::collections::BTreeMap;

use nodeup_plan::{Checksum, Content, Entry, File, Packing, Source};
use nodeup_types::{NodePath, UnitName};

use crate::containerd::Runtime;
use crate::downloads::{self, expand_url};
use crate::kubelet;
use crate::renderer::{AGENT_UNIT, CONTAINERD_UNIT, KUBELET_UNIT, Renderer};
use crate::settings::UserFile;

const OWN_DIRECTORIES: [&str; 3] = ["/var/lib/nodeup", "/var/cache/nodeup", nodeup_plan::Script::LASTING_MARKERS];
const KERNEL_DIRECTORIES: [&str; 3] = ["/proc", "/sys", "/dev"];
/// Links that every supported distribution has, so that two spellings name one file.
const LINKS: [(&str, &str); 5] = [
    ("/bin", "/usr/bin"),
    ("/lib", "/usr/lib"),
    ("/lib64", "/usr/lib64"),
    ("/sbin", "/usr/sbin"),
    ("/var/run", "/run"),
];
/// Where some distributions mount a writable disk beneath a read-only `/usr`.
const WRITABLE_IN_USR: [&str; 2] = ["/usr/local", "/usr/share/oem"];
/// Each directory, and the suffix that a file in it must have.
const DROP_IN_DIRECTORIES: [(&str, &str); 13] = [
    ("/etc/modprobe.d", ".conf"),
    ("/etc/modules-load.d", ".conf"),
    ("/etc/security/limits.d", ".conf"),
    ("/etc/sysctl.d", ".conf"),
    ("/etc/systemd/journald.conf.d", ".conf"),
    ("/etc/systemd/logind.conf.d", ".conf"),
    ("/etc/systemd/networkd.conf.d", ".conf"),
    ("/etc/systemd/resolved.conf.d", ".conf"),
    ("/etc/systemd/system.conf.d", ".conf"),
    ("/etc/systemd/timesyncd.conf.d", ".conf"),
    ("/etc/sysusers.d", ".conf"),
    ("/etc/tmpfiles.d", ".conf"),
    ("/etc/udev/rules.d", ".rules"),
];

#[derive(Clone, Copy)]
enum Claim<'a> {
    /// Holds the config key, if the file is an entry of `files`.
    File(Option<&'a str>),
    Directory,
}

/// The paths in use. A key is the path with NUL in place of each `/` and at its end, so that whatever is beneath a path
/// sorts directly after it. A clash is then always between neighbours, however deep the path is.
#[derive(Default)]
struct Claims<'a>(BTreeMap<String, (NodePath, Claim<'a>)>);

/// Must run after everything else that adds a path to the plan.
pub(crate) fn render(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    let mut claims = Claims::default();
    let plan = &renderer.plan;
    let kubeconfig = plan.join.as_ref().map(|join| join.kubeconfig.clone());
    for path in [UnitName::fixed(AGENT_UNIT).path()].into_iter().chain(kubeconfig).chain(plan.cri_socket.clone()) {
        claims.add(path, Claim::File(None));
    }
    for (path, entry) in plan.layout() {
        claims.add(path, if entry == Entry::Directory { Claim::Directory } else { Claim::File(None) });
    }
    for path in OWN_DIRECTORIES.into_iter().chain(KERNEL_DIRECTORIES).chain(LINKS.map(|(link, _)| link)) {
        claims.add(NodePath::fixed(path), Claim::Directory);
    }

    for entry in &renderer.settings.files {
        if !renderer.has_role(&entry.roles) {
            check_for_any_node(renderer, entry);
            continue;
        }
        if let Some((cause, remedy)) = claims.clash(&entry.path) {
            renderer.problems.error(&entry.origin, cause, remedy);
            continue;
        }
        let real = resolved(&entry.path);
        if renderer.os.read_only_usr && real.beneath("/usr").is_some() && within(&real, &WRITABLE_IN_USR).is_none() {
            renderer.problems.warn(&entry.origin, "/usr is read-only on this OS", "put the file in /etc or /opt");
        }
        claims.add(entry.path.clone(), Claim::File(Some(&entry.origin.key)));
        add(renderer, entry);
        renderer.plan.read_at_boot.extend(entry.is_read_at_boot.then(|| entry.path.clone()));
    }
    refuse_public_copies_of_secrets(renderer);
    check_drop_in_names(renderer);
    add_restarts(renderer, runtime);
}

fn refuse_public_copies_of_secrets(renderer: &mut Renderer<'_>) {
    for entry in renderer.own_files() {
        if let Content::Sourced { source: Source::File(original), is_secret: false } = &entry.file.content
            && renderer.plan.files.get(original).is_some_and(|original| original.content.is_secret())
        {
            renderer.problems.error(&entry.origin, format!("this copies the secret {original}"), "add `secret: true`");
        }
    }
}

/// Checks an entry of another role, as far as that is possible without knowing that node's architecture and files.
fn check_for_any_node(renderer: &mut Renderer<'_>, entry: &UserFile) {
    if let Some((cause, remedy)) = Claims::default().clash(&entry.path) {
        renderer.problems.error(&entry.origin, cause, remedy);
    }
    for url in entry.download.iter().flat_map(|pinned| &pinned.urls) {
        renderer.problems.check(&url.origin, expand_url(url, None, renderer.facts.architecture));
    }
}

fn add(renderer: &mut Renderer<'_>, entry: &UserFile) {
    let mut file = entry.file.clone();
    if let Some(pinned) = &entry.download {
        let packing = if matches!(file.content, Content::Tree { .. }) { Packing::Tar } else { Packing::Plain };
        let download = downloads::from_urls(renderer, pinned, &pinned.origin, packing);
        if let Some(name) = file.content.download() {
            renderer.plan.downloads.insert(name.into(), download);
        } else if let Checksum::Pinned(sha256) = download.checksum {
            // A secret stays out of the cache, and its hash out of every report.
            file.content = Content::Sourced { source: Source::Urls { urls: download.urls, sha256 }, is_secret: true };
        }
    }
    renderer.plan.files.insert(entry.path.clone(), file);
}

impl<'a> Claims<'a> {
    fn add(&mut self, path: NodePath, claim: Claim<'a>) {
        self.0.insert(key(&path), (path, claim));
    }

    fn clash(&self, path: &NodePath) -> Option<(String, &'static str)> {
        if let Some(directory) = within(path, &OWN_DIRECTORIES) {
            return Some((format!("{directory} is nodeup's own"), "choose another path"));
        }
        if let Some(directory) = within(path, &KERNEL_DIRECTORIES) {
            return Some((format!("files cannot be installed in {directory}"), "use `sysctls`, or a hook"));
        }
        let key = key(path);
        if let Some((before, (file, Claim::File(_)))) = self.0.range::<String, _>(..&key).next_back()
            && key.starts_with(before)
        {
            return Some((format!("{path} would be inside {file}, which is a file"), "choose another path"));
        }
        let (next, (_, claim)) = self.0.range::<String, _>(&key..).next().filter(|(next, _)| next.starts_with(&key))?;
        Some(match claim {
            Claim::File(Some(other)) if *next == key => {
                (format!("{path} is also written by {other}"), "keep one, or give them different `roles`")
            }
            Claim::File(None) if *next == key => {
                (format!("nodeup writes {path} itself"), "use the config key for it, or a drop-in beside it")
            }
            _ => (format!("{path} is a directory"), "name a file in it"),
        })
    }
}

fn key(path: &NodePath) -> String {
    resolved(path).as_str().trim_end_matches('/').replace('/', "\0") + "\0"
}

fn resolved(path: &NodePath) -> NodePath {
    let through = |(link, target): &(&str, &'static str)| {
        let rest = if path.as_str() == *link { "" } else { path.beneath(link)? };
        Some(NodePath::fixed(target).join(rest))
    };
    LINKS.iter().find_map(through).unwrap_or_else(|| path.clone())
}

fn within(path: &NodePath, directories: &[&'static str]) -> Option<&'static str> {
    directories.iter().copied().find(|top| path.beneath(top).is_some())
}

/// Warns of the entries in a directory whose reader skips them because of their names.
/// The drop-ins of containerd, of the kubelet and of units are checked where they are read.
fn check_drop_in_names(renderer: &mut Renderer<'_>) {
    for entry in &renderer.settings.files {
        for (directory, suffix) in DROP_IN_DIRECTORIES {
            let Some(name) = entry.path.beneath(directory) else { continue };
            // A final `*` stands for the members of an archive.
            if name.contains('/') || !(name.ends_with(suffix) || name.ends_with('*') || name.starts_with("README")) {
                let cause = format!("only {directory}/*{suffix} is read, so this file has no effect");
                renderer.problems.warn(&entry.origin, cause, format!("name it {directory}/NAME{suffix}"));
            }
        }
    }
}

/// An entry that containerd or the kubelet reads once, at its start, restarts that program.
fn add_restarts(renderer: &mut Renderer<'_>, runtime: &Runtime) {
    let files = &mut renderer.plan.files;
    for (path, content) in &runtime.rewritten_imports {
        files.entry(path.clone()).and_modify(|file| file.content = content.clone());
    }
    for path in &runtime.read_at_start {
        files.entry(path.clone()).and_modify(|file| add_restart(file, CONTAINERD_UNIT));
    }
    if let Some(directory) = kubelet::drop_in_directory(renderer.settings) {
        for (_, file) in files.iter_mut().filter(|(path, _)| kubelet::is_drop_in(path, &directory)) {
            add_restart(file, KUBELET_UNIT);
        }
    }
}

fn add_restart(file: &mut File, unit: &'static str) {
    let unit = UnitName::fixed(unit);
    if !file.restarts.contains(&unit) {
        file.restarts.push(unit);
    }
}
