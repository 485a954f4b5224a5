//! The certificates that a node asks kops-controller for. It answers 409 while the node is Ready or, on OpenStack,
//! while its Node exists.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use futures_util::future::try_join_all;
use nodeup_cloud::Provider;
use nodeup_cluster::{CaBundle, Controller, ControllerSettings, Keypair, PrivateKey};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Cloud, Enrolment, Signer};
use nodeup_types::UnitName;

use super::Certificates;
use super::held::{Held, Standing};
use crate::Error;
use crate::context::Context;
use crate::membership::Reach;
use crate::sources::Knowledge;

type Issued = BTreeMap<String, Keypair>;

/// What one certificate has to be.
struct Expected<'a> {
    signer: &'a Signer,
    trusted: CaBundle,
    common_name: Option<String>,
}

type Wanted<'a> = (Held<'a>, Expected<'a>);

pub(super) async fn gather(context: &Context<'_>, reach: Reach, certificates: &mut Certificates) -> Result<(), Error> {
    let Some(enrolment) = &context.plan.enrolment else { return Ok(()) };
    let mut all = Vec::new();
    for (name, signer) in &enrolment.certificates {
        let trusted = CaBundle::parse(signer.bundle.as_bytes(), &format!("the config, for {},", signer.name))?;
        let expected = Expected { signer, trusted, common_name: common_name(name, &enrolment.node_name) };
        all.extend(Held::find(context, name, |keypair| expected.judge(keypair)).map(|held| (held, expected)));
    }
    let wanting: Vec<&Wanted<'_>> = all.iter().filter(|(held, _)| held.complaint().is_some()).collect();
    let is_machine = context.root.is_machine();
    let mut fresh = Issued::new();
    if is_machine && reach == Reach::Everything && !wanting.is_empty() {
        fresh = renew(context, enrolment, &wanting).await?;
    } else if !is_machine && wanting.iter().any(|(held, _)| held.usable().is_none()) {
        context.report.warn("--root joins nothing: the first run on the machine asks for its certificates");
    }
    for (held, _) in &all {
        let unknown = if is_machine { Knowledge::Pending } else { Knowledge::Withheld };
        certificates.add(held, fresh.get(held.name).or(held.usable()).map_or(unknown, Knowledge::Known));
    }
    Ok(())
}

impl Expected<'_> {
    fn judge(&self, keypair: Keypair) -> Standing {
        let Signer { name: signer, keypair_id, .. } = self.signer;
        let Some(signed_by) = keypair.signer_in(&self.trusted) else {
            return Standing::Unfit(format!("is not signed by the config's {signer}"));
        };
        if let Some(expected) = self.common_name.as_ref().filter(|expected| **expected != keypair.common_name) {
            return Standing::Unfit(format!("is for {}, and not for {expected}", keypair.common_name));
        }
        let is_superseded = signed_by != *keypair_id && self.trusted.serial_numbers().any(|id| id == *keypair_id);
        match Standing::by_age(keypair) {
            Standing::Good(keypair) if is_superseded => {
                Standing::Due(keypair, format!("is signed by an earlier key of {signer}"))
            }
            standing => standing,
        }
    }

    /// A certificate that would be refused on disk must not be written, or each run would replace it.
    fn check(&self, name: &str, issued: &Issued) -> Result<(), Error> {
        let (amiss, remedy) = match issued.get(name).map(|keypair| self.judge(keypair.clone())) {
            Some(Standing::Expired(amiss)) => (amiss, "check the clock"),
            Some(Standing::Unfit(amiss)) => (amiss, "check the machine's name, and that its config is current"),
            _ => return Ok(()),
        };
        Err(Error::Failed(format!("the certificate {name} that kops-controller issued {amiss}; {remedy}")))
    }
}

/// The subject that kOps gives to each name.
fn common_name(name: &str, node: &str) -> Option<String> {
    match name {
        "kubelet" if !node.is_empty() => Some(format!("system:node:{node}")),
        "kubelet-server" if !node.is_empty() => Some(node.to_owned()),
        "kube-proxy" | "kube-router" => Some(format!("system:{name}")),
        "etcd-client-cilium" => Some("cilium".into()),
        _ => None,
    }
}

