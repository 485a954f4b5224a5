//! containerd's defaults on EKS, and the runtime spec that every container starts from.

use nodeup_plan::CONTAINERD_UNIT;
use nodeup_render::parts::fields_from_json;
use nodeup_render::settings::{Data, Settings};
use nodeup_types::{Invalid, NodePath, Problems, UnitName};
use serde_json::{Value, json};

use crate::files::{Files, json_file};
use crate::machine::{installs, is_eks_image, sandbox_image};
use crate::node::Node;
use crate::soci;
use crate::spec::merge;

const RUNTIME_SPEC: &str = "/etc/containerd/base-runtime-spec.json";
const NVIDIA_RUNTIME: &str = "/usr/bin/nvidia-container-runtime";
/// TOML that names one of these is of config version 3, whatever it says.
const NEW_PLUGINS: [&str; 2] = ["io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"];
const CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID \
     SYS_CHROOT";

pub(crate) fn lower(node: Node<'_>, settings: &mut Settings, problems: &mut Problems) {
    let program = &settings.containerd.program;
    let version = match installs(program, false) {
        true => program.version.as_deref(),
        false => node.facts.containerd_version.as_ref().or(program.version.as_deref()),
    };
    for toml in &node.spec.containerd_config {
        let is_new = |line: &str| !line.trim_start().starts_with('#') && NEW_PLUGINS.iter().any(|it| line.contains(it));
        if let Some((line, version)) = toml.lines().position(is_new).zip(version.filter(|it| it.line().0 < 2)) {
            let cause = format!("this is config version 3, which containerd {version} does not read");
            let remedy = "write it beneath `io.containerd.grpc.v1.cri`, or use an image with containerd 2";
            problems.check::<()>(&toml.origin.line(line), Err(Invalid::new(cause, remedy)));
        }
    }
    settings.containerd.defaults = Some(defaults(node, settings));
    settings.containerd.config.splice(..0, node.spec.containerd_config.clone());
}

/// In the keys of config version 2, which the shared renderer translates.
fn defaults(node: Node<'_>, settings: &Settings) -> String {
    let facts = node.facts;
    let (name, binary) = match facts.eks.nvidia_runtime {
        true => ("nvidia", Some(NVIDIA_RUNTIME.to_owned())),
        false if installs(&settings.runc, false) => ("runc", Some(node.os().sbin.join("runc").to_string())),
        false => ("runc", is_eks_image(facts).then(|| "/usr/sbin/runc".to_owned())),
    };
    format!(
        include_str!("containerd.toml.in"),
        sandbox_image = sandbox_image(facts),
        enable_cdi = node.release >= (1, 32),
        name = name,
        RUNTIME_SPEC = RUNTIME_SPEC,
        binary = binary.map(|path| format!("BinaryName = \"{path}\"")).unwrap_or_default(),
        soci = if soci::is_used(node) { soci::containerd_keys() } else { String::new() },
    )
}

pub(crate) fn write(node: Node<'_>, files: &mut Files<'_>) {
    let mut spec = runtime_spec().as_object().map(|spec| fields_from_json(spec, "")).unwrap_or_default();
    merge(&mut spec, &node.spec.base_runtime_spec);
    let file = json_file(Data::Map(spec).to_json()).restarts(UnitName::fixed(CONTAINERD_UNIT));
    files.add_editable(NodePath::fixed(RUNTIME_SPEC), file);
}

/// containerd's own default, with a lower limit on open files.
fn runtime_spec() -> Value {
    let words = |text: &str| Value::from_iter(text.split_whitespace());
    let capabilities = Value::from_iter(CAPABILITIES.split_whitespace().map(|name| format!("CAP_{name}")));
    let mount = |destination: &str, kind: &str, options: &str| json!({"destination": destination, "type": kind, "source": kind, "options": words(options)});
    let masked = "/proc/acpi /proc/asound /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug /proc/scsi \
                  /proc/timer_list /proc/timer_stats /sys/firmware";
    let namespaces = ["ipc", "mount", "network", "pid", "uts"].map(|kind| json!({"type": kind}));
    json!({
        "ociVersion": "1.1.0",
        "root": {"path": "rootfs"},
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "noNewPrivileges": true,
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65_536, "hard": 1_048_576}],
        },
        "mounts": [
            mount("/dev", "tmpfs", "nosuid strictatime mode=755 size=65536k"),
            mount("/dev/mqueue", "mqueue", "nosuid noexec nodev"),
            mount("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
            mount("/proc", "proc", "nosuid noexec nodev"),
            mount("/sys", "sysfs", "nosuid noexec nodev ro"),
        ],
        "linux": {
            "namespaces": namespaces,
            "resources": {"devices": [{"allow": false, "access": "rwm"}]},
            "maskedPaths": words(masked),
            "readonlyPaths": words("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"),
        },
    })
}
