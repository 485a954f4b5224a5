//! The kubelet's own credential, which a node has once it has joined.

use std::sync::Arc;

use nodeup_cluster::{Api, CaBundle, ClientCertificate, Credential, Endpoint, Kubeconfig};
use nodeup_fetch::Environment;
use nodeup_host::Root;
use nodeup_plan::{
    BOOTSTRAP_KUBECONFIG, Bootstrap, Content, Join, KUBELET_ENVIRONMENT, KUBELET_UNIT, Plan, Proxy,
    environment_variables,
};
use nodeup_types::{Invalid, Mode, NodePath, Secret};

use crate::Error;

/// The kubelet's own kubeconfig, with a credential that has not expired.
pub struct KubeletIdentity {
    pub kubeconfig: Kubeconfig,
    /// None if a direct kubeconfig has a token or a plugin in its place.
    certificate: Option<ClientCertificate>,
    /// The file lacks the `tls-server-name` or `proxy-url` that the kubelet joined with, and that `kubeconfig` has.
    pub is_incomplete: bool,
}

impl KubeletIdentity {
    /// None if the node has not joined, or its certificate has expired.
    pub fn read(root: &Root, join: &Join) -> Option<Self> {
        Self::read_even_if_expired(root, join)
            .filter(|joined| joined.certificate.as_ref().is_none_or(|it| !it.has_expired))
    }

    pub fn read_even_if_expired(root: &Root, join: &Join) -> Option<Self> {
        let kubeconfig = Kubeconfig::parse(&root.read(&join.kubeconfig).ok()??, join.kubeconfig.as_str()).ok()?;
        let certificate = if join.is_direct() && !kubeconfig.has_certificate() {
            kubeconfig.check_kubelets_user("").ok().map(|()| None)?
        } else {
            Some(ClientCertificate::parse(&kubeconfig.client_certificate(&|path| read_file(root, path))?)?)
        };
        let completed = || {
            // It lies beside the kubelet's own kubeconfig, wherever a dialect has that.
            let path = join.kubeconfig.parent()?.join(NodePath::fixed(BOOTSTRAP_KUBECONFIG).name());
            let bootstrap = root.read(&path).ok()??;
            kubeconfig.completed_from(&Kubeconfig::parse(&bootstrap, path.as_str()).ok()?)
        };
        let completed = if join.is_direct() || join.bootstrap == Bootstrap::Kubeadm { None } else { completed() };
        Some(Self { is_incomplete: completed.is_some(), kubeconfig: completed.unwrap_or(kubeconfig), certificate })
    }

    /// Puts back what the kubelet left out of its kubeconfig, without which it would not reach the server after its
    /// next start.
    pub fn save_kubeconfig(&self, root: &Root, join: &Join) -> Result<(), Error> {
        let text = self.kubeconfig.text_for(&self.kubeconfig.endpoint(), &join.ca_file);
        root.write(&join.kubeconfig, text.as_bytes(), Mode::PRIVATE)?;
        Ok(())
    }

    /// The API, as the kubelet reaches it.
    pub fn api(&self, root: &Root, plan: &Plan) -> Result<Api, Error> {
        Ok(api_of(root, plan, &self.kubeconfig, "the kubelet's kubeconfig")?.with_token_for("the kubelet"))
    }

    fn node_name(&self) -> Option<&str> {
        self.certificate.as_ref()?.user.node_name()
    }

    /// The certificate names the Node, so the config cannot give it another name.
    pub fn check_name(&self, join: &Join) -> Result<(), Invalid> {
        match self.node_name() {
            Some(name) if name != join.node_name && !join.node_name.is_empty() => Err(Invalid::new(
                format!("this machine joined as {name}, and a Node cannot be renamed to {}", join.node_name),
                format!("set `node.name: {name}`, or first drain and delete the Node and run `nodeup reset`"),
            )),
            _ => Ok(()),
        }
    }
}

/// The API as a kubeconfig on the node reaches it. `origin` names that in errors.
pub fn api_of(root: &Root, plan: &Plan, kubeconfig: &Kubeconfig, origin: &str) -> Result<Api, nodeup_cluster::Error> {
    let ca = CaBundle::parse(&kubeconfig.ca(&|path| read_file(root, path)).unwrap_or_default(), origin)?;
    Api::new(
        &endpoint_for_kubelet(kubeconfig.endpoint(), plan),
        &ca,
        own_credential(root, plan, kubeconfig),
        &plan.hosts,
    )
}

/// The API as the kubelet reaches it, for a caller that does without it on a node that has not joined.
pub fn kubelet_api(root: &Root, plan: &Plan) -> Option<Api> {
    KubeletIdentity::read(root, plan.join.as_ref()?)?.api(root, plan).ok()
}

/// What the kubelet logs in with if this kubeconfig is its own. Beneath `--root` no plugin is run.
pub fn own_credential(root: &Root, plan: &Plan, kubeconfig: &Kubeconfig) -> Credential {
    let read = |path: &str| read_file(root, path);
    match (kubeconfig.credential(&read), kubeconfig.plugin(&read)) {
        (Credential::Anonymous, Some(plugin)) if root.is_machine() => {
            Credential::Plugin(Arc::new(plugin.unattended(environment(root, plan))))
        }
        (credential, _) => credential,
    }
}

/// The variables that the kubelet has, and so passes on to its plugin.
fn environment(root: &Root, plan: &Plan) -> Vec<(String, String)> {
    let text = |path: NodePath| match &plan.files.get(&path)?.content {
        Content::Text(text) => Some(text.clone()),
        Content::Secret(secret) => String::from_utf8(secret.expose().to_vec()).ok(),
        _ => root.text(&path),
    };
    let proxy = plan.files.contains_key(&Proxy::drop_in(KUBELET_UNIT)).then_some(Proxy::ENVIRONMENT);
    let texts = [KUBELET_ENVIRONMENT].into_iter().chain(proxy).map(NodePath::fixed).filter_map(text);
    [("HOME".into(), "/root".into())]
        .into_iter()
        .chain(stated_variables(plan))
        .chain(texts.flat_map(|text| environment_variables(&text)))
        .collect()
}

fn stated_variables(plan: &Plan) -> impl Iterator<Item = (String, String)> {
    let variables = plan.join.iter().flat_map(|join| &join.environment);
    variables.map(|(name, value)| (name.clone(), String::from_utf8_lossy(value.expose()).into()))
}

/// With the proxy that the kubelet's variables name for it, unless it has its own.
pub fn endpoint_for_kubelet(endpoint: Endpoint, plan: &Plan) -> Endpoint {
    let named = Environment::from_iter(stated_variables(plan)).proxy_for(&endpoint.server).map(Secret::new);
    Endpoint { proxy_url: endpoint.proxy_url.or(named), ..endpoint }
}

/// kubeadm names a node that it joins, and does so after nodeup has made the plan.
pub fn take_name_from_kubeadm(root: &Root, plan: &mut Plan) {
    if let Some(join) = plan.join.as_mut().filter(|join| join.bootstrap == Bootstrap::Kubeadm) {
        let kubelet = KubeletIdentity::read_even_if_expired(root, join);
        join.node_name = kubelet.as_ref().and_then(KubeletIdentity::node_name).unwrap_or_default().into();
    }
}

/// Reads a file that a kubeconfig names.
pub fn read_file(root: &Root, path: &str) -> Option<Vec<u8>> {
    root.read(&path.parse::<NodePath>().ok()?).ok()?
}
