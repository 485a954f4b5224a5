//! A file of the plan that holds a certificate, its key, or both.

use nodeup_cluster::{Keypair, Kubeconfig};
use nodeup_plan::{Content, Issued};
use nodeup_types::NodePath;

use crate::Request;

pub(super) struct Location<'a> {
    pub(super) path: &'a NodePath,
    part: &'a Issued,
    on_disk: Option<Vec<u8>>,
}

impl<'a> Location<'a> {
    pub(super) fn all(request: &Request<'a>, wanted: &str) -> Vec<Self> {
        let files = request.plan.files.iter().filter_map(|(path, file)| match &file.content {
            Content::Issued { name, part } if name == wanted => Some((path, part)),
            _ => None,
        });
        // A path that cannot be read is reported when the files are compared.
        files.map(|(path, part)| Self { path, part, on_disk: request.root.read(path).ok().flatten() }).collect()
    }

    fn kubeconfig(&self) -> Option<Kubeconfig> {
        Kubeconfig::parse(self.on_disk.as_ref()?, self.path.as_str()).ok()
    }

    pub(super) fn certificate(&self) -> Option<Vec<u8>> {
        match self.part {
            Issued::Certificate => self.on_disk.clone(),
            Issued::Key => None,
            Issued::Kubeconfig { .. } => self.kubeconfig()?.client_certificate(&|_| None),
        }
    }

    pub(super) fn key(&self) -> Option<Vec<u8>> {
        match self.part {
            Issued::Certificate => None,
            Issued::Key => self.on_disk.clone(),
            Issued::Kubeconfig { .. } => self.kubeconfig()?.client_key(&|_| None),
        }
    }

    /// A kubeconfig that says the same in other words keeps its bytes, so that nothing restarts for it.
    pub(super) fn content(&self, name: &str, keypair: &Keypair) -> Vec<u8> {
        let (certificate, key) = (keypair.certificate_pem(), keypair.key.pem());
        let (server, ca) = match self.part {
            Issued::Certificate => return certificate.to_vec(),
            Issued::Key => return key.to_vec(),
            Issued::Kubeconfig { server, ca } => (server, ca),
        };
        let is_equivalent = self.kubeconfig().is_some_and(|has| {
            has.server() == server.trim_end_matches('/')
                && has.ca(&|_| None).is_some_and(|pem| pem.trim_ascii() == ca.trim().as_bytes())
                && has.client_certificate(&|_| None).as_deref() == Some(certificate)
                && has.client_key(&|_| None).as_deref() == Some(key)
        });
        let kept = self.on_disk.clone().filter(|_| is_equivalent);
        kept.unwrap_or_else(|| Kubeconfig::text_embedding(server, ca, name, keypair).into_bytes())
    }
}
