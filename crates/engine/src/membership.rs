//! Finds what a plan leaves to the cluster: its CA, its DNS, and the credential to join with.
//!
//! A joined node needs no server and no bootstrap secret for any of it.

use std::collections::BTreeMap;

use nodeup_cluster::{Api, CaBundle, ClientCertificate, Credential, Endpoint, Kubeconfig, discover_ca};
use nodeup_fetch::retry;
use nodeup_host::Root;
use nodeup_plan::{BOOTSTRAP_KUBECONFIG, Bootstrap, ClusterDns, Content, Join, Source, Trust};
use nodeup_types::{BootstrapToken, Invalid, Mode, NodePath, Secret, Sha256Digest};

use crate::Error;
use crate::certificates::Certificates;
use crate::context::Context;
use crate::sources::{self, Knowledge};
use crate::state::{DiscoveredCa, State};

/// How far a run may go to learn something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Disk,
    Everything,
}

/// The kubelet's own kubeconfig, with a certificate that has not expired.
pub(crate) struct Joined {
    pub(crate) kubeconfig: Kubeconfig,
    certificate: ClientCertificate,
    /// The file lacks the `tls-server-name` or `proxy-url` that the kubelet joined with, and that `kubeconfig` has.
    pub(crate) is_incomplete: bool,
}

impl Joined {
    pub(crate) fn read(root: &Root, join: &Join) -> Option<Self> {
        Self::read_even_if_expired(root, join).filter(|joined| !joined.certificate.has_expired)
    }

    pub(crate) fn read_even_if_expired(root: &Root, join: &Join) -> Option<Self> {
        let kubeconfig = Kubeconfig::parse(&root.read(&join.kubeconfig).ok()??, join.kubeconfig.as_str()).ok()?;
        let certificate = ClientCertificate::parse(&kubeconfig.client_certificate(&|path| read_file(root, path))?)?;
        let completed = || {
            // It lies beside the kubelet's own kubeconfig, wherever a dialect has that.
            let path = join.kubeconfig.parent()?.join(NodePath::fixed(BOOTSTRAP_KUBECONFIG).name());
            let bootstrap = root.read(&path).ok()??;
            kubeconfig.completed_from(&Kubeconfig::parse(&bootstrap, path.as_str()).ok()?)
        };
        let completed = completed();
        Some(Self { is_incomplete: completed.is_some(), kubeconfig: completed.unwrap_or(kubeconfig), certificate })
    }

    /// Puts back what the kubelet left out of its kubeconfig, without which it would not reach the server after its
    /// next start.
    pub(crate) fn save_kubeconfig(&self, root: &Root, join: &Join) -> Result<(), Error> {
        let text = self.kubeconfig.text_for(&self.kubeconfig.endpoint(), &join.ca_file);
        root.write(&join.kubeconfig, text.as_bytes(), Mode::PRIVATE)?;
        Ok(())
    }

    /// The API, as the kubelet reaches it.
    pub(crate) fn api(&self, context: &Context<'_>) -> Result<Api, Error> {
        let read = |path: &str| read_file(context.root, path);
        let ca = CaBundle::parse(&self.kubeconfig.ca(&read).unwrap_or_default(), "the kubelet's kubeconfig")?;
        Ok(Api::new(&self.kubeconfig.endpoint(), &ca, self.kubeconfig.credential(&read), &context.plan.hosts)?)
    }
}

pub(crate) fn read_file(root: &Root, path: &str) -> Option<Vec<u8>> {
    root.read(&path.parse::<NodePath>().ok()?).ok()?
}

/// The credential of a kubeconfig. A file that the plan writes stands for what will be in it.
pub(crate) async fn credential(
    context: &Context<'_>,
    user: &Kubeconfig,
    key: &str,
    reach: Reach,
) -> Result<Credential, Error> {
    let mut planned = BTreeMap::new();
    for name in user.credential_files() {
        if let Some(path) = name.parse().ok().filter(|path| context.plan.files.contains_key(path)) {
            let content = sources::read(context, &Source::File(path), key, reach).await?;
            planned.extend(content.known().map(|bytes| (name, bytes.clone())));
        }
    }
    Ok(user.credential(&|name| planned.get(name).cloned().or_else(|| read_file(context.root, name))))
}

/// Where the CA of a kubeconfig comes from. `origin` names the kubeconfig in an error.
pub(crate) fn ca_source(kubeconfig: &Kubeconfig, origin: &Source) -> Result<Source, Error> {
    let Some(name) = kubeconfig.ca_file() else {
        return Ok(Source::Inline(Secret::new(kubeconfig.ca(&|_| None).unwrap_or_default())));
    };
    let invalid = |_| {
        let cause =
            format!("the kubeconfig in {origin} has the certificate-authority {name:?}, which is no whole path");
        Invalid::new(cause, "write the path from /, or embed the CA as certificate-authority-data")
    };
    Ok(Source::File(name.parse().map_err(invalid)?))
}

