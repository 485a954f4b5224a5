//! containerd and runc: their binaries, the unit and the mirrors.

use nodeup_plan::{Architecture, CONTAINERD_CONFIG, Content, Download, File, PackageManager, Unit, UnitSource, Wanted};
use nodeup_render::parts::{CONTAINERD_UNIT, ConfigFormat, DEFAULT_SOCKET, mirror_files, program};
use nodeup_render::settings::{Mirror, RegistryMirrors};
use nodeup_types::{Invalid, Located, Mode, NodePath, Origin, Problems, Severity, UnitName, Version};

use super::builder::{Audience, Builder, running_unit};
use super::{containerd_config, logins, slices};
use crate::distribution::Project;

const ASSUMED_VERSION: Version = Version::new(2, 0, 0);

pub(super) fn build(builder: &mut Builder<'_>) {
    let settings = &builder.node.containerd;
    if settings.skips_install {
        return mirrors(builder, &ASSUMED_VERSION);
    }
    builder.plan.cri_socket = builder.path(builder.containerd_socket());
    let (version, newest_format) = if builder.os.package_manager().is_some() {
        let origin = Origin { key: "containerdConfig.version".into(), ..settings.version.origin.clone() };
        let version = builder.problems.check(&origin, parse_version(&settings.version)).unwrap_or(ASSUMED_VERSION);
        install(builder, &version);
        unit(builder);
        // Only kOps 1.36 and older write this key, and their `configAdditions` are for config version 3 at most.
        (version, if builder.node.uses_gossip.is_some() { 3 } else { i64::MAX })
    } else {
        use_os_containerd(builder);
        (builder.facts.containerd_version.clone().unwrap_or(ASSUMED_VERSION), 3)
    };
    containerd_config::build(builder, ConfigFormat(ConfigFormat::of(&version).0.min(newest_format)));
    mirrors(builder, &version);
}

fn parse_version(text: &str) -> Result<Version, Invalid> {
    text.trim().parse().or_else(|invalid| format!("{}.0", text.trim()).parse().map_err(|_| invalid))
}

fn install(builder: &mut Builder<'_>, version: &Version) {
    let (architecture, packages) = (builder.facts.architecture, &builder.node.containerd.packages);
    let hash = if architecture == Architecture::Amd64 { &packages.amd64_hash } else { &packages.arm64_hash };
    let named = |name| builder.assets.iter().find(|asset| asset.is_archive_of(name));
    let archive = builder.assets.iter().find(|asset| asset.has_hash(hash)).or(named("containerd")).or(named("docker"));
    let Some(archive) = archive.cloned() else { return builder.report_missing_asset("containerd") };
    // kOps 1.36 also takes the older bundles, which bring their own runc.
    let (within, bundled_runc) = match archive.name.split('-').next() {
        Some("cri") => ("usr/local/bin/", Some("usr/local/sbin/runc")),
        Some("docker") => ("docker/", Some("docker/runc")),
        _ => ("bin/", None),
    };
    builder.plan.downloads.insert("containerd".into(), Download { version: Some(version.clone()), ..archive.download });
    for name in ["containerd", "ctr"] {
        builder.file(format!("/usr/bin/{name}"), program("containerd", Some(format!("{within}{name}"))));
    }
    let shims = Content::EveryMember { name: "containerd".into(), within: within.into() };
    builder.file("/usr/bin/containerd-*", File::new(shims).mode(Mode::EXECUTABLE));

    let (runc, path) = (format!("runc.{architecture}"), NodePath::fixed("/usr/sbin/runc"));
    match bundled_runc {
        Some(member) if builder.assets.iter().all(|asset| asset.name != runc) => {
            builder.file(path, program("containerd", Some(member.into())))
        }
        _ => builder.install(&runc, path, None),
    }
    builder.file("/usr/share/doc/containerd/apache.txt", File::text(include_str!("text/containerd-licence.txt")));
    builder.text("/etc/crictl.yaml", &format!("runtime-endpoint: unix://{DEFAULT_SOCKET}\n"));
}

fn unit(builder: &mut Builder<'_>) {
    let settings = &builder.node.containerd;
    let address = settings.address.as_ref().map_or("", |address| address);
    let flags = [
        ("address", address),
        ("log-level", &settings.log_level),
        ("root", &settings.root),
        ("state", &settings.state),
    ];
    let flags = flags.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("--{name}={value}"));
    let line = builder.arguments_line("CONTAINERD_OPTS", flags);
    builder.text("/etc/sysconfig/containerd", &line);

    let is_labelled = settings.uses_selinux && builder.os.package_manager() == Some(PackageManager::Dnf);
    let relabel = |path| format!("ExecStartPre=/bin/sh -c 'restorecon -v {path}'\n");
    let relabel =
        if is_labelled { ["/usr/sbin/runc", "/usr/bin/containerd*"].map(relabel).concat() } else { String::new() };
    let slice = slices::unit_line(builder, "runtimeCgroups");
    let text = format!(
        include_str!("text/containerd.service.in"),
        relabel = relabel,
        config = CONTAINERD_CONFIG,
        slice = slice
    );
    builder.unit(CONTAINERD_UNIT, running_unit(&text).required());
}

/// Uses the containerd that comes with the OS, and adds a drop-in to its unit.
fn use_os_containerd(builder: &mut Builder<'_>) {
    let own = match builder.os.project {
        Project::Flatcar => format!("ExecStart=\nExecStart=/usr/bin/containerd --config {CONTAINERD_CONFIG}"),
        _ => "TasksMax=infinity".into(),
    };
    let text = format!("[Service]\nEnvironmentFile=/etc/environment\n{own}\n");
    builder.text(format!("{}.d/10-kops.conf", UnitName::fixed(CONTAINERD_UNIT).path()), &text);
    builder.unit(CONTAINERD_UNIT, Unit::new(UnitSource::Os(None), Wanted::Running).required());
}

/// Adds the hosts.toml files. As in kOps, the mirrors are checked even where they have no effect.
fn mirrors(builder: &mut Builder<'_>, version: &Version) {
    let entry = |(registry, endpoints): (&String, &Located<Vec<Located<String>>>)| RegistryMirrors {
        registry: Located { value: registry.clone(), origin: endpoints.origin.clone() },
        mirrors: endpoints.iter().cloned().map(Mirror::at).collect(),
    };
    let entries: Vec<_> = builder.node.containerd.mirrors.iter().map(entry).collect();
    let (registries, mut found) = (logins::without_fallback(builder, &entries), Problems::default());
    let files = mirror_files(entries, registries, version, &mut found);
    if builder.writes_mirrors() {
        builder.plan.files.extend(files);
    }
    for problem in found.iter().cloned() {
        let (severity, cause) = match (problem.severity, builder.audience) {
            (Severity::Error, Audience::Node) => (Severity::Warning, format!("left out: {}", problem.cause)),
            (severity, _) => (severity, problem.cause),
        };
        builder.problems.add(severity, &problem.origin, Invalid::new(cause, problem.remedy));
    }
}
