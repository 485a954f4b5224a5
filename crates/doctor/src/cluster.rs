//! The way into the cluster: its names, its clock, its CA, the credential and the node's name.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nodeup_cluster::{Api, CaBundle, Credential, Endpoint, Error as ApiError, Hosts, Kubeconfig, discover_ca};
use nodeup_engine::resolve::{check_skew, identity_request, read_source};
use nodeup_engine::{Context, Error};
use nodeup_fetch::describe;
use nodeup_host::facts;
use nodeup_identity::{
    KubeletIdentity, ca_source, credential_of, endpoint_for_kubelet, own_credential, parse_kubeconfig,
    planned_kubeconfig, read_file,
};
use nodeup_plan::{Bootstrap, Content, Issued, Join, Reach, Source, Trust};
use nodeup_types::{BootstrapToken, Secret};
use reqwest::{Proxy, Url};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

use crate::check::TIME_LIMIT;
use crate::target::Target;
use crate::{Check, Verdict};

/// Certificates are backdated by this much, and kops-controller's tokens last as long.
const FATAL_SKEW: Duration = Duration::from_secs(300);
const NOTABLE_SKEW: Duration = Duration::from_secs(30);
const API_SERVER: &str = "api-server";
const CREDENTIAL: &str = "credential";
const NODE_NAME: &str = "node-name";
const EKS_ENDPOINT_REMEDY: &str = "check `spec.cluster.apiServerEndpoint`. A private endpoint needs the VPC's DNS, \
    and a cluster security group that admits this node on port 443; a public one needs a route out, from an address \
    that the cluster allows";

struct Checker<'a> {
    context: &'a Context<'a>,
    join: &'a Join,
    joined: Option<KubeletIdentity>,
    hosts: &'a Hosts,
}

pub(super) async fn check(context: &Context<'_>, target: &Target) -> Vec<Check> {
    let (plan, mut checks) = (context.plan, Vec::new());
    let hosts: Hosts = target.hosts.clone().into_iter().chain(plan.hosts.clone()).collect();
    let enrolment = plan.enrolment.iter().map(|enrolment| &enrolment.server);
    let mut lead = None;
    let controllers: BTreeSet<&String> = target.controllers.iter().chain(enrolment).collect();
    for url in &controllers {
        if let Ok(said) = measure_clock("kops-controller", &Endpoint::at(url), &hosts, &mut checks).await {
            checks.push(Check::ok("kops-controller", format!("{url} answers")));
            lead = lead.or(said);
        }
    }
    // A node needs only one of them.
    if checks.iter().any(|check| check.name == "kops-controller" && check.verdict == Verdict::Ok) {
        checks.iter_mut().filter(|check| check.verdict == Verdict::Failed).for_each(|it| it.verdict = Verdict::Warning);
    }
    match &plan.join {
        Some(join) if join.awaits_kubeadm() => {
            checks.push(Check::skipped(API_SERVER, "kubeadm has not joined this machine yet"));
        }
        Some(join) => {
            let checker = Checker { context, join, joined: KubeletIdentity::read(context.root, join), hosts: &hosts };
            lead = checker.check(&mut checks).await.or(lead);
        }
        None => checks.push(Check::skipped(API_SERVER, "no config names one")),
    }
    checks.push(clock(lead));
    checks
}

/// Finds a server, and how far our clock leads its. A wrong clock breaks TLS, so this trusts anyone, and sends
/// no credential.
async fn measure_clock(
    name: &'static str,
    Endpoint { server: url, proxy_url, .. }: &Endpoint,
    hosts: &Hosts,
    checks: &mut Vec<Check>,
) -> Result<Option<time::Duration>, ()> {
    let host = Url::parse(url).ok().and_then(|url| url.host_str().map(str::to_owned)).unwrap_or_default();
    let mut builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    if let Some(proxy) = proxy_url.as_ref().and_then(|url| Proxy::all(&*String::from_utf8_lossy(url.expose())).ok()) {
        builder = builder.proxy(proxy);
    } else if host.trim_matches(['[', ']']).parse::<IpAddr>().is_err() {
        let addresses = match hosts.get(&host).filter(|known| !known.is_empty()) {
            Some(known) => known.iter().map(|address| SocketAddr::new(*address, 0)).collect(),
            None => look_up(&host).await.map_err(|check| checks.push(check))?,
        };
        let listed: BTreeSet<String> = addresses.iter().map(|address| address.ip().to_string()).collect();
        checks.push(Check::ok("dns", format!("{host} is {}", Vec::from_iter(listed).join(", "))));
        builder = builder.resolve_to_addrs(&host, &addresses);
    }
    let builder = builder.tls_danger_accept_invalid_certs(true).timeout(TIME_LIMIT);
    let response = async { builder.build()?.get(format!("{}/version", url.trim_end_matches('/'))).send().await }.await;
    let response = response.map_err(|error| {
        let remedy = "check its address and port, the routes and the firewall, and that it runs";
        checks.push(Check::failed(name, format!("cannot reach {url}: {}", describe(error)), remedy));
    })?;
    let date = response.headers().get("date").and_then(|date| date.to_str().ok());
    Ok(date.and_then(|date| OffsetDateTime::parse(date, &Rfc2822).ok()).map(|date| OffsetDateTime::now_utc() - date))
}