/// `cluster.kubeconfig`, whose paths are relative to its own if it is a file.
pub(crate) fn parse_given(text: &[u8], source: &Source) -> Result<Kubeconfig, Error> {
    let kubeconfig = Kubeconfig::parse(text, &source.to_string())?;
    Ok(if let Source::File(path) = source { kubeconfig.located_at(path) } else { kubeconfig })
}

#[derive(Default)]
pub(crate) struct Membership {
    pub(crate) joined: Option<Joined>,
    pub(crate) ca: Knowledge<CaBundle>,
    /// The text of the bootstrap kubeconfig.
    pub(crate) bootstrap: Knowledge<String>,
    pub(crate) dns: Knowledge<ClusterDns>,
    /// The kubelet's own kubeconfig, if it has to point at another server or CA.
    pub(crate) repointed: Option<String>,
    /// The node has joined, and is to use another server or CA.
    pub(crate) is_moving: bool,
    issued: Certificates,
    endpoint: Option<Endpoint>,
    credential: Option<Credential>,
    pins: Option<Vec<Sha256Digest>>,
}

struct Resolver<'a> {
    context: &'a Context<'a>,
    state: &'a State,
    join: &'a Join,
    reach: Reach,
    joined: Option<&'a Joined>,
}

impl Membership {
    pub(crate) async fn resolve(context: &Context<'_>, state: &State, reach: Reach) -> Result<Self, Error> {
        let issued = Certificates::gather(context, state, reach).await?;
        let Some(join) = &context.plan.join else { return Ok(Self { issued, ..Self::default() }) };
        if join.bootstrap == Bootstrap::Enrolled {
            return Self::enrolled(context, join, issued);
        }
        let joined = Joined::read(context.root, join);
        match &joined {
            Some(joined) => refuse_new_name(join, joined)?,
            None if Joined::read_even_if_expired(context.root, join).is_some() => {
                context.report.warn("the kubelet's client certificate has expired, so the node has to join again");
            }
            None => {}
        }

        let resolver = Resolver { context, state, join, reach, joined: joined.as_ref() };
        let (endpoint, ca, bootstrap) = match &join.bootstrap {
            Bootstrap::Token { server, trust, token } => {
                let bootstrap = resolver.token_kubeconfig(server, token).await?;
                (Some(Endpoint::at(server)), resolver.ca(server, trust).await?, bootstrap)
            }
            Bootstrap::Kubeconfig(source) => resolver.given_kubeconfig(source).await?,
            Bootstrap::Enrolled => (None, Knowledge::Withheld, Knowledge::Withheld),
        };
        let credential = match (&joined, bootstrap.known()) {
            (Some(joined), _) => Some(joined.kubeconfig.credential(&|path| read_file(context.root, path))),
            (None, Some(given)) => Some(credential(context, given, "cluster.kubeconfig", reach).await?),
            (None, None) => None,
        };
        let pins = match &join.bootstrap {
            Bootstrap::Token { trust: Trust::Pins(pins), .. } => Some(pins.clone()),
            _ => None,
        };
        let mut membership = Self { ca, issued, endpoint, credential, pins, ..Self::default() };
        membership.dns = resolver.dns(&membership).await?;

        // Beneath `--root`, a kubelet must not be able to join with a config that is not complete.
        let lacks_dns = awaits_dns(context) && matches!(membership.dns, Knowledge::Withheld);
        let is_complete = !lacks_dns && !join.is_provisional && !matches!(membership.ca, Knowledge::Withheld);
        if joined.is_none() && (!is_complete || matches!(bootstrap, Knowledge::Withheld)) {
            context
                .report
                .warn("--root joins nothing: the first run on the machine adds what the kubelet needs to join");
        } else if joined.is_none() {
            membership.bootstrap =
                bootstrap.and_then(|given| Ok(Knowledge::Known(given.text_for(&given.endpoint(), &join.ca_file))))?;
        }
        if is_complete
            && let Some((joined, endpoint)) = joined.as_ref().zip(membership.endpoint.as_ref())
            && (joined.is_incomplete || !joined.kubeconfig.points_at(endpoint, &join.ca_file))
        {
            membership.repointed = Some(joined.kubeconfig.text_for(endpoint, &join.ca_file));
        }
        let cas = resolver.installed_ca().zip(membership.ca.known());
        let has_new_ca = joined.is_some() && cas.is_some_and(|(installed, wanted)| installed.pem() != wanted.pem());
        membership.is_moving = has_new_ca || membership.repointed.is_some();
        Ok(Self { joined, ..membership })
    }

