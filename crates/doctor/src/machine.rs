//! What the kubelet demands of the machine: swap, cgroups, disk space, ports, and a runtime.

use nodeup_engine::limits::Limits;
use nodeup_engine::{CACHE_DIRECTORY, Context, PlannedDisk};
use nodeup_host::systemd::Systemd;
use nodeup_host::{Found, Root, cri};
use nodeup_plan::{CONTAINERD_UNIT, KUBELET_UNIT, KubeletConfig, Plan, PodSettings, Wanted};
use nodeup_types::NodePath;

use crate::Check;

const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];
/// The first kubelet that refuses cgroup v1 unless it is told otherwise.
const NEEDS_CGROUP_V2: (u64, u64) = (1, 35);
/// The downloads, and what is unpacked from them.
const ROOM_TO_INSTALL: u64 = 700 << 20;
const LISTENING: &str = "0A";

pub(super) async fn check(context: &Context<'_>) -> Vec<Check> {
    let (root, plan) = (context.root, context.plan);
    let planned = PlannedDisk::new(context);
    let kubelet = KubeletConfig::of_service(&planned, &plan.unit_directory).unwrap_or_default();
    let mut checks = vec![swap(root, plan, &kubelet), cgroups(root, plan, &kubelet)];
    checks.extend(disks(root, &kubelet, &plan.pod_settings_in(&planned), context.state.plan.is_some()));
    checks.extend(ports(root, &kubelet));
    if let Some(generation) = &context.state.plan {
        checks.extend(units(generation).await);
    }
    checks
}

fn text(root: &Root, path: &'static str) -> Option<String> {
    root.text(&NodePath::fixed(path))
}

fn swap(root: &Root, plan: &Plan, kubelet: &KubeletConfig) -> Check {
    let table = text(root, "/proc/swaps").unwrap_or_default();
    let devices: Vec<&str> = table.lines().skip(1).filter_map(|line| line.split_whitespace().next()).collect();
    let message = format!("swap is on, in {}", devices.join(" and "));
    if devices.is_empty() {
        Check::ok("swap", "it is off")
    } else if kubelet.setting("fail-swap-on", "failSwapOn").is_some_and(|fails| fails == "false") {
        Check::ok("swap", message + ", and the kubelet allows that")
    } else if plan.disables_swap {
        Check::warning("swap", message, "run nodeup, which turns it off")
    } else {
        let remedy =
            "run `swapoff -a` and take it out of /etc/fstab, or set `node.swap`; with kOps, `failSwapOn: false`";
        Check::failed("swap", message + ", so the kubelet exits", remedy)
    }
}

fn cgroups(root: &Root, plan: &Plan, kubelet: &KubeletConfig) -> Check {
    let unified = text(root, "/sys/fs/cgroup/cgroup.controllers");
    let has = |name: &str| match &unified {
        Some(names) => names.split_whitespace().any(|known| known == name),
        None => root.exists(&NodePath::fixed("/sys/fs/cgroup").join(name)),
    };
    let missing: Vec<&str> = CONTROLLERS.into_iter().filter(|name| !has(name)).collect();
    let is_new = plan.join.as_ref().is_some_and(|join| join.kubelet_version.line() >= NEEDS_CGROUP_V2);
    let refuses_v1 = kubelet.setting("fail-cgroupv1", "failCgroupV1").map_or(is_new, |fails| fails == "true");
    let use_v2 = "boot with systemd.unified_cgroup_hierarchy=1";
    if !missing.is_empty() {
        let remedy = "turn them on in the kernel's command line, as with cgroup_enable=memory";
        Check::failed("cgroups", format!("the kubelet needs the controllers {}", missing.join(", ")), remedy)
    } else if unified.is_some() {
        Check::ok("cgroups", "v2, with every controller that the kubelet needs")
    } else if refuses_v1 {
        let remedy = format!("{use_v2}, or set the kubelet's `failCgroupV1: false`");
        Check::failed("cgroups", "this machine has cgroup v1, on which this kubelet exits", remedy)
    } else {
        Check::warning("cgroups", "this machine has cgroup v1, which kubelet 1.35 and later refuse", use_v2)
    }
}

