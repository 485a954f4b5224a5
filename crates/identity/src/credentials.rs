//! Everything that a plan leaves to its cluster: the CA, the DNS settings, the credential to join with, and the
//! node's certificates.

use nodeup_cluster::{Api, CaBundle, Credential, Endpoint, Kubeconfig};
use nodeup_fetch::retry;
use nodeup_plan::{Bootstrap, ClusterDns, Content, Join, Lookup, Plan, Trust};
use nodeup_types::NodePath;

use crate::bootstrap::Reader;
use crate::certificates::{self, Certificates};
use crate::{DiscoveredCa, Error, KubeletIdentity, Request, credential_of, read_file};

#[derive(Default)]
pub struct Credentials {
    /// None on a node that has not joined.
    pub kubelet: Option<KubeletIdentity>,
    pub dns: Lookup<ClusterDns>,
    /// A new text for the kubelet's own kubeconfig, if that has to point at another server or CA.
    pub new_kubeconfig: Option<String>,
    /// The node has joined, and is to use another server or CA.
    pub is_moving: bool,
    ca: Lookup<CaBundle>,
    bootstrap_kubeconfig: Lookup<String>,
    certificates: Certificates,
    endpoint: Option<Endpoint>,
    credential: Option<Credential>,
}

impl Credentials {
    pub async fn resolve(request: &Request<'_>) -> Result<Self, Error> {
        let certificates = certificates::resolve(request).await?;
        let Some(join) = &request.plan.join else { return Ok(Self { certificates, ..Self::default() }) };
        let kubelet = KubeletIdentity::read(request.root, join);
        if join.bootstrap != Bootstrap::Enrolled {
            check_kubelet(request, join, kubelet.as_ref())?;
        }
        let reader = Reader { request, join, kubelet: kubelet.as_ref() };
        let access = match &join.bootstrap {
            Bootstrap::Token { server, trust, token } => reader.token(server, trust, token).await?,
            Bootstrap::Kubeconfig(source) => reader.kubeconfig(source).await?,
            Bootstrap::Enrolled => return Self::enrolled(request, join, kubelet, certificates),
        };
        let credential = match (&kubelet, access.kubeconfig.known()) {
            (Some(kubelet), _) => Some(kubelet.kubeconfig.credential(&|path| read_file(request.root, path))),
            (None, Some(given)) => Some(credential_of(request, given, "cluster.kubeconfig").await?),
            (None, None) => None,
        };
        let mut found = Self { ca: access.ca, certificates, endpoint: access.endpoint, credential, ..Self::default() };
        let awaits_dns = request.plan.files.values().any(|file| matches!(file.content, Content::AwaitingDns { .. }));
        if awaits_dns {
            found.dns = found.find_dns(&reader).await?;
        }

        // Beneath `--root`, a kubelet must not be able to join with a config that is not complete.
        let lacks_dns = awaits_dns && matches!(found.dns, Lookup::Skipped);
        let is_complete = !lacks_dns && !join.is_provisional && !matches!(found.ca, Lookup::Skipped);
        match &kubelet {
            None if !is_complete || matches!(access.kubeconfig, Lookup::Skipped) => (request.warn)(
                "--root joins nothing: the first run on the machine adds what the kubelet needs to join".into(),
            ),
            None => {
                found.bootstrap_kubeconfig =
                    access.kubeconfig.map(|given| given.text_for(&given.endpoint(), &join.ca_file));
            }
            Some(kubelet) => {
                if is_complete
                    && let Some(endpoint) = &found.endpoint
                    && (kubelet.is_incomplete || !kubelet.kubeconfig.points_at(endpoint, &join.ca_file))
                {
                    found.new_kubeconfig = Some(kubelet.kubeconfig.text_for(endpoint, &join.ca_file));
                }
                let cas = reader.installed_ca().zip(found.ca.known());
                let has_new_ca = cas.is_some_and(|(installed, wanted)| installed.pem() != wanted.pem());
                found.is_moving = has_new_ca || found.new_kubeconfig.is_some();
            }
        }
        Ok(Self { kubelet, ..found })
    }