    /// The kubelet's kubeconfig is a file of the plan, and the node has joined if that keeps its certificate.
    fn enrolled(context: &Context<'_>, join: &Join, issued: Certificates) -> Result<Self, Error> {
        let Knowledge::Known(text) = issued.content(&join.kubeconfig) else {
            return Ok(Self { issued, ..Self::default() });
        };
        let (wanted, read) = (Kubeconfig::parse(&text, join.kubeconfig.as_str())?, |_: &str| None);
        let joined = Joined::read(context.root, join).filter(|_| !issued.replaces_unusable(&join.kubeconfig));
        Ok(Self {
            is_moving: joined.is_some() && context.root.read(&join.kubeconfig)? != Some(text),
            ca: Knowledge::Known(CaBundle::parse(&wanted.ca(&read).unwrap_or_default(), "the config")?),
            endpoint: Some(wanted.endpoint()),
            credential: Some(wanted.credential(&read)),
            joined,
            issued,
            ..Self::default()
        })
    }

    /// The content of a file that holds a part of an issued certificate, or something of the store's.
    pub(crate) fn issued(&self, path: &NodePath) -> Knowledge<Vec<u8>> {
        self.issued.content(path)
    }

    pub(crate) fn endpoint(&self) -> Option<Endpoint> {
        self.endpoint.clone().or_else(|| Some(self.joined.as_ref()?.kubeconfig.endpoint()))
    }

    /// None if the server, its CA or a credential is not known.
    pub(crate) fn api(&self, context: &Context<'_>) -> Result<Option<Api>, Error> {
        let (Some(endpoint), Some(ca), Some(credential)) = (&self.endpoint, self.ca.known(), &self.credential) else {
            return Ok(None);
        };
        Ok(Some(Api::new(endpoint, ca, credential.clone(), &context.plan.hosts)?))
    }

    pub(crate) fn remember(&self, join: Option<&Join>, state: &mut State) {
        // The kubelet is about to register with these or, on a kOps node that is taken over, once did.
        let is_first = state.generation.as_ref().is_none_or(|plan| plan.join.is_none());
        let registers = |join: &&Join| self.joined.is_none() || (is_first && join.bootstrap == Bootstrap::Enrolled);
        if let Some(join) = join.filter(registers) {
            (state.cluster.labels, state.cluster.taints) = (join.labels.clone(), join.taints.clone());
        }
        let discovered =
            |(pins, ca): (Vec<_>, &CaBundle)| DiscoveredCa { pins, pem: String::from_utf8_lossy(ca.pem()).into() };
        state.cluster.ca = self.pins.clone().zip(self.ca.known()).map(discovered);
        // A joined node may go back to a generation that needs it.
        let earlier = state.cluster.dns.take().filter(|_| self.joined.is_some());
        state.cluster.dns = self.dns.known().cloned().or(earlier);
    }
}

fn awaits_dns(context: &Context<'_>) -> bool {
    context.plan.files.values().any(|file| matches!(file.content, Content::AwaitingDns { .. }))
}

pub(crate) fn refuse_new_name(join: &Join, joined: &Joined) -> Result<(), Invalid> {
    match &joined.certificate.node_name {
        Some(name) if *name != join.node_name && !join.node_name.is_empty() => Err(Invalid::new(
            format!("this machine joined as {name}, and a Node cannot be renamed to {}", join.node_name),
            format!("set `node.name: {name}`, or first drain and delete the Node and run `nodeup reset`"),
        )),
        _ => Ok(()),
    }
}