/// Gives all of them or, if those on disk still work and the controller will not renew them, none.
async fn renew(context: &Context<'_>, enrolment: &Enrolment, wanting: &[&Wanted<'_>]) -> Result<Issued, Error> {
    let complaints = wanting.iter().filter_map(|(held, _)| held.complaint()).collect::<Vec<_>>().join(", ");
    if wanting.iter().all(|(held, _)| held.usable().is_some()) {
        return Ok(ask(context, enrolment, wanting, Duration::ZERO).await.unwrap_or_else(|error| {
            context.report.warn(format!("{complaints}; replace this node in time, since renewing failed: {error}"));
            Issued::new()
        }));
    }
    for complaint in wanting.iter().filter_map(|(held, _)| held.complaint().filter(|_| !held.is_missing())) {
        context.report.warn(format!("{complaint}, so a new one is asked for"));
    }
    match ask(context, enrolment, wanting, context.plan.timeout.0).await {
        Err(Error::Cluster(error)) if error.is_already_registered() => {
            let remedy = match enrolment.cloud {
                Cloud::OpenStack => {
                    "Then run nodeup again, or else replace the node with `kops rolling-update cluster`"
                }
                _ => "Replace the node with `kops rolling-update cluster`, or stop the kubelet and run nodeup again",
            };
            Err(Error::AlreadyRegistered(format!("nothing was changed: {complaints}, and {error}. {remedy}")))
        }
        outcome => outcome,
    }
}

async fn ask(
    context: &Context<'_>,
    enrolment: &Enrolment,
    wanting: &[&Wanted<'_>],
    patience: Duration,
) -> Result<Issued, Error> {
    let keys = try_join_all(wanting.iter().map(|_| PrivateKey::generate())).await?;
    let keys = wanting.iter().zip(keys).map(|((held, expected), key)| (held.name, (key, expected.signer))).collect();
    let provider = Provider::new(enrolment.cloud, patience);
    let settings = ControllerSettings {
        cluster_name: enrolment.cluster_name.clone(),
        servers: vec![enrolment.server.clone()],
        tls_server_name: None,
        ca: enrolment.ca.clone(),
        hosts: context.plan.hosts.clone(),
        patience,
    };
    let controller = Controller::new(&provider, settings)?;
    let attempt = async || match controller.certificates(&keys).await {
        Err(error) if error.is_already_registered() && !keeps_node_ready(wanting).await => match enrolment.cloud {
            Cloud::OpenStack => Err(Setback::NodeExists(enrolment.node_name.clone())),
            _ => Err(Setback::StaleNode),
        },
        outcome => outcome.map_err(Setback::Final),
    };
    let issued = retry(patience, attempt).await.map_err(|setback| match setback {
        Setback::Final(error) => error.into(),
        Setback::NodeExists(_) => Error::Failed(setback.to_string()),
        Setback::StaleNode => Error::Failed(format!(
            "{setback}; if it stays Ready, another machine has registered as {}",
            enrolment.node_name
        )),
    })?;
    wanting.iter().try_for_each(|(held, expected)| expected.check(held.name, &issued))?;
    Ok(issued)
}

/// A kubelet that is down, or that the API server no longer knows, lets its Node go NotReady within a minute.
async fn keeps_node_ready(wanting: &[&Wanted<'_>]) -> bool {
    if wanting.iter().any(|(held, _)| held.name == "kubelet" && matches!(held.standing, Standing::Expired(_))) {
        return false;
    }
    let Ok(systemd) = Systemd::connect().await else { return false };
    systemd.status(&UnitName::fixed("kubelet.service")).await.is_ok_and(|status| status.is_active())
}

enum Setback {
    StaleNode,
    /// On OpenStack the Node of this name is in the way, Ready or not, until someone deletes it.
    NodeExists(String),
    /// The controller's client has already been as patient as it may be.
    Final(nodeup_cluster::Error),
}

impl Retryable for Setback {
    fn is_retryable(&self) -> bool {
        matches!(self, Self::StaleNode | Self::NodeExists(_))
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl fmt::Display for Setback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StaleNode => formatter.write_str(
                "kops-controller issues no certificate (409) until this machine's Node, which has no working kubelet, \
                 goes NotReady",
            ),
            Self::NodeExists(name) => write!(
                formatter,
                "on OpenStack, kops-controller issues no certificate (409) while this machine's Node exists; \
                 stop the kubelet, and run `kubectl delete node {name}`"
            ),
            Self::Final(error) => error.fmt(formatter),
        }
    }
}
