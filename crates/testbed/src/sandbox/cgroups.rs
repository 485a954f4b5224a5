//! Where a node's cgroups go. A node gets a new cgroup in every hierarchy and sees nothing above it.
//!
//! With v1 hierarchies that is below the caller's, whose limits then still hold. On cgroup v2 a cgroup that has
//! processes cannot pass controllers down, so the parent is a scope that the host's systemd delegates or, without
//! systemd, the nearest ancestor that passes them down already. No existing cgroup is changed.

use std::fs;
use std::io::PipeReader;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::wait::wait_for;

const ROOT: &str = "/sys/fs/cgroup";
const MEMORY_LIMIT: &str = "4G";

/// What the kubelet needs on cgroup v2.
const CONTROLLERS: [&str; 5] = ["cpu", "cpuset", "io", "memory", "pids"];

/// The name of the one hierarchy of a cgroup v2 host, which is mounted on [`ROOT`] itself.
const UNIFIED: &str = ".";

#[derive(Debug, PartialEq)]
struct Hierarchy {
    /// Its mount point, relative to [`ROOT`].
    name: String,
    /// The directory of the cgroup in question.
    dir: PathBuf,
}

pub(crate) struct Cgroups {
    prefix: String,
    parents: Vec<Hierarchy>,
}

impl Cgroups {
    /// Also returns the process that holds a delegated scope open, if there is one. It ends when `owner_pipe` does.
    pub(super) fn claim(cluster: &str, owner_pipe: &PipeReader) -> Result<(Self, Option<Child>)> {
        let prefix = format!("nodeup-testbed-{cluster}");
        let mut parents = cgroups_of("self")?;
        let mut holder = None;
        if let [Hierarchy { name, dir }] = parents.as_mut_slice()
            && name == UNIFIED
        {
            if Path::new("/run/systemd/system").exists() {
                let (scope, child) = delegated_scope(&prefix, owner_pipe)?;
                *dir = scope;
                holder = Some(child);
            } else {
                *dir = delegating_ancestor(Path::new(ROOT), dir)?;
            }
        }
        Ok((Self { prefix, parents }, holder))
    }

    /// Makes a node's cgroups. They are listed in `record` first, a `NAME DIR` per line, so that none can leak.
    pub(crate) fn create(&self, node: &str, record: &Path) -> Result<()> {
        let dir_in = |parent: &Hierarchy| parent.dir.join(format!("{}-{node}", self.prefix));
        let lines = self.parents.iter().map(|parent| format!("{} {}\n", parent.name, dir_in(parent).display()));
        fs::write(record, lines.collect::<String>())?;
        for parent in &self.parents {
            let dir = dir_in(parent);
            fs::create_dir(&dir).with_context(|| format!("cannot create the cgroup {}", dir.display()))?;
            if parent.name.split(',').any(|controller| controller == "cpuset") {
                // A new v1 cpuset is empty, and takes no process until it is filled.
                for file in ["cpuset.cpus", "cpuset.mems"] {
                    set(&dir, file, &fs::read_to_string(parent.dir.join(file))?)?;
                }
            }
            for (file, value) in
                [("memory.limit_in_bytes", MEMORY_LIMIT), ("memory.max", MEMORY_LIMIT), ("devices.deny", "b *:* rw")]
            {
                if dir.join(file).exists() {
                    set(&dir, file, value)?;
                }
            }
        }
        Ok(())
    }
}

fn delegated_scope(unit: &str, owner_pipe: &PipeReader) -> Result<(PathBuf, Child)> {
    let holder = super::clean("systemd-run")
        .args(["--scope", "--quiet", "--collect", "--property=Delegate=yes", &format!("--unit={unit}"), "cat"])
        .stdin(owner_pipe.try_clone()?)
        .stdout(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot start systemd-run")?;
    let pid = holder.id().to_string();
    let scope = wait_for("systemd to delegate a cgroup", Duration::from_secs(30), || {
        // systemd-run becomes `cat` only when the scope is completely set up.
        ensure!(fs::read_to_string(format!("/proc/{pid}/comm"))? == "cat\n", "systemd-run has not made the scope");
        let scope = cgroups_of(&pid)?.into_iter().find(|cgroup| cgroup.dir.ends_with(format!("{unit}.scope")));
        scope.map(|cgroup| cgroup.dir).context("systemd-run did not enter the scope")
    })?;
    fs::create_dir(scope.join("holder"))?;
    set(&scope.join("holder"), "cgroup.procs", &pid)?;
    let offered = fs::read_to_string(scope.join("cgroup.controllers"))?;
    let lacking = lacking(&offered).join(" ");
    ensure!(
        lacking.is_empty(),
        "systemd does not delegate the cgroup controllers {lacking}; enable them in the kernel"
    );
    set(&scope, "cgroup.subtree_control", &enable(offered.split_whitespace()))?;
    Ok((scope, holder))
}

fn delegating_ancestor(root: &Path, own: &Path) -> Result<PathBuf> {
    let delegates = |dir: &&Path| {
        fs::read_to_string(dir.join("cgroup.subtree_control")).is_ok_and(|enabled| lacking(&enabled).is_empty())
    };
    own.ancestors().take_while(|dir| dir.starts_with(root)).find(delegates).map(Path::to_owned).with_context(|| {
        format!(
            "no cgroup above {} passes down a node's controllers; write \"{}\" to {}/cgroup.subtree_control",
            own.display(),
            enable(CONTROLLERS),
            root.display()
        )
    })
}

fn lacking(offered: &str) -> Vec<&'static str> {
    CONTROLLERS.into_iter().filter(|needed| !offered.split_whitespace().any(|name| name == *needed)).collect()
}

