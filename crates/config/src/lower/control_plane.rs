//! The `controlPlane` key, and what it implies for the other sections.

use std::collections::BTreeMap;

use nodeup_plan::{CONTROL_PLANE_TAINT, DEFAULT_API_PORT, SHARED_KEYS, Source, Taint};
use nodeup_render::settings::{self, Settings};
use nodeup_types::{Invalid, Located};

use super::checks::checked;
use crate::control_plane::ControlPlane;
use crate::findings::Findings;

/// Also says whether the node is to be tainted. The token is left to the `cluster` section.
pub(super) fn lower(
    Located { value: keys, origin }: Located<ControlPlane>,
    problems: &mut Findings,
) -> (Located<settings::ControlPlane>, bool) {
    let ignored = keys.ignored_preflight_errors.or_default();
    for check in ignored.iter().filter(|check| check.eq_ignore_ascii_case("all")) {
        let cause = "one of these checks keeps kubeadm from building over another cluster's etcd";
        problems.error(&check.origin, cause, "name each check to ignore");
    }
    let value = settings::ControlPlane {
        init: keys.init.or_default(),
        init_until: keys.init_until.value(),
        token: None,
        token_lifetime: keys.token_lifetime.value(),
        configuration: keys.configuration.value(),
        kube_proxy: keys.kube_proxy.value(),
        patches: keys.patches.or_default(),
        certificate_key: keys.certificate_key.located().map(|key| checked(key, check_certificate_key, problems)),
        ca_files: ca_files(keys.ca_files.or_default().0, problems),
        port: keys.port.value().map_or(DEFAULT_API_PORT, u16::from),
        ignored_preflight_errors: ignored.into_iter().map(|check| check.value).collect(),
    };
    (Located { value, origin }, keys.taint.value().unwrap_or(true))
}

/// A control plane has kubeadm, a role of its own and, unless it opts out, a taint.
pub(super) fn add(settings: &mut Settings, control_plane: Located<settings::ControlPlane>, is_tainted: bool) {
    settings.kubeadm.get_or_insert_default();
    settings.node.role.get_or_insert_with(|| "control-plane".into());
    if is_tainted && !settings.node.taints.iter().any(|taint| taint.key == CONTROL_PLANE_TAINT) {
        let value = Taint { key: CONTROL_PLANE_TAINT.into(), value: String::new(), effect: "NoSchedule".into() };
        settings.node.taints.push(Located { value, origin: control_plane.origin.clone() });
    }
    settings.control_plane = Some(control_plane);
}

fn ca_files(files: Vec<(Located<String>, Source)>, problems: &mut Findings) -> BTreeMap<String, Source> {
    for (name, source) in &files {
        let Some(pair) = SHARED_KEYS.iter().find(|pair| pair.contains(&name.as_str())) else {
            let remedy = format!("write one of {}", SHARED_KEYS.as_flattened().join(", "));
            problems.error(&name.origin, "control planes share no file of this name", remedy);
            continue;
        };
        if let Some(other) = pair.iter().find(|half| !files.iter().any(|(name, _)| name.value == **half)) {
            problems.error(&name.origin, format!("kubeadm needs `{other}` with this"), "add it");
        }
        if let Source::Inline(pem) = source
            && !String::from_utf8_lossy(pem.expose()).contains("-----BEGIN ")
        {
            problems.error(&name.origin, "this is not PEM", "give the PEM itself, or write {file: PATH}");
        }
    }
    files.into_iter().map(|(name, source)| (name.value, source)).collect()
}

fn check_certificate_key(text: &[u8]) -> Result<(), Invalid> {
    let key = text.trim_ascii();
    if key.len() == 64 && key.iter().all(u8::is_ascii_hexdigit) {
        return Ok(());
    }
    Err(Invalid::new("this is not 64 hexadecimal digits", "make one with `kubeadm certs certificate-key`"))
}
