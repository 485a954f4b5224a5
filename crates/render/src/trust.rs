//! Private CAs, in the OS's trust store.

use nodeup_plan::{Command, Content, File, Source, mend_pem};
use nodeup_types::{NodePath, Secret, UnitName};

use crate::os::TrustStore;
use crate::renderer::Renderer;
use crate::unit_names::{CONTAINERD_UNIT, KUBELET_UNIT};

pub(crate) fn render(renderer: &mut Renderer<'_>) {
    let (directory, extension, rebuild) = match renderer.os.trust_store {
        TrustStore::Debian => ("/usr/local/share/ca-certificates", "crt", "update-ca-certificates --fresh"),
        TrustStore::RedHat => ("/etc/pki/ca-trust/source/anchors", "crt", "update-ca-trust extract"),
        TrustStore::Suse => ("/etc/pki/trust/anchors", "crt", "update-ca-certificates"),
        TrustStore::Flatcar => ("/etc/ssl/certs", "pem", "update-ca-certificates"),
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