fn enable<'a>(controllers: impl IntoIterator<Item = &'a str>) -> String {
    controllers.into_iter().map(|name| format!("+{name}")).collect::<Vec<_>>().join(" ")
}

fn set(cgroup: &Path, file: &str, value: &str) -> Result<()> {
    fs::write(cgroup.join(file), value).with_context(|| format!("cannot set {file} of {} to {value}", cgroup.display()))
}

fn cgroups_of(process: &str) -> Result<Vec<Hierarchy>> {
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup"))?;
    let found = locate(&fs::read_to_string("/proc/self/mountinfo")?, &memberships);
    ensure!(!found.is_empty(), "no cgroup hierarchy is mounted under {ROOT}; mount cgroup2 there");
    Ok(found)
}

/// Finds a process's cgroup in each mounted hierarchy, from the texts of `mountinfo` and `/proc/PID/cgroup`.
fn locate(mountinfo: &str, memberships: &str) -> Vec<Hierarchy> {
    let hierarchy = |line: &str| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let (mount, filesystem): (Vec<_>, Vec<_>) = (mount.split(' ').collect(), filesystem.split(' ').collect());
        let (&[_, _, _, subtree, mount_point, ..], &[kind, _, options]) = (&mount[..], &filesystem[..]) else {
            return None;
        };
        let name = Path::new(mount_point).strip_prefix(ROOT).ok()?.to_str()?;
        let path = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let mounted = |controller| options.split(',').any(|option| option == controller);
            match kind {
                "cgroup" => controllers.split(',').all(mounted).then_some(path),
                "cgroup2" => controllers.is_empty().then_some(path),
                _ => None,
            }
        })?;
        Some(Hierarchy {
            name: if name.is_empty() { UNIFIED } else { name }.into(),
            dir: Path::new(mount_point).join(Path::new(path).strip_prefix(subtree).ok()?),
        })
    };
    mountinfo.lines().filter_map(hierarchy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hierarchy(name: &str, dir: &str) -> Hierarchy {
        Hierarchy { name: name.into(), dir: dir.into() }
    }

    #[test]
    fn a_hybrid_host_has_a_cgroup_in_each_mounted_hierarchy() {
        let mountinfo = "\
25 1 0:22 / /sys/fs/cgroup ro shared:9 - tmpfs tmpfs ro,mode=755
26 25 0:23 / /sys/fs/cgroup/unified rw shared:10 - cgroup2 cgroup2 rw,nsdelegate
27 25 0:24 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
28 25 0:25 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
29 25 0:26 /docker/a /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
30 1 0:25 / /mnt/cpu rw - cgroup cgroup rw,cpu,cpuacct";
        let memberships = "4:rdma:/\n3:cpuset:/docker/a/b\n2:cpu,cpuacct:/\n1:name=systemd:/user.slice\n0::/ci";
        assert_eq!(
            locate(mountinfo, memberships),
            [
                hierarchy("unified", "/sys/fs/cgroup/unified/ci"),
                hierarchy("systemd", "/sys/fs/cgroup/systemd/user.slice"),
                hierarchy("cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct"),
                hierarchy("cpuset", "/sys/fs/cgroup/cpuset/b"),
            ]
        );
    }

    #[test]
    fn a_v2_host_has_one_hierarchy() {
        let mountinfo = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";
        assert_eq!(
            locate(mountinfo, "1:net_cls:/\n0::/user.slice/session-2.scope\n"),
            [hierarchy(UNIFIED, "/sys/fs/cgroup/user.slice/session-2.scope")]
        );
    }

    #[test]
    fn without_systemd_the_parent_is_the_nearest_that_delegates_everything() {
        let root = tempfile::tempdir().unwrap();
        let (root, own) = (root.path(), root.path().join("ci/job/step"));
        fs::create_dir_all(&own).unwrap();
        set(&root.join("ci/job"), "cgroup.subtree_control", "cpuset io memory pids\n").unwrap();
        let error = delegating_ancestor(root, &own).unwrap_err().to_string();
        assert!(error.contains("write \"+cpu +cpuset +io +memory +pids\""), "{error}");

        for dir in [root, &root.join("ci")] {
            set(dir, "cgroup.subtree_control", "cpuset cpu io memory hugetlb pids\n").unwrap();
        }
        assert_eq!(delegating_ancestor(root, &own).unwrap(), root.join("ci"));
    }
}
