//! containerd and runc: their binaries, the unit and the mirrors.

use nodeup_plan::{Architecture, Content, Download, File, PackageManager, Plan, Unit, UnitSource, Wanted};
use nodeup_render::parts::{Dialect, add_mirrors};
use nodeup_render::settings::{Mirror, RegistryMirrors};
use nodeup_types::{Invalid, Located, Mode, NodePath, Origin, Problems, Severity, UnitName, Version};

use super::downloads::program;
use super::{Builder, containerd_config, logins, running};
use crate::Audience;
use crate::distribution::Project;

pub(super) const UNIT: &str = "containerd.service";
pub(super) const CONFIG: &str = "/etc/containerd/config.toml";
const SOCKET: &str = "/run/containerd/containerd.sock";

pub(super) fn build(builder: &mut Builder<'_>) {
    let settings = &builder.node.containerd;
    if settings.skips_install {
        return mirrors(builder, &Version::new(2, 0, 0));
    }
    builder.plan.cri_socket = builder.path(socket(builder));
    let (version, dialect) = if builder.os.package_manager().is_some() {
        let origin = Origin { key: "containerdConfig.version".into(), ..settings.version.origin.clone() };
        let version = builder.problems.check(&origin, tolerant_version(&settings.version));
        let version = version.unwrap_or(Version::new(2, 0, 0));
        install(builder, &version);
        unit(builder);
        // Only kOps 1.36 and older write this key, and their `configAdditions` are for config version 3 at most.
        let newest = if builder.node.uses_gossip.is_some() { 3 } else { i64::MAX };
        (version.clone(), Dialect(Dialect::of(&version).0.min(newest)))
    } else {
        adopt(builder);
        let version = builder.facts.containerd_version.clone().unwrap_or(Version::new(2, 0, 0));
        (version.clone(), Dialect(Dialect::of(&version).0.min(3)))
    };
    containerd_config::build(builder, dialect);
    mirrors(builder, &version);
}

pub(super) fn socket<'a>(builder: &Builder<'a>) -> &'a str {
    builder.node.containerd.address.as_ref().map_or(SOCKET, |address| address)
}

fn tolerant_version(text: &str) -> Result<Version, Invalid> {
    text.trim().parse().or_else(|invalid| format!("{}.0", text.trim()).parse().map_err(|_| invalid))
}

fn install(builder: &mut Builder<'_>, version: &Version) {
    let (architecture, packages) = (builder.facts.architecture, &builder.node.containerd.packages);
    let hash = if architecture == Architecture::Amd64 { &packages.amd64_hash } else { &packages.arm64_hash };
    let named = |name| builder.assets.iter().find(|asset| asset.is_archive_of(name));
    let archive = builder.assets.iter().find(|asset| asset.has_hash(hash)).or(named("containerd")).or(named("docker"));
    let Some(archive) = archive.cloned() else { return builder.lacks("containerd") };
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
    match bundled_runc.filter(|_| builder.assets.iter().all(|asset| asset.name != runc)) {
        Some(member) => builder.file(path, program("containerd", Some(member.into()))),
        None => builder.install(&runc, path, None),
    }
    builder.file("/usr/share/doc/containerd/apache.txt", File::text(include_str!("text/containerd-licence.txt")));
    builder.text("/etc/crictl.yaml", &format!("runtime-endpoint: unix://{SOCKET}\n"));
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
    let slice = builder.slice_line("runtimeCgroups");
    let text = format!(include_str!("text/containerd.service.in"), relabel = relabel, config = CONFIG, slice = slice);
    builder.unit(UNIT, running(&text).required());
}

/// The OS's own containerd gets a drop-in.
fn adopt(builder: &mut Builder<'_>) {
    let own = match builder.os.project {
        Project::Flatcar => format!("ExecStart=\nExecStart=/usr/bin/containerd --config {CONFIG}"),
        _ => "TasksMax=infinity".into(),
    };
    let text = format!("[Service]\nEnvironmentFile=/etc/environment\n{own}\n");
    builder.text(format!("{}.d/10-kops.conf", UnitName::fixed(UNIT).path()), &text);
    builder.unit(UNIT, Unit::new(UnitSource::Os(None), Wanted::Running).required());
}

/// They are checked even where they have no effect, as kOps does.
fn mirrors(builder: &mut Builder<'_>, version: &Version) {
    let entry = |(registry, endpoints): (&String, &Located<Vec<Located<String>>>)| RegistryMirrors {
        registry: Located { value: registry.clone(), origin: endpoints.origin.clone() },
        mirrors: endpoints.iter().cloned().map(Mirror::at).collect(),
    };
    let entries: Vec<_> = builder.node.containerd.mirrors.iter().map(entry).collect();
    let (mut found, mut written) = (Problems::default(), Plan::new(builder.plan.timeout));
    add_mirrors(&mut written, &entries, &logins::without_fallback(builder, &entries), version, &mut found);
    if builder.writes_mirrors() {
        builder.plan.files.append(&mut written.files);
    }
    for problem in found.iter().cloned() {
        let (severity, cause) = match (problem.severity, builder.audience) {
            (Severity::Error, Audience::Node) => (Severity::Warning, format!("left out: {}", problem.cause)),
            (severity, _) => (severity, problem.cause),
        };
        // kOps has no such key, so its users can only change the URL.
        let remedy = problem.remedy.split("; if not, add `overridePath").next().unwrap_or_default();
        builder.problems.add(severity, &problem.origin, Invalid::new(cause, remedy));
    }
}

impl Builder<'_> {
    pub(super) fn writes_mirrors(&self) -> bool {
        !self.node.containerd.skips_install && self.node.containerd.config_override.is_none()
    }
}
