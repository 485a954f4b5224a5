//! The certificates that a node asks kops-controller for. It answers 409 while the node is Ready or, on OpenStack,
//! while its Node exists.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use nodeup_cloud::Provider;
use nodeup_cluster::{CaBundle, Controller, ControllerSettings, Keypair, PrivateKey};
use nodeup_fetch::{Retryable, retry};
use nodeup_host::systemd::Systemd;
use nodeup_plan::{Cloud, Enrolment, Lookup, Reach, Signer};
use nodeup_types::UnitName;

use super::files::Certificates;
use super::on_disk::{OnDisk, Validity};
use crate::{Error, Request};

type Issued = BTreeMap<String, Keypair>;

/// What one certificate has to be.
struct Expected<'a> {
    signer: &'a Signer,
    trusted: CaBundle,
    common_name: Option<String>,
}

type Wanted<'a> = (OnDisk<'a>, Expected<'a>);

pub(super) async fn resolve(request: &Request<'_>, certificates: &mut Certificates) -> Result<(), Error> {
    let Some(enrolment) = &request.plan.enrolment else { return Ok(()) };
    let mut all = Vec::new();
    for (name, signer) in &enrolment.certificates {
        let trusted = CaBundle::parse(signer.bundle.as_bytes(), &format!("the config, for {},", signer.name))?;
        let expected = Expected { signer, trusted, common_name: common_name(name, &enrolment.node_name) };
        all.extend(OnDisk::find(request, name, |keypair| expected.judge(keypair)).map(|on_disk| (on_disk, expected)));
    }
    let to_renew: Vec<&Wanted<'_>> = all.iter().filter(|(on_disk, _)| on_disk.problem().is_some()).collect();
    let is_machine = request.root.is_machine();
    let mut fresh = Issued::new();
    if is_machine && request.reach == Reach::Network && !to_renew.is_empty() {
        fresh = renew(request, enrolment, &to_renew).await?;
    } else if !is_machine && to_renew.iter().any(|(on_disk, _)| on_disk.usable().is_none()) {
        (request.warn)("--root joins nothing: the first run on the machine asks for its certificates".into());
    }
    for (on_disk, _) in &all {
        let unknown = if is_machine { Lookup::Pending } else { Lookup::Skipped };
        certificates.add(on_disk, fresh.get(on_disk.name).or(on_disk.usable()).map_or(unknown, Lookup::Known));
    }
    Ok(())
}

impl Expected<'_> {
    fn judge(&self, keypair: Keypair) -> Validity {
        let Signer { name: signer, keypair_id, .. } = self.signer;
        let Some(signed_by) = keypair.signer_in(&self.trusted) else {
            return Validity::Invalid(format!("is not signed by the config's {signer}"));
        };
        if let Some(expected) = self.common_name.as_ref().filter(|expected| **expected != keypair.common_name) {
            return Validity::Invalid(format!("is for {}, and not for {expected}", keypair.common_name));
        }
        let is_superseded = signed_by != *keypair_id && self.trusted.serial_numbers().any(|id| id == *keypair_id);
        match Validity::by_age(keypair) {
            Validity::Good(keypair) if is_superseded => {
                Validity::DueForRenewal(keypair, format!("is signed by an earlier key of {signer}"))
            }
            validity => validity,
        }
    }

    /// A certificate that would be refused on disk must not be written, or each run would replace it.
    fn check(&self, name: &str, issued: &Issued) -> Result<(), Error> {
        let (problem, remedy) = match issued.get(name).map(|keypair| self.judge(keypair.clone())) {
            Some(Validity::Expired(problem)) => (problem, "check the clock"),
            Some(Validity::Invalid(problem)) => (problem, "check the machine's name, and that its config is current"),
            _ => return Ok(()),
        };
        Err(Error::Failed(format!("the certificate {name} that kops-controller issued {problem}; {remedy}")))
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
async fn renew(request: &Request<'_>, enrolment: &Enrolment, to_renew: &[&Wanted<'_>]) -> Result<Issued, Error> {
    let problems = to_renew.iter().filter_map(|(on_disk, _)| on_disk.problem()).collect::<Vec<_>>().join(", ");
    if to_renew.iter().all(|(on_disk, _)| on_disk.usable().is_some()) {
        return Ok(ask(request, enrolment, to_renew, Duration::ZERO).await.unwrap_or_else(|error| {
            (request.warn)(format!("{problems}; replace this node in time, since renewing failed: {error}"));
            Issued::new()
        }));
    }
    for problem in to_renew.iter().filter_map(|(on_disk, _)| on_disk.problem().filter(|_| !on_disk.is_missing())) {
        (request.warn)(format!("{problem}, so a new one is asked for"));
    }
    match ask(request, enrolment, to_renew, request.plan.timeout.0).await {
        Err(Error::AlreadyRegistered(error)) => {
            let remedy = match enrolment.cloud {
                Cloud::OpenStack => {
                    "Then run nodeup again, or else replace the node with `kops rolling-update cluster`"
                }
                _ => "Replace the node with `kops rolling-update cluster`, or stop the kubelet and run nodeup again",
            };
            Err(Error::AlreadyRegistered(format!("nothing was changed: {problems}, and {error}. {remedy}")))
        }
        outcome => outcome,
    }
}

