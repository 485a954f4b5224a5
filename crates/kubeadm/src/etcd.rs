//! The cluster's etcd, as this node's API server reaches it.

use nodeup_cluster::{Api, Etcd, EtcdMember};
use nodeup_host::Root;
use nodeup_identity::read_file;
use nodeup_plan::Plan;

use crate::manifest::{API_SERVER, ETCD, bracketed};
use crate::{Error, Manifest};

pub(crate) struct Members {
    pub(crate) client: Etcd,
    /// This node's own member has this URL, or is going to. None if etcd is external to kubeadm.
    peer_url: Option<String>,
    name: String,
}

impl Members {
    /// With `api`, the other control planes' members can answer in place of this node's own.
    pub(crate) async fn connect(root: &Root, plan: &Plan, api: Option<&Api>) -> Result<Self, Error> {
        let unknown = || Error::Failed(format!("{} names no etcd", Manifest::path(API_SERVER)));
        let server = Manifest::read(root, API_SERVER).ok_or_else(unknown)?;
        let mut endpoints =
            Vec::from_iter(server.flag("etcd-servers").ok_or_else(unknown)?.split(',').map(String::from));
        let others = match api {
            Some(api) => api.etcd_endpoints().await?,
            None => Vec::new(),
        };
        let peer_url = match Manifest::read(root, ETCD) {
            Some(own) => own.flag("initial-advertise-peer-urls").map(str::to_owned),
            None if others.is_empty() => None,
            None => server.address().map(|(host, _)| format!("https://{}:2380", bracketed(host))),
        };
        endpoints.extend(others);
        let read = |flag: &str| read_file(root, server.flag(flag)?);
        let identity = read("etcd-certfile").zip(read("etcd-keyfile")).map(|pair| [pair.0, pair.1].join(&b'\n'));
        let client = Etcd::new(endpoints, &read("etcd-cafile").unwrap_or_default(), identity.as_deref())?;
        Ok(Self { client, peer_url, name: plan.node_name().unwrap_or_default().into() })
    }

    pub(crate) fn is_external(&self) -> bool {
        self.peer_url.is_none()
    }

    /// This node's own member if it has one, and the others.
    pub(crate) async fn own_and_others(&self) -> Result<(Option<EtcdMember>, Vec<EtcdMember>), Error> {
        let mut others = self.client.members().await?;
        let own = others.iter().position(|member| self.peer_url.iter().any(|url| member.peer_urls.contains(url)));
        // A restore from a snapshot, or a machine that had this name before, may have given it another URL.
        let own = own.or_else(|| others.iter().position(|member| member.name == self.name));
        Ok((own.map(|index| others.remove(index)), others))
    }

    pub(crate) async fn check_every_member(&self) -> Result<(), Error> {
        if self.is_external() {
            for url in self.client.endpoints() {
                self.client.check(url).await?;
            }
            return Ok(());
        }
        self.check(&self.client.members().await?).await
    }

    pub(crate) async fn check(&self, members: &[EtcdMember]) -> Result<(), Error> {
        let faults = Vec::from_iter(self.client.faults(members).await.into_iter().flatten());
        if faults.is_empty() {
            return Ok(());
        }
        let remedy = "bring it back or, if its machine is gone, run `etcdctl member remove` in another etcd pod";
        Err(Error::NotYet(format!("{}; {remedy}", faults.join(", and "))))
    }

    /// Removes a member through the `others`, which are healthy, and checks that each of them has dropped it.
    pub(crate) async fn remove(&self, member: &EtcdMember, others: &[EtcdMember]) -> Result<(), Error> {
        let urls = Vec::from_iter(others.iter().filter_map(|other| other.client_urls.first().cloned()));
        if urls.is_empty() {
            return Err(Error::Failed(format!("{member} is the last member of etcd that works")));
        }
        // The answer may be lost, or be that it has gone already. The lists tell.
        let refusal = self.client.at(urls.clone()).remove(member).await.err();
        for url in urls {
            if self.client.at(vec![url]).members().await?.iter().any(|listed| listed.peer_urls == member.peer_urls) {
                let cause = refusal.map(|refusal| format!(": {refusal}")).unwrap_or_default();
                return Err(Error::NotYet(format!("{member} is still a member of etcd{cause}")));
            }
        }
        Ok(())
    }
}

/// Comes before this node's pods are stopped. If its own member does not answer, that takes nothing from the quorum.
pub async fn check_other_members(root: &Root, plan: &Plan) -> Result<(), Error> {
    let Some(etcd) = Members::connect(root, plan, None).await.ok().filter(|etcd| !etcd.is_external()) else {
        return Ok(());
    };
    let Ok((_, others)) = etcd.own_and_others().await else { return Ok(()) };
    etcd.check(&others).await
}
