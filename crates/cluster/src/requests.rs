//! The kubelet's CertificateSigningRequests, which something in the cluster has to approve.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::prelude::FromDer;

use crate::json::{items, text};
use crate::{Api, Error};

pub struct PendingRequest {
    pub name: String,
    /// Whether it is for the kubelet's serving certificate, and not for its client certificate.
    pub is_serving: bool,
}

impl Api {
    /// Returns a node's requests that are neither approved nor denied, the newest first.
    pub async fn pending_requests(&self, node: &str) -> Result<Vec<PendingRequest>, Error> {
        let list: Value = self.get("/apis/certificates.k8s.io/v1/certificatesigningrequests").await?;
        let is_pending = |request: &&Value| {
            items(&request["status"]["conditions"]).next().is_none()
                && subject(request).is_some_and(|subject| subject.strip_prefix("system:node:") == Some(node))
        };
        let mut pending: Vec<&Value> = items(&list["items"]).filter(is_pending).collect();
        pending.sort_by_key(|request| std::cmp::Reverse(request["metadata"]["creationTimestamp"].as_str()));
        let describe = |request: &Value| PendingRequest {
            name: text(&request["metadata"]["name"]),
            is_serving: request["spec"]["signerName"] == "kubernetes.io/kubelet-serving",
        };
        Ok(pending.into_iter().map(describe).collect())
    }
}

fn subject(request: &Value) -> Option<String> {
    let (_, pem) =
        x509_parser::pem::parse_x509_pem(&STANDARD.decode(request["spec"]["request"].as_str()?).ok()?).ok()?;
    let (_, request) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    request.certification_request_info.subject.iter_common_name().next()?.as_str().ok().map(str::to_owned)
}
