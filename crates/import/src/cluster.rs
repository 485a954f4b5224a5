//! The cluster that the node has joined, and what that says of the node.

use std::time::Duration;

use nodeup_agent::Failure;
use nodeup_cluster::{Api, CaBundle, ClientCertificate, Endpoint, Hosts, Kubeconfig, Node};
use nodeup_host::Root;
use nodeup_identity::read_file;
use nodeup_plan::Inherited;
use nodeup_types::{NodePath, Version};
use serde_json::json;

use crate::draft::Draft;
use crate::found::Found;

const KUBECONFIG: &str = "/etc/kubernetes/kubelet.conf";
const CA: &str = "/etc/kubernetes/pki/ca.crt";
const TOKEN: &str = "/etc/nodeup/bootstrap-token";
const TIME_LIMIT: Duration = Duration::from_secs(10);
const WITHOUT_CLUSTER: &str = "so the config has only the labels and taints that the kubelet registered with, \
                               and the cluster's kubelet-config may add fields that this node lacks";

pub(crate) struct Membership {
    path: NodePath,
    pub(crate) kubeconfig: Kubeconfig,
    ca: CaBundle,
    certificate: Option<ClientCertificate>,
    name: Option<String>,
}

impl Membership {
    pub(crate) fn read(found: &Found<'_>) -> Result<Self, Failure> {
        let path = found.flag("kubeconfig").and_then(|path| path.parse().ok()).unwrap_or(NodePath::fixed(KUBECONFIG));
        let text = found.root.read(&path).map_err(|error| Failure::Refused(format!("{error}; run this with sudo")))?;
        let text = text.ok_or_else(|| {
            Failure::Refused(format!("there is no {path}, so this machine has not joined; write a new config for it"))
        })?;
        let refuse = |error: nodeup_cluster::Error| Failure::Refused(error.to_string());
        let kubeconfig = Kubeconfig::parse(&text, path.as_str()).map_err(refuse)?.located_at(&path);
        let read = |file: &str| read_file(found.root, file);
        let ca = CaBundle::parse(&kubeconfig.ca(&read).unwrap_or_default(), path.as_str()).map_err(refuse)?;
        let certificate = kubeconfig.client_certificate(&read).and_then(|pem| ClientCertificate::parse(&pem));
        let name = certificate
            .as_ref()
            .and_then(|it| it.user.node_name().map(str::to_owned))
            .or_else(|| found.flag("hostname-override"));
        Ok(Self { path, kubeconfig, ca, certificate, name })
    }

    /// `endpoint` is the cluster's address, if the kubelet uses another.
    pub(crate) fn describe(&self, root: &Root, endpoint: Option<&str>, draft: &mut Draft) {
        let server = self.kubeconfig.server();
        if self.path.as_str() != KUBECONFIG || !self.kubeconfig.has_certificate() {
            draft.set(&["cluster", "joinBy"], "kubeconfig");
            draft.explain(
                &["cluster", "kubeconfig"],
                json!({"file": self.path}),
                "The kubelet goes on logging in with this.",
            );
        } else if endpoint.is_none() && self.kubeconfig.endpoint() != Endpoint::at(server) {
            let why =
                "Only a kubeconfig can give the server's TLS name or its proxy. A new node needs a bootstrap one.";
            draft.explain(&["cluster", "kubeconfig"], json!({"file": self.path}), why);
        } else {
            self.describe_server(endpoint.unwrap_or(server), root, draft);
        }
        match &self.name {
            Some(name) => draft.explain(&["node", "name"], name.as_str(), "This machine's own. It cannot change."),
            None => draft.note("the node's name is not known; add `node.name` if that is not the host name"),
        }
        if self.kubeconfig.has_certificate() && self.certificate.as_ref().is_none_or(|it| it.has_expired) {
            let path = &self.path;
            draft.note(format!("{path} gives no valid certificate, so the node needs a bootstrap token to join again"));
        }
    }

    fn describe_server(&self, server: &str, root: &Root, draft: &mut Draft) {
        if ["//localhost:", "//127.", "//[::1]"].iter().any(|host| server.contains(host)) {
            let why = "A proxy on this machine, which stays. A new node has none, and needs the cluster's own address.";
            draft.explain(&["cluster", "apiServer"], server, why);
        } else {
            draft.set(&["cluster", "apiServer"], server);
        }
        // A hash stands for the CA that the node has, but only if that is in the usual place.
        let installed = read_file(root, CA).and_then(|pem| CaBundle::parse(&pem, CA).ok());
        let pins: Vec<String> = self.ca.pins().map(|pin| format!("sha256:{pin}")).collect();
        match &pins[..] {
            [pin] if installed.is_some_and(|it| it.pins().eq(self.ca.pins())) => {
                draft.set(&["cluster", "caHash"], pin.as_str());
            }
            _ => draft.set(&["cluster", "ca"], String::from_utf8_lossy(self.ca.pem())),
        }
        let why = "A node that has joined does not read this file, so only a new node needs it.";
        draft.explain(&["cluster", "bootstrapToken"], json!({"file": TOKEN}), why);
    }

    /// None if the cluster cannot be asked.
    pub(crate) async fn node(&self, root: &Root, draft: &mut Draft) -> Option<Node> {
        if !root.is_machine() {
            draft.note(format!("--root does not ask the cluster, {WITHOUT_CLUSTER}"));
            return None;
        }
        let name = self.name.as_deref().unwrap_or_default();
        let node = self.ask(root, async |api| api.node(name).await).await;
        node.inspect_err(|cause| draft.note(format!("the Node cannot be read, {WITHOUT_CLUSTER}: {cause}"))).ok()
    }

    pub(crate) async fn inherited(&self, root: &Root, version: &Version, draft: &mut Draft) -> Option<Inherited> {
        let inherited = self.ask(root, async |api| api.inherited(version, None).await).await;
        inherited.inspect_err(|cause| draft.note(format!("the cluster's kubelet-config is not known: {cause}"))).ok()?
    }

    async fn ask<T>(
        &self,
        root: &Root,
        request: impl AsyncFnOnce(&Api) -> Result<T, nodeup_cluster::Error>,
    ) -> Result<T, String> {
        let credential = self.kubeconfig.credential(&|file| read_file(root, file));
        let api = Api::new(&self.kubeconfig.endpoint(), &self.ca, credential, &Hosts::new());
        let answer = tokio::time::timeout(TIME_LIMIT, async { request(&api?).await }).await;
        answer.map_err(|_| "the API server does not answer".to_owned())?.map_err(|error| error.to_string())
    }
}