impl Resolver<'_> {
    /// For what only the API server can tell, the answer of a run that may not ask it.
    fn unless_online<T>(&self) -> Option<Knowledge<T>> {
        match self.reach {
            _ if !self.context.root.is_machine() => Some(Knowledge::Withheld),
            Reach::Disk => Some(Knowledge::Pending),
            Reach::Everything => None,
        }
    }

    fn previous(&self) -> Option<&Bootstrap> {
        Some(&self.state.generation.as_ref()?.join.as_ref()?.bootstrap)
    }

    fn installed_ca(&self) -> Option<CaBundle> {
        CaBundle::parse(&self.context.root.read(&self.join.ca_file).ok()??, "").ok()
    }

    /// A joined node does not go back to a command or a server for what it has already read from it,
    /// and does without a file or a variable that has gone.
    async fn read(&self, source: &Source, key: &str, is_installed: bool) -> Result<Option<Knowledge<Vec<u8>>>, Error> {
        let reach = if is_installed { Reach::Disk } else { self.reach };
        let content = sources::read(self.context, source, key, reach).await?;
        Ok(Some(content).filter(|content| !is_installed || content.known().is_some()))
    }

    async fn token_kubeconfig(&self, server: &str, token: &Source) -> Result<Knowledge<Kubeconfig>, Error> {
        if self.joined.is_some() {
            return Ok(Knowledge::Withheld);
        }
        sources::read(self.context, token, "cluster.bootstrapToken", self.reach).await?.and_then(|bytes| {
            let parsed = BootstrapToken::parse(&bytes)
                .map_err(|invalid| Error::Failed(format!("{token} is no token: {invalid}")))?;
            Ok(Knowledge::Known(Kubeconfig::with_token(server, parsed.expose())))
        })
    }

    async fn ca(&self, server: &str, trust: &Trust) -> Result<Knowledge<CaBundle>, Error> {
        let installed = self.installed_ca().filter(|_| self.joined.is_some());
        match trust {
            Trust::Bundle(source) => {
                let is_same = matches!(self.previous(), Some(Bootstrap::Token { trust: old, .. }) if old == trust);
                match self.read(source, "cluster.ca", is_same && installed.is_some()).await? {
                    Some(pem) => pem.and_then(|pem| Ok(Knowledge::Known(CaBundle::parse(&pem, &source.to_string())?))),
                    None => Ok(installed.map_or(Knowledge::Withheld, Knowledge::Known)),
                }
            }
            Trust::Pins(pins) => {
                let kept = match &self.state.cluster.ca {
                    Some(kept) => CaBundle::parse(kept.pem.as_bytes(), "").ok().filter(|_| kept.pins == *pins),
                    None => installed.filter(|ca| ca.pins().any(|pin| pins.contains(&pin))),
                };
                if let Some(answer) = kept.map(Knowledge::Known).or_else(|| self.unless_online()) {
                    return Ok(answer);
                }
                Ok(Knowledge::Known(
                    retry(self.context.plan.timeout.0, async || discover_ca(server, pins).await).await?,
                ))
            }
        }
    }

    async fn given_kubeconfig(
        &self,
        source: &Source,
    ) -> Result<(Option<Endpoint>, Knowledge<CaBundle>, Knowledge<Kubeconfig>), Error> {
        let is_same = self.previous().is_none_or(|previous| *previous == self.join.bootstrap);
        let is_installed = is_same && self.joined.is_some();
        let kubeconfig = match (self.read(source, "cluster.kubeconfig", is_installed).await?, self.joined) {
            (Some(text), _) => text.and_then(|text| Ok(Knowledge::Known(parse_given(&text, source)?)))?,
            (None, joined) => joined.map_or(Knowledge::Withheld, |joined| Knowledge::Known(joined.kubeconfig.clone())),
        };
        let ca = match &kubeconfig {
            Knowledge::Known(kubeconfig) => self.ca_of(kubeconfig, source, is_installed).await?,
            Knowledge::Pending => Knowledge::Pending,
            Knowledge::Withheld => Knowledge::Withheld,
        };
        Ok((kubeconfig.known().map(Kubeconfig::endpoint), ca, kubeconfig))
    }

    async fn ca_of(
        &self,
        given: &Kubeconfig,
        origin: &Source,
        is_installed: bool,
    ) -> Result<Knowledge<CaBundle>, Error> {
        let (source, installed) = (ca_source(given, origin)?, self.installed_ca().filter(|_| is_installed));
        match self.read(&source, "cluster.kubeconfig", installed.is_some()).await? {
            Some(pem) => {
                pem.and_then(|pem| Ok(Knowledge::Known(CaBundle::parse(&pem, &format!("the kubeconfig in {origin}"))?)))
            }
            None => Ok(installed.map_or(Knowledge::Withheld, Knowledge::Known)),
        }
    }

    /// Read at join and kept. Before the join it is kept only for the same cluster.
    async fn dns(&self, membership: &Membership) -> Result<Knowledge<ClusterDns>, Error> {
        if !awaits_dns(self.context) {
            return Ok(Knowledge::Withheld);
        }
        let is_same_cluster = self.joined.is_some() || self.previous() == Some(&self.join.bootstrap);
        let kept = self.state.cluster.dns.clone().filter(|_| is_same_cluster);
        if let Some(answer) = kept.map(Knowledge::Known).or_else(|| self.unless_online()) {
            return Ok(answer);
        }
        let Some(api) = membership.api(self.context)? else { return Ok(Knowledge::Pending) };
        Ok(Knowledge::Known(retry(self.context.plan.timeout.0, async || api.cluster_dns().await).await?))
    }
}