    /// The kubelet's kubeconfig is a file of the plan, and the node has joined if that keeps its certificate.
    fn enrolled(
        request: &Request<'_>,
        join: &Join,
        kubelet: Option<KubeletIdentity>,
        certificates: Certificates,
    ) -> Result<Self, Error> {
        let Lookup::Known(text) = certificates.content(&join.kubeconfig) else {
            return Ok(Self { certificates, ..Self::default() });
        };
        let (wanted, read) = (Kubeconfig::parse(&text, join.kubeconfig.as_str())?, |_: &str| None);
        let kubelet = if certificates.replaces_unusable(&join.kubeconfig) { None } else { kubelet };
        Ok(Self {
            is_moving: kubelet.is_some() && request.root.read(&join.kubeconfig)? != Some(text),
            ca: Lookup::Known(CaBundle::parse(&wanted.ca(&read).unwrap_or_default(), "the config")?),
            endpoint: Some(wanted.endpoint()),
            credential: Some(wanted.credential(&read)),
            kubelet,
            certificates,
            ..Self::default()
        })
    }

    /// The settings are read at the join and kept. Before the join they are kept only for the same cluster.
    async fn find_dns(&self, reader: &Reader<'_>) -> Result<Lookup<ClusterDns>, Error> {
        let plan = reader.request.plan;
        let is_same_cluster = reader.kubelet.is_some() || reader.previous() == Some(&reader.join.bootstrap);
        let kept = if is_same_cluster { reader.request.known_dns.cloned() } else { None };
        if let Some(answer) = kept.map(Lookup::Known).or_else(|| reader.offline_answer()) {
            return Ok(answer);
        }
        let Some(api) = self.api(plan)? else { return Ok(Lookup::Pending) };
        Ok(Lookup::Known(retry(plan.timeout.0, async || api.cluster_dns().await).await?))
    }

    /// The content of a file of the plan. None if that file is no credential.
    pub fn content(&self, path: &NodePath, content: &Content) -> Option<Lookup<Vec<u8>>> {
        match content {
            Content::ClusterCa => Some(self.ca.clone().map(|ca| ca.pem().to_vec())),
            Content::BootstrapKubeconfig => Some(self.bootstrap_kubeconfig.clone().map(String::into_bytes)),
            Content::Issued { .. } | Content::Stored(_) => Some(self.certificates.content(path)),
            _ => None,
        }
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        self.endpoint.clone().or_else(|| Some(self.kubelet.as_ref()?.kubeconfig.endpoint()))
    }

    /// None if the server, its CA or a credential is not known.
    pub fn api(&self, plan: &Plan) -> Result<Option<Api>, Error> {
        let (Some(endpoint), Some(ca), Some(credential)) = (&self.endpoint, self.ca.known(), &self.credential) else {
            return Ok(None);
        };
        Ok(Some(Api::new(endpoint, ca, credential.clone(), &plan.hosts)?))
    }

    /// The CA, if the plan finds it by its pins. Later runs then need not ask the cluster for it.
    pub fn discovered_ca(&self, plan: &Plan) -> Option<DiscoveredCa> {
        let Bootstrap::Token { trust: Trust::Pins(pins), .. } = &plan.join.as_ref()?.bootstrap else { return None };
        Some(DiscoveredCa { pins: pins.clone(), pem: String::from_utf8_lossy(self.ca.known()?.pem()).into() })
    }
}

fn check_kubelet(request: &Request<'_>, join: &Join, kubelet: Option<&KubeletIdentity>) -> Result<(), Error> {
    match kubelet {
        Some(kubelet) => kubelet.check_name(join)?,
        None if KubeletIdentity::read_even_if_expired(request.root, join).is_some() => {
            (request.warn)("the kubelet's client certificate has expired, so the node has to join again".into());
        }
        None => {}
    }
    Ok(())
}