fn disks(root: &Root, kubelet: &KubeletConfig, settings: &PodSettings, is_installed: bool) -> Vec<Check> {
    let [pods, images] = settings.data_directories();
    // The share of a disk below which pods are evicted. It is zero for a threshold in bytes, and for none.
    let thresholds = Limits::of(kubelet, 1).thresholds;
    let eviction = |signal| thresholds.get(signal).and_then(|threshold| threshold.percent()).unwrap_or_default();
    let inodes = eviction("nodefs.inodesFree");
    let mut places =
        vec![(pods, eviction("nodefs.available"), inodes, 0), (images, eviction("imagefs.available"), inodes, 0)];
    places.extend((!is_installed).then(|| (NodePath::fixed(CACHE_DIRECTORY), 0.0, 0.0, ROOM_TO_INSTALL)));
    let remedy = "free some, enlarge the disk, or mount a volume there";
    let check = |(path, least_share, least_inodes, least_bytes): (NodePath, f64, f64, u64)| {
        let Some(space) = root.space(&path) else { return Check::skipped("disk", format!("cannot measure {path}")) };
        let message = format!("{path} has {} MiB free, or {:.0}%", space.bytes >> 20, space.percent);
        if space.percent < least_share {
            Check::failed("disk", format!("{message}; below {least_share}% the kubelet evicts pods"), remedy)
        } else if space.bytes < least_bytes {
            Check::failed("disk", format!("{message}; installing takes about {} MiB", least_bytes >> 20), remedy)
        } else if space.percent_of_inodes < least_inodes {
            Check::failed("disk", format!("{path} has {:.0}% of its inodes left", space.percent_of_inodes), remedy)
        } else {
            Check::ok("disk", message)
        }
    };
    places.into_iter().map(check).collect()
}

fn ports(root: &Root, kubelet: &KubeletConfig) -> Vec<Check> {
    let ports =
        [("port", "port", 10250), ("healthz-port", "healthzPort", 10248), ("read-only-port", "readOnlyPort", 0)];
    let ports =
        ports.map(|(flag, field, port)| kubelet.setting(flag, field).and_then(|it| it.parse().ok()).unwrap_or(port));
    let check = |port: u16| match listener(root, port) {
        None => Check::ok("ports", format!("{port} is free")),
        Some(program) if program.starts_with("kubelet ") => Check::ok("ports", format!("{port} is the kubelet's")),
        Some(program) => {
            let remedy = "stop and disable it; it may be left from another Kubernetes on this machine";
            Check::failed("ports", format!("the kubelet needs port {port}, which {program} holds"), remedy)
        }
    };
    ports.into_iter().filter(|port| *port != 0).map(check).collect()
}

/// The name and ID of the process that listens on a TCP port. Binding it to find out could stop a kubelet.
fn listener(root: &Root, port: u16) -> Option<String> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|path| text(root, path).unwrap_or_default()).concat();
    let socket = tables.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING, _, _, _, _, _, inode, ..] if local.ends_with(&format!(":{port:04X}")) => {
            Some(format!("socket:[{inode}]"))
        }
        _ => None,
    })?;
    let is_it = |file: &NodePath| matches!(root.inspect(file), Ok(Some(Found::Link(target))) if target == socket);
    let mut processes = root.list(&NodePath::fixed("/proc")).into_iter().filter(|it| it.name().parse::<u32>().is_ok());
    let holder = processes.find(|process| root.list(&process.join("fd")).iter().any(is_it));
    let name =
        |process: NodePath| Some(format!("{} (process {})", root.text(&process.join("comm"))?.trim(), process.name()));
    Some(holder.and_then(name).unwrap_or("another program".into()))
}

