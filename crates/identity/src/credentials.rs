//! Everything that a plan leaves to its cluster: the CA, the DNS settings, the credential to join with, and the
//! node's certificates.

use nodeup_cluster::{Api, CaBundle, Credential, Endpoint, Kubeconfig};
use nodeup_fetch::retry;
use nodeup_plan::{Bootstrap, ClusterDns, Content, File, Join, KUBELET_CONFIG, Lookup, Plan, Source, Trust};
use nodeup_types::{NodePath, Secret};

use crate::bootstrap::Reader;
use crate::certificates::{self, Certificates};
use crate::{DiscoveredCa, Error, KubeletIdentity, Request, credential_of, read_file};

const JOINS_NOTHING: &str = "--root joins nothing: the first run on the machine adds what the kubelet needs to join";

#[derive(Default)]
pub struct Credentials {
    /// None on a node that has not joined.
    pub kubelet: Option<KubeletIdentity>,
    pub dns: Lookup<ClusterDns>,
    /// A new text for the kubelet's own kubeconfig, if that has to point at another server or CA.
    pub new_kubeconfig: Option<String>,
    /// A certificate and its key that are to become the current ones of the kubelet's store.
    pub new_certificate: Option<Secret>,
    /// The node has joined, and is to use another server, CA or credential.
    pub is_moving: bool,
    /// The kubelet logs in by a token or a plugin, which it would drop if it were to rotate a certificate.
    lacks_certificate: bool,
    ca: Lookup<CaBundle>,
    /// The file that holds `ca` is another program's.
    keeps_ca_file: bool,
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
        if request.plan.control_plane.is_some() && (request.is_own_issuer || kubelet.is_some()) {
            return Self::of_control_plane(request, join, kubelet).await;
        }
        if join.bootstrap != Bootstrap::Enrolled {
            check_kubelet(request, join, kubelet.as_ref())?;
        }
        let reader = Reader { request, join, kubelet: kubelet.as_ref() };
        let access = match &join.bootstrap {
            Bootstrap::Token { server, trust, token } => reader.token(server, trust, token).await?,
            Bootstrap::Kubeconfig(source) => reader.kubeconfig(source).await?,
            Bootstrap::Direct(source) => {
                let found = Box::pin(Self::direct(&reader, source)).await?;
                return Ok(Self { kubelet, certificates, ..found });
            }
            Bootstrap::Kubeadm => return Ok(Self { certificates, ..Self::from_kubeadm(request, kubelet) }),
            Bootstrap::Enrolled => return Self::enrolled(request, join, kubelet, certificates),
            Bootstrap::Iam { .. } => return Self::by_iam(request, join, kubelet),
            Bootstrap::Founder { .. } => return Ok(Self::default()),
        };
        let credential = match (&kubelet, access.kubeconfig.known()) {
            (Some(kubelet), _) => Some(kubelet.kubeconfig.credential(&|path| read_file(request.root, path))),
            (None, Some(given)) => Some(credential_of(request, given, "cluster.kubeconfig").await?),
            (None, None) => None,
        };
        let mut found = Self { ca: access.ca, certificates, endpoint: access.endpoint, credential, ..Self::default() };
        let is_complete = found.complete(&reader).await?;
        match &kubelet {
            None if !is_complete || matches!(access.kubeconfig, Lookup::Skipped) => {
                (request.warn)(JOINS_NOTHING.into())
            }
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
                found.is_moving = found.has_new_ca(&reader) || found.new_kubeconfig.is_some();
            }
        }
        Ok(Self { kubelet, ..found })
    }

    /// Adds the DNS settings, and says whether the kubelet then has all that it needs. Beneath `--root`, it must not
    /// be able to join with less.
    async fn complete(&mut self, reader: &Reader<'_>) -> Result<bool, Error> {
        let awaits_dns = awaits_dns(reader.request.plan);
        if awaits_dns {
            self.dns = self.find_dns(reader).await?;
        }
        let lacks_dns = awaits_dns && matches!(self.dns, Lookup::Skipped);
        Ok(!lacks_dns && !reader.join.is_provisional && !matches!(self.ca, Lookup::Skipped))
    }

    fn has_new_ca(&self, reader: &Reader<'_>) -> bool {
        reader.installed_ca().zip(self.ca.known()).is_some_and(|(installed, wanted)| installed.pem() != wanted.pem())
    }

    /// The given kubeconfig becomes the kubelet's own.
    async fn direct(reader: &Reader<'_>, source: &Source) -> Result<Self, Error> {
        let (request, join) = (reader.request, reader.join);
        let access = reader.kubeconfig(source).await?;
        let mut found = Self { ca: access.ca, endpoint: access.endpoint, ..Self::default() };
        let login = match access.kubeconfig.known() {
            Some(given) => reader.login(given, source).await?,
            None => None,
        };
        let is_known = login.is_some();
        if let Some((login, endpoint)) = login.zip(found.endpoint.as_ref()) {
            let text = login.kubeconfig.text_for(endpoint, &join.ca_file);
            found.new_kubeconfig = (request.root.text(&join.kubeconfig).as_ref() != Some(&text)).then_some(text);
            found.new_certificate = login.new_certificate;
            found.lacks_certificate = !login.kubeconfig.has_certificate();
            found.credential = Some(login.credential);
        }
        found.try_plugin(reader).await?;
        if !(found.complete(reader).await? && is_known) {
            found.new_kubeconfig = None;
            found.new_certificate = None;
            if reader.kubelet.is_none() && !request.root.is_machine() {
                (request.warn)(JOINS_NOTHING.into());
            }
        }
        let has_new_files = found.new_kubeconfig.is_some() || found.new_certificate.is_some();
        found.is_moving = reader.kubelet.is_some() && (has_new_files || found.has_new_ca(reader));
        Ok(found)
    }

    /// A new node's plugin may need what this run is going to install, so that run does without the API server until
    /// it verifies the node. A node that works is given no plugin that does not.
    async fn try_plugin(&mut self, reader: &Reader<'_>) -> Result<(), Error> {
        let Some(Credential::Plugin(plugin)) = &self.credential else { return Ok(()) };
        if self.new_kubeconfig.is_none() || reader.offline_answer::<()>().is_some() {
            return Ok(());
        }
        let Err(error) = plugin.credential().await else { return Ok(()) };
        let remedy = match reader.kubelet {
            Some(_) => "if the config installs that plugin, do so in one change, and name it in the next",
            None if awaits_dns(reader.request.plan) => "if the config installs that plugin, also set `cluster.dns`",
            None => {
                tracing::info!("the API server is asked once the node's files are in place, since {error}");
                self.credential = None;
                return Ok(());
            }
        };
        Err(Error::Failed(format!("{error}\n{remedy}")))
    }

    /// Beneath `--root` nothing is asked, so nothing has to be usable.
    fn by_iam(request: &Request<'_>, join: &Join, kubelet: Option<KubeletIdentity>) -> Result<Self, Error> {
        let (root, plan) = (request.root, request.plan);
        if !root.is_machine() {
            return Ok(Self { kubelet, ..Self::default() });
        }
        let (planned, ca) = crate::planned_kubeconfig(root, plan, join)?;
        let own = kubelet.as_ref().map(|kubelet| &kubelet.kubeconfig).filter(|_| !join.is_direct());
        let is_new = |path: &NodePath| matches!(plan.files.get(path), Some(File { content: Content::Text(text), .. }) if root.text(path).as_ref() != Some(text));
        Ok(Self {
            is_moving: kubelet.is_some() && join.iam_kubeconfig().into_iter().chain([&join.ca_file]).any(is_new),
            ca: Lookup::Known(ca),
            endpoint: Some(planned.endpoint()),
            credential: Some(crate::own_credential(root, plan, own.unwrap_or(&planned))),
            kubelet,
            ..Self::default()
        })
    }

    /// kubeadm has written everything, if it has run.
    fn from_kubeadm(request: &Request<'_>, kubelet: Option<KubeletIdentity>) -> Self {
        let (read, own) = (|path: &str| read_file(request.root, path), kubelet.as_ref().map(|it| &it.kubeconfig));
        let ca = own.and_then(|own| CaBundle::parse(&own.ca(&read)?, "").ok());
        Self {
            ca: ca.map_or(Lookup::Skipped, Lookup::Known),
            endpoint: own.map(Kubeconfig::endpoint),
            credential: own.map(|own| own.credential(&read)),
            kubelet,
            ..Self::default()
        }
    }

    /// kubeadm keeps a control plane's CA and kubeconfigs, and its kubelet uses the node's own API server.
    async fn of_control_plane(
        request: &Request<'_>,
        join: &Join,
        kubelet: Option<KubeletIdentity>,
    ) -> Result<Self, Error> {
        let Some(joined) = &kubelet else { return Ok(Self::default()) };
        joined.check_name(join)?;
        let reader = Reader { request, join, kubelet: Some(joined) };
        let mut found = Self {
            ca: reader.installed_ca().map_or(Lookup::Skipped, Lookup::Known),
            keeps_ca_file: true,
            endpoint: Some(joined.kubeconfig.endpoint()),
            credential: Some(joined.kubeconfig.credential(&|path| read_file(request.root, path))),
            ..Self::default()
        };
        found.complete(&reader).await?;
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
            Content::ClusterCa if self.keeps_ca_file => Some(Lookup::Skipped),
            Content::ClusterCa => Some(self.ca.clone().map(|ca| ca.pem().to_vec())),
            Content::BootstrapKubeconfig => Some(self.bootstrap_kubeconfig.clone().map(String::into_bytes)),
            Content::Issued { .. } | Content::Stored(_) => Some(self.certificates.content(path)),
            _ if self.lacks_certificate && path.as_str() == KUBELET_CONFIG => {
                let text = match content {
                    Content::Text(text) => text.clone(),
                    Content::AwaitingDns { text, domain } => Content::complete_dns(text, *domain, self.dns.known()),
                    _ => return None,
                };
                Some(Lookup::Known(
                    text.replace("\nrotateCertificates: true\n", "\nrotateCertificates: false\n").into(),
                ))
            }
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
        let api = Api::new(&crate::endpoint_for_kubelet(endpoint.clone(), plan), ca, credential.clone(), &plan.hosts)?;
        Ok(Some(if plan.join.as_ref().is_some_and(Join::is_direct) { api.with_token_for("the kubelet") } else { api }))
    }

    /// The CA, if the plan finds it by its pins. Later runs then need not ask the cluster for it.
    pub fn discovered_ca(&self, plan: &Plan) -> Option<DiscoveredCa> {
        let Bootstrap::Token { trust: Trust::Pins(pins), .. } = &plan.join.as_ref()?.bootstrap else { return None };
        Some(DiscoveredCa { pins: pins.clone(), pem: String::from_utf8_lossy(self.ca.known()?.pem()).into() })
    }
}

fn awaits_dns(plan: &Plan) -> bool {
    plan.files.values().any(|file| matches!(file.content, Content::AwaitingDns { .. }))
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
