//! The OS's packages.

use nodeup_plan::Packages;
use nodeup_types::{NodePath, has_only};

use crate::os;
use crate::renderer::Renderer;

/// Where apt and dnf find their settings, sources and keys.
const INPUTS: [&str; 5] = ["/etc/apt", "/usr/share/keyrings", "/etc/dnf", "/etc/yum.repos.d", "/etc/pki/rpm-gpg"];

/// Must run after the config's files are in the plan.
pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let wanted = &renderer.settings.packages;
    let extra_modules = os::extra_modules(renderer.facts);
    if wanted.is_empty() && extra_modules.is_none() {
        return;
    }
    for name in wanted.iter().filter(|name| !is_name(name)) {
        let cause = format!("{:?} is not the name of a package", name.value);
        renderer.problems.error(&name.origin, cause, "give one bare name, with no version or option");
    }
    let Some(manager) = renderer.os.package_manager else {
        let (cause, remedy): (String, _) = if renderer.os.read_only_usr {
            ("this OS is an image, and takes no packages".into(), "use `files`, or a container hook")
        } else {
            let cause = format!("the package manager of `{}` is not known", renderer.facts.os_id);
            (cause, "set `node.os` to the distribution that it is most like")
        };
        if let Some(first) = wanted.first() {
            renderer.problems.error(&first.origin, cause, remedy);
        }
        return;
    };
    let is_input = |path: &&NodePath| INPUTS.iter().any(|directory| path.beneath(directory).is_some());
    renderer.plan.packages = Some(Packages {
        manager,
        names: wanted.iter().map(|name| name.value.clone()).collect(),
        inputs: renderer.plan.files.keys().filter(is_input).cloned().collect(),
        extra_modules,
    });
}

/// apt takes a final `-` as an order to remove the package.
fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric()) && !text.ends_with('-') && has_only(text, "+-._")
}
