//! A kubeconfig that the kubelet logs in with, and does not exchange for another.
//!
//! A kubelet that rotates its certificate asks for the next one with the certificate that its kubeconfig names. So the
//! given certificate goes into the kubelet's own store, and the kubeconfig names whichever is current there.

use nodeup_cluster::{ClientCertificate, Credential, Kubeconfig};
use nodeup_host::Found;
use nodeup_plan::{KubeletConfig, Source, given_certificate};
use nodeup_types::{Invalid, NodePath, Secret};

use crate::bootstrap::Reader;
use crate::kubelet::own_credential;
use crate::{Error, credential_of, read_file};

/// What the kubelet is to log in with.
pub(crate) struct Login {
    pub(crate) kubeconfig: Kubeconfig,
    pub(crate) credential: Credential,
    /// A certificate and its key that are to become the current ones of the kubelet's store.
    pub(crate) new_certificate: Option<Secret>,
}

impl Reader<'_> {
    /// None if that depends on a file which this run cannot read, and a later one may.
    pub(crate) async fn login(&self, given: &Kubeconfig, source: &Source) -> Result<Option<Login>, Error> {
        let (root, plan) = (self.request.root, self.request.plan);
        given.check_kubelets_user(&source.to_string())?;
        let as_it_is = |kubeconfig: Kubeconfig| Login {
            credential: own_credential(root, plan, &kubeconfig),
            kubeconfig,
            new_certificate: None,
        };
        let pem = match (credential_of(self.request, given, "cluster.kubeconfig").await, self.kubelet) {
            (Ok(Credential::Certificate(pem)), _) => pem,
            (Ok(token @ Credential::Token(_)), _) if !given.has_certificate() => {
                return Ok(Some(Login { credential: token, ..as_it_is(given.clone()) }));
            }
            _ if given.credential_files().next().is_none() && !given.has_certificate() => {
                return Ok(Some(as_it_is(given.clone())));
            }
            // A node that has joined does without a file that has gone.
            (_, Some(kubelet)) if self.is_unchanged() => return Ok(Some(as_it_is(kubelet.kubeconfig.clone()))),
            (Err(error), _) => return Err(error),
            _ if self.offline_answer::<()>().is_some() => return Ok(None),
            _ => {
                let files = Vec::from_iter(given.credential_files()).join(" and ");
                let what = if files.is_empty() { "its data is not base64".into() } else { format!("check {files}") };
                return Err(Error::Failed(format!("cannot read the credential of the kubeconfig in {source}; {what}")));
            }
        };
        let unusable = |cause: &str, remedy: &str| {
            Invalid::new(format!("the client certificate of the kubeconfig in {source} {cause}"), remedy)
        };
        let certificate = ClientCertificate::parse(pem.expose());
        let certificate = certificate.ok_or_else(|| unusable("is not in PEM", "issue it again"))?;
        certificate.user.check_is_node(&self.join.node_name)?;

        let current = plan.kubelet_certificate();
        let from_store = given.with_certificate_at(&current);
        if given.credential_files().any(|path| path == current.as_str()) || self.has_rotated(&current, &certificate) {
            return Ok(Some(as_it_is(from_store)));
        } else if certificate.has_expired {
            return Err(unusable("has expired", "give a new one, or mend this machine's clock").into());
        }
        let credential = Credential::Certificate(pem.clone());
        let config = KubeletConfig::of_service(&plan.layout(), &plan.unit_directory).unwrap_or_default();
        if config.setting("rotate-certificates", "rotateCertificates").is_none_or(|it| it != "true") {
            return Ok(Some(Login { kubeconfig: given.clone(), credential, new_certificate: None }));
        }
        let is_stored = read_file(root, current.as_str()).is_some_and(|stored| stored == pem.expose());
        Ok(Some(Login { kubeconfig: from_store, credential, new_certificate: (!is_stored).then_some(pem) }))
    }

    /// Whether the kubelet has a valid certificate of its own asking, which the given one does not supersede.
    fn has_rotated(&self, current: &NodePath, given: &ClientCertificate) -> bool {
        let root = self.request.root;
        let is_given = |target: &str| target == given_certificate(current).as_str();
        let own = read_file(root, current.as_str()).and_then(|pem| ClientCertificate::parse(&pem));
        matches!(root.inspect(current), Ok(Some(Found::Link(target))) if !is_given(&target))
            && own.is_some_and(|own| !own.has_expired && own.user.name == given.user.name && !given.supersedes(&own))
    }
}