/// Those that the node must have running, once nodeup has written them.
async fn units(generation: &Plan) -> Vec<Check> {
    let systemd = match Systemd::connect().await {
        Ok(systemd) => systemd,
        Err(error) => {
            return vec![Check::failed("units", error.to_string(), "run this as root, on a machine with systemd")];
        }
    };
    let mut checks = Vec::new();
    for (name, unit) in generation.units.iter().filter(|(_, unit)| unit.wanted == Wanted::Running) {
        let Ok(status) = systemd.status(name).await else { continue };
        let is_daemon =
            name.as_str() == CONTAINERD_UNIT || (name.as_str() == KUBELET_UNIT && !generation.awaits_kubeadm());
        if status.has_failed() || is_daemon && !status.is_active() {
            let report = if unit.required { Check::failed } else { Check::warning };
            let message = format!("{name} is {} ({})", status.active, status.sub);
            checks.push(report("units", message, format!("see `journalctl -u {name}`, and then run nodeup")));
        }
    }
    if let Some(socket) = &generation.cri_socket
        && checks.is_empty()
        && cri::probe(socket).await != cri::Readiness::Serving
    {
        let remedy = "look for `failed to load plugin` in `journalctl -u containerd`";
        checks.push(Check::failed("units", format!("containerd does not serve the kubelet on {socket}"), remedy));
    }
    if checks.is_empty() { vec![Check::ok("units", "none has failed")] } else { checks }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use nodeup_plan::File;
    use nodeup_types::{GoDuration, Mode, UnitName};

    use super::*;
    use crate::Verdict;

    fn verdicts(machine: &[(&'static str, &str)], kubelet: (&'static str, &str)) -> [Verdict; 2] {
        let directory = tempfile::tempdir().unwrap();
        let (root, mut plan) = (Root::beneath(directory.path()), Plan::new(GoDuration(Duration::ZERO)));
        for (path, text) in machine {
            root.write(&NodePath::fixed(path), text.as_bytes(), Mode::PUBLIC).unwrap();
        }
        plan.files.insert(NodePath::fixed(kubelet.0), File::text(kubelet.1));
        let unit = "[Service]\nEnvironmentFile=/etc/sysconfig/kubelet\n\
                    ExecStart=/kubelet --config=/var/lib/kubelet/config.yaml $DAEMON_ARGS";
        plan.files.insert(UnitName::fixed(KUBELET_UNIT).path(), File::text(unit));
        plan.files.entry(NodePath::fixed("/var/lib/kubelet/config.yaml")).or_insert(File::text("{}"));
        let kubelet = KubeletConfig::of_service(&plan.layout(), &plan.unit_directory).unwrap();
        [swap(&root, &plan, &kubelet).verdict, cgroups(&root, &plan, &kubelet).verdict]
    }

    #[test]
    fn swap_and_cgroups_are_judged_by_the_kubelets_settings() {
        let swaps = ("/proc/swaps", "Filename Type Size Used Priority\n/swapfile file 1024 0 -2\n");
        let v2 = |names| ("/sys/fs/cgroup/cgroup.controllers", names);
        let v1 = ["/sys/fs/cgroup/cpu", "/sys/fs/cgroup/cpuset", "/sys/fs/cgroup/memory", "/sys/fs/cgroup/pids"];
        let v1 = v1.map(|path| (path, ""));
        let config = |text| ("/var/lib/kubelet/config.yaml", text);
        let flags = ("/etc/sysconfig/kubelet", "DAEMON_ARGS=\"--v=2 --fail-swap-on=false\"\n");
        let (plain, strict) = ("kind: KubeletConfiguration\n", "kind: KubeletConfiguration\nfailCgroupV1: true\n");

        assert_eq!(verdicts(&[swaps, v2("cpu cpuset pids")], config(plain)), [Verdict::Failed; 2]);
        assert_eq!(verdicts(&[swaps, v2("cpu cpuset memory pids")], flags), [Verdict::Ok; 2]);
        assert_eq!(verdicts(&v1, config(plain)), [Verdict::Ok, Verdict::Warning]);
        assert_eq!(verdicts(&v1, config(strict)), [Verdict::Ok, Verdict::Failed]);
    }
}