async fn look_up(host: &str) -> Result<Vec<SocketAddr>, Check> {
    let cause = match tokio::time::timeout(TIME_LIMIT, tokio::net::lookup_host((host, 0))).await {
        Ok(Ok(addresses)) => return Ok(addresses.collect()),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no name server answers".into(),
    };
    let remedy = "check the name, the servers in /etc/resolv.conf, and that the record exists in this network";
    Err(Check::failed("dns", format!("cannot look up {host}: {cause}"), remedy))
}

fn clock(lead: Option<time::Duration>) -> Check {
    let Some(lead) = lead else { return Check::skipped("clock", "no server has told the time") };
    let side = if lead.is_positive() { "ahead of" } else { "behind" };
    let message = format!("this machine's clock is {}s {side} the cluster's", lead.whole_seconds().abs());
    let remedy = "turn on time synchronization, as with `timedatectl set-ntp true`, and let it reach its servers";
    match lead.unsigned_abs() {
        skew if skew >= FATAL_SKEW => {
            Check::failed("clock", message + ", so certificates seem not to be valid", remedy)
        }
        skew if skew >= NOTABLE_SKEW => Check::warning("clock", message, remedy),
        _ => Check::ok("clock", "it agrees with the cluster's"),
    }
}

impl Checker<'_> {
    /// Gives how far our clock leads the API server's, if that has told the time.
    async fn check(&self, checks: &mut Vec<Check>) -> Option<time::Duration> {
        let mut lead = None;
        if self.connect(checks, &mut lead).await.is_none() {
            checks.push(Check::skipped(CREDENTIAL, "the API server cannot be asked"));
        }
        if !checks.iter().any(|check| check.name == NODE_NAME) {
            checks.push(Check::skipped(NODE_NAME, "the API server cannot be asked"));
        }
        lead
    }

    /// Finds the server and its CA, and logs in. None if it does not get that far.
    async fn connect(&self, checks: &mut Vec<Check>, lead: &mut Option<time::Duration>) -> Option<()> {
        let failed = |error: Error| Check::failed(API_SERVER, error.to_string(), "check `cluster` in the config");
        let given = self.kubeconfig().await.map_err(|error| checks.push(failed(error))).ok()?;
        let endpoint = match (&self.join.bootstrap, self.issued(), &given) {
            (Bootstrap::Token { server, .. } | Bootstrap::Founder { server }, ..) | (_, Some((server, _)), _) => {
                Endpoint::at(server)
            }
            (.., given) => endpoint_for_kubelet(given.as_ref()?.endpoint(), self.context.plan),
        };
        let server = &endpoint.server;
        let measured = measure_clock(API_SERVER, &endpoint, self.hosts, checks).await;
        if let Some(check) = checks.last_mut().filter(|_| measured.is_err() && self.join.iam_kubeconfig().is_some()) {
            check.remedy = Some(EKS_ENDPOINT_REMEDY.into());
        }
        *lead = measured.ok()?;
        let trusted = async {
            let ca = self.ca(server, given.as_ref()).await?;
            match Api::new(&endpoint, &ca, Credential::Anonymous, self.hosts)?.version().await {
                Err(error @ (ApiError::Untrusted { .. } | ApiError::Unreachable { .. } | ApiError::Starting(_))) => {
                    Err(Error::from(error))
                }
                _ => Ok(ca),
            }
        };
        let ca = trusted.await.map_err(|error| checks.push(failed(error))).ok()?;
        checks.push(Check::ok(API_SERVER, format!("{server} answers, and the CA vouches for it")));
        self.log_in(&endpoint, &ca, given, checks).await;
        Some(())
    }

    fn issued(&self) -> Option<(&String, &String)> {
        match &self.context.plan.files.get(&self.join.kubeconfig)?.content {
            Content::Issued { part: Issued::Kubeconfig { server, ca }, .. } => Some((server, ca)),
            _ => None,
        }
    }

    fn planned(&self) -> Result<(Kubeconfig, CaBundle), Error> {
        Ok(planned_kubeconfig(self.context.root, self.context.plan, self.join)?)
    }

    async fn read(&self, source: &Source, key: &str) -> Result<Vec<u8>, Error> {
        Ok(read_source(self.context, source, key, Reach::Network).await?.known().cloned().unwrap_or_default())
    }

    /// A joined node does without a source that has gone.
    async fn kubeconfig(&self) -> Result<Option<Kubeconfig>, Error> {
        let own = || KubeletIdentity::read_even_if_expired(self.context.root, self.join);
        let source = match &self.join.bootstrap {
            Bootstrap::Kubeconfig(source) | Bootstrap::Direct(source) => source,
            Bootstrap::Kubeadm => return Ok(own().map(|it| it.kubeconfig)),
            Bootstrap::Iam { .. } => return Ok(Some(self.planned()?.0)),
            _ => return Ok(None),
        };
        match (self.read(source, "cluster.kubeconfig").await, &self.joined) {
            (Err(_), Some(joined)) => Ok(Some(joined.kubeconfig.clone())),
            (text, _) => Ok(Some(parse_kubeconfig(&text?, source)?)),
        }
    }

    async fn ca(&self, server: &str, given: Option<&Kubeconfig>) -> Result<CaBundle, Error> {
        let root = self.context.root;
        let installed = || root.read(&self.join.ca_file).ok().flatten().filter(|_| self.joined.is_some());
        let read = async |source: &Source, key| self.read(source, key).await.or_else(|error| installed().ok_or(error));
        let pem = match &self.join.bootstrap {
            Bootstrap::Token { trust: Trust::Pins(pins), .. } => {
                match self.context.state.cluster.ca.as_ref().filter(|kept| kept.pins == *pins) {
                    Some(kept) => kept.pem.clone().into_bytes(),
                    None => return Ok(discover_ca(server, pins).await?),
                }
            }
            Bootstrap::Token { trust: Trust::Bundle(source), .. } => read(source, "cluster.ca").await?,
            Bootstrap::Kubeconfig(origin) | Bootstrap::Direct(origin) => match given {
                Some(given) => read(&ca_source(given, origin)?, "cluster.kubeconfig").await?,
                None => Vec::new(),
            },
            Bootstrap::Kubeadm => given.and_then(|own| own.ca(&|path| read_file(root, path))).unwrap_or_default(),
            Bootstrap::Iam { .. } => return Ok(self.planned()?.1),
            Bootstrap::Founder { .. } => installed().unwrap_or_default(),
            Bootstrap::Enrolled => self.issued().map(|(_, ca)| ca.clone().into_bytes()).unwrap_or_default(),
        };
        Ok(CaBundle::parse(&pem, "the config")?)
    }

    /// None for a kOps node that has no certificate.
    async fn credential(&self, given: Option<Kubeconfig>) -> Result<Option<(Credential, &str)>, Error> {
        let own = |kubeconfig| own_credential(self.context.root, self.context.plan, kubeconfig);
        Ok(match (&self.joined, &self.join.bootstrap) {
            (Some(joined), _) => Some(match own(&joined.kubeconfig) {
                token @ Credential::Token(_) => (token, "the kubelet's token"),
                plugin @ Credential::Plugin(_) => (plugin, "what the kubelet's exec plugin gives"),
                certificate => (certificate, "the kubelet's certificate"),
            }),
            (None, Bootstrap::Kubeadm) => None,
            (None, Bootstrap::Iam { .. }) => given.as_ref().map(|given| (own(given), "this machine's IAM role")),
            (None, Bootstrap::Token { token, .. }) => {
                let token = BootstrapToken::parse(&self.read(token, "cluster.bootstrapToken").await?)?;
                Some((Credential::Token(Secret::new(token.expose())), "the bootstrap token"))
            }
            (None, _) => {
                let Some(given) = &given else { return Ok(None) };
                let request = identity_request(self.context);
                Some(match credential_of(&request, given, "cluster.kubeconfig").await? {
                    credential if !self.join.is_direct() => (credential, "the bootstrap kubeconfig"),
                    Credential::Anonymous => (own(given), "the config's kubeconfig"),
                    credential => (credential, "the config's kubeconfig"),
                })
            }
        })
    }

    async fn log_in(&self, server: &Endpoint, ca: &CaBundle, given: Option<Kubeconfig>, checks: &mut Vec<Check>) {
        let has_expired =
            self.joined.is_none() && KubeletIdentity::read_even_if_expired(self.context.root, self.join).is_some();
        if has_expired {
            let remedy = match self.join.bootstrap {
                Bootstrap::Kubeadm => "check the clock; then run `kubeadm reset`, and join again",
                _ => "check the clock; then run nodeup, which joins again with the config's credential",
            };
            checks.push(Check::failed(CREDENTIAL, "the kubelet's certificate has expired", remedy));
        }
        let accepted = async {
            let Some((credential, what)) = self.credential(given).await? else { return Ok(None) };
            let mut api = Api::new(server, ca, credential, self.hosts)?;
            if self.join.is_direct() {
                api = api.with_token_for("the kubelet");
                api.user().await?.map_or(Ok(()), |user| user.check_is_node(&self.join.node_name))?;
            }
            Ok::<_, Error>(Some((api.version().await?, api, what)))
        };
        match accepted.await {
            Ok(Some((version, api, what))) => {
                checks.push(Check::ok(CREDENTIAL, format!("the API server accepts {what}")));
                let skew = check_skew(&self.join.kubelet_version, &version).err();
                let skew = skew.filter(|_| !self.join.allow_skew);
                checks.extend(skew.map(|invalid| Check::failed("version", invalid.cause, invalid.remedy)));
                checks.extend(self.name(&api).await);
                checks.extend(self.pending_request(&api).await);
            }
            Ok(None) => checks.push(Check::skipped(CREDENTIAL, "the kubelet has no certificate yet")),
            Err(error) => checks.push(Check::failed(CREDENTIAL, error.to_string(), "check the config's credential")),
        }
    }

    async fn pending_request(&self, api: &Api) -> Option<Check> {
        let pending = api.pending_requests(&self.join.node_name).await.ok()?;
        let request = pending.iter().find(|request| request.is_serving == self.joined.is_some())?;
        let (message, remedy) = (
            format!("nobody has approved the kubelet's certificate request {}", request.name),
            format!("run `kubectl certificate approve {}`, and see to what should approve such requests", request.name),
        );
        Some(match request.is_serving {
            true => Check::warning("approval", message + ", so `kubectl logs` and `exec` may fail", remedy),
            false => Check::failed("approval", message, remedy),
        })
    }

    async fn name(&self, api: &Api) -> Vec<Check> {
        let name = &self.join.node_name;
        if let Some(Err(invalid)) = self.joined.as_ref().map(|it| it.check_name(self.join)) {
            return vec![Check::failed(NODE_NAME, invalid.cause, invalid.remedy)];
        }
        let node = match api.node(name).await {
            Ok(node) => node,
            Err(error) if error.is_not_found() && self.joined.is_some() => {
                let message = format!("this machine has joined, but there is no Node {name}");
                return vec![Check::failed(NODE_NAME, message, "restart the kubelet, which registers as it starts")];
            }
            Err(error) if error.is_not_found() => return vec![Check::ok(NODE_NAME, format!("{name} is free"))],
            Err(error) => return vec![Check::skipped(NODE_NAME, error.to_string())],
        };
        let is_ours = facts::boot_id(self.context.root).is_some_and(|id| id == node.boot_id);
        let remedy =
            format!("give this machine another name or, if that one is gone, run `kubectl delete node {name}`");
        match (is_ours, node.why_not_ready) {
            (true, None) => vec![Check::ok(NODE_NAME, format!("{name} is this machine, and is Ready"))],
            (true, Some(why)) => {
                let remedy = "see the network add-on's pod on this node, and `journalctl -u kubelet`";
                let not_ready = Check::warning("ready", format!("{name} is not Ready: {why}"), remedy);
                vec![Check::ok(NODE_NAME, format!("{name} is this machine")), not_ready]
            }
            (false, _) if self.joined.is_some() => {
                let message = format!("the last report of {name} is from another machine, or from before this boot");
                let remedy = "if the kubelet has been up for a minute, look for a clone of this machine";
                vec![Check::warning(NODE_NAME, message, remedy)]
            }
            (false, None) => vec![Check::failed(NODE_NAME, format!("another machine is Ready as {name}"), remedy)],
            (false, Some(_)) => {
                let message =
                    format!("a Node {name} exists, and this machine would inherit its labels, taints and pods");
                vec![Check::warning(NODE_NAME, message, remedy)]
            }
        }
    }
}
