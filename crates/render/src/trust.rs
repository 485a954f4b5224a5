//! Private CAs, in the OS's trust store.

use nodeup_plan::{Command, Content, File, Source, mend_pem};
use nodeup_types::{NodePath, Secret, UnitName};

use crate::renderer::{CONTAINERD_UNIT, KUBELET_UNIT, Renderer};

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let is_like = |id: &str| renderer.facts.os_id == id || renderer.facts.os_id_like.iter().any(|like| like == id);
    let red_hat = ("/etc/pki/ca-trust/source/anchors", "crt", "update-ca-trust extract");
    let (directory, extension, rebuild) = match renderer.os.id {
        None if is_like("suse") || is_like("sles") => ("/etc/pki/trust/anchors", "crt", "update-ca-certificates"),
        None if is_like("azurelinux") || is_like("mariner") => red_hat,
        None | Some("debian" | "ubuntu") => {
            ("/usr/local/share/ca-certificates", "crt", "update-ca-certificates --fresh")
        }
        Some("flatcar") => ("/etc/ssl/certs", "pem", "update-ca-certificates"),
        Some(_) => red_hat,
    };
    for (index, source) in renderer.settings.trusted_cas.iter().enumerate() {
        let path = NodePath::fixed(directory).join(format!("nodeup-{}.{extension}", index + 1));
        let file = File::new(pem_content(source, false)).on_change(Command::words(rebuild));
        // Go programs read the store once.
        let file = file.restarts(UnitName::fixed(CONTAINERD_UNIT)).restarts(UnitName::fixed(KUBELET_UNIT));
        renderer.plan.files.insert(path.clone(), file);
        renderer.plan.trusted_cas.push(path);
    }
}

/// Repairs inline PEM so that Go can read it. PEM from other sources is repaired on the node.
pub(crate) fn pem_content(source: &Source, is_secret: bool) -> Content {
    match source {
        Source::Inline(pem) => Content::from_source(Source::Inline(Secret::new(mend_pem(pem.expose()))), is_secret),
        source => Content::from_source(source.clone(), is_secret),
    }
}
