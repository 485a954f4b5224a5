//! The systemd slices that the kubelet, containerd and the OS's daemons run in.

use nodeup_plan::{Unit, UnitSource, Wanted};
use nodeup_types::{Invalid, UnitName};

use super::builder::Builder;

/// kOps writes the same bytes, so taking a node over leaves alone the slices that its daemons run in.
const SLICE: &str = "[Unit]\nDocumentation=man:systemd.special(7)\nBefore=slices.target\nDefaultDependencies=no\n";

pub(super) fn build(builder: &mut Builder<'_>) {
    for field in ["kubeletCgroups", "runtimeCgroups", "systemCgroups"] {
        let Some(name) = name(builder, field) else { continue };
        let origin = builder.node.kubelet.origin(field);
        let name = name.map_err(|invalid| Invalid::new(invalid.cause, "name a cgroup at the top, such as /podruntime"));
        if let Some(name) = builder.or_warn(&origin, "no slice is made for this cgroup", name) {
            builder.plan.units.insert(name, Unit::new(UnitSource::Text(SLICE.into()), Wanted::Defined));
        }
    }
}

fn name(builder: &Builder<'_>, field: &str) -> Option<Result<UnitName, Invalid>> {
    let cgroup = builder.node.kubelet.text(field).trim_matches('/');
    (!cgroup.is_empty() && builder.uses_systemd_cgroups()).then(|| format!("{cgroup}.slice").parse())
}

/// Returns a unit's `Slice=` line for the cgroup that a field of the kubelet's names, or nothing.
pub(super) fn unit_line(builder: &Builder<'_>, field: &str) -> String {
    name(builder, field).and_then(Result::ok).map(|slice| format!("Slice={slice}\n")).unwrap_or_default()
}