async fn ask(
    request: &Request<'_>,
    enrolment: &Enrolment,
    to_renew: &[&Wanted<'_>],
    time_limit: Duration,
) -> Result<Issued, Error> {
    let keys = try_join_all(to_renew.iter().map(|_| PrivateKey::generate())).await?;
    let keys =
        to_renew.iter().zip(keys).map(|((on_disk, expected), key)| (on_disk.name, (key, expected.signer))).collect();
    let provider = Provider::new(enrolment.cloud, time_limit);
    let settings = ControllerSettings {
        cluster_name: enrolment.cluster_name.clone(),
        servers: vec![enrolment.server.clone()],
        tls_server_name: None,
        ca: enrolment.ca.clone(),
        hosts: request.plan.hosts.clone(),
        time_limit,
    };
    let controller = Controller::new(&provider, settings)?;
    let attempt = async || match controller.certificates(&keys).await {
        Err(error) if error.is_already_registered() && !keeps_node_ready(to_renew).await => match enrolment.cloud {
            Cloud::OpenStack => Err(Failure::NodeExists(enrolment.node_name.clone())),
            _ => Err(Failure::StaleNode),
        },
        outcome => outcome.map_err(Failure::Final),
    };
    let issued = retry(time_limit, attempt).await.map_err(|failure| match failure {
        Failure::Final(error) => error.into(),
        Failure::NodeExists(_) => Error::Failed(failure.to_string()),
        Failure::StaleNode => Error::Failed(format!(
            "{failure}; if it stays Ready, another machine has registered as {}",
            enrolment.node_name
        )),
    })?;
    to_renew.iter().try_for_each(|(on_disk, expected)| expected.check(on_disk.name, &issued))?;
    Ok(issued)
}

/// A kubelet that is down, or that the API server no longer knows, lets its Node go NotReady within a minute.
async fn keeps_node_ready(to_renew: &[&Wanted<'_>]) -> bool {
    if to_renew.iter().any(|(on_disk, _)| on_disk.name == "kubelet" && matches!(on_disk.validity, Validity::Expired(_)))
    {
        return false;
    }
    let Ok(systemd) = Systemd::connect().await else { return false };
    systemd.status(&UnitName::fixed("kubelet.service")).await.is_ok_and(|status| status.is_active())
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(
        "kops-controller issues no certificate (409) until this machine's Node, which has no working kubelet, \
         goes NotReady"
    )]
    StaleNode,
    /// On OpenStack the Node of this name is in the way, Ready or not, until someone deletes it.
    #[error(
        "on OpenStack, kops-controller issues no certificate (409) while this machine's Node exists; \
         stop the kubelet, and run `kubectl delete node {0}`"
    )]
    NodeExists(String),
    /// The controller's client has already retried it for as long as it may.
    #[error(transparent)]
    Final(nodeup_cluster::Error),
}

impl Retryable for Failure {
    fn is_retryable(&self) -> bool {
        matches!(self, Self::StaleNode | Self::NodeExists(_))
    }

    fn is_costly(&self) -> bool {
        true
    }
}
