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

    /// Passes once etcd can take this node's member, and gives that member if it has started. etcd takes one learner at a
    /// time, and a learner cannot cost it the quorum.
    pub(crate) async fn prepare_for_join(&self, has_started: bool) -> Result<Option<EtcdMember>, Error> {
        if self.is_external() {
            return self.check_every_member().await.map(|()| None);
        }
        let (own, others) = self.own_and_others().await?;
        if has_started && own.is_some() {
            return Ok(own);
        }
        self.check(&others).await?;
        if let Some(dead) = own.filter(|own| !own.name.is_empty()) {
            if self.check(std::slice::from_ref(&dead)).await.is_ok() {
                let remedy = "give this node another `node.name` and `node.address`";
                return Err(Error::Failed(format!(
                    "the etcd member {dead} works, and has this name or address; {remedy}"
                )));
            }
            tracing::warn!("removing the etcd member {dead}, which had this name or address on a disk that is gone");
            self.remove(&dead, &others).await?;
        }
        Ok(None)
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

/// Why etcd cannot do without this node's member. If that does not answer, stopping it takes nothing from the quorum.
pub async fn fault_of_other_members(root: &Root, plan: &Plan) -> Option<String> {
    let etcd = Members::connect(root, plan, None).await.ok().filter(|etcd| !etcd.is_external())?;
    let (_, others) = etcd.own_and_others().await.ok()?;
    etcd.check(&others).await.err().map(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use nodeup_testbed::http::{Request, Response, Server};
    use serde_json::json;

    use super::*;

    /// The node `new` joins at the peer URL `here`. etcd has the member `a` and this one, and the path of a member's
    /// client URL says whether it is healthy. Gives the outcome, and whether a member was removed.
    async fn join(health_of_a: &'static str, [name, peer_url, health]: [&'static str; 3]) -> (String, bool) {
        let is_removed = Arc::new(AtomicBool::new(false));
        let removed = is_removed.clone();
        let answer = move |request: &Request| {
            let member = |id: &str, name: &str, peer_url: &str, health: &str| {
                let url = format!("http://{}/{health}", request.headers["host"]);
                json!({"ID": id, "name": name, "peerURLs": [peer_url], "clientURLs": [url]})
            };
            removed.fetch_or(request.path.ends_with("/remove") && request.body.contains('2'), Ordering::SeqCst);
            let mut members = vec![member("1", "a", "a", health_of_a)];
            members.extend((!removed.load(Ordering::SeqCst)).then(|| member("2", name, peer_url, health)));
            Response::ok(json!({"members": members, "health": request.path.starts_with("/up/").to_string()}))
        };
        let server = Server::on_loopback(answer).unwrap();
        let client = Etcd::new(vec![server.url()], b"", None).unwrap();
        let outcome =
            Members { client, peer_url: Some("here".into()), name: "new".into() }.prepare_for_join(false).await;
        (outcome.map_or_else(|error| error.to_string(), |_| "joins".into()), is_removed.load(Ordering::SeqCst))
    }

    #[tokio::test]
    async fn a_member_with_this_nodes_name_or_address_is_removed_only_if_it_alone_is_dead() {
        for (health_of_a, member, expected, is_removed) in [
            ("up", ["b", "b", "up"], "joins", false),
            ("up", ["b", "here", "up"], "b (2) works, and has this name or address", false),
            ("up", ["new", "b", "up"], "new (2) works, and has this name or address", false),
            ("up", ["b", "here", "down"], "joins", true),
            ("up", ["new", "b", "down"], "joins", true),
            ("up", ["b", "b", "down"], "b (2) is not healthy", false),
            ("down", ["b", "here", "down"], "a (1) is not healthy", false),
        ] {
            let outcome = join(health_of_a, member).await;
            assert!(outcome.0.contains(expected) && outcome.1 == is_removed, "{member:?} gives {outcome:?}");
        }
    }
}
