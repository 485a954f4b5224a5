//! Reads what a config gives a new node to join with: a token and the cluster's CA, or a kubeconfig.

use std::collections::BTreeMap;

use nodeup_cluster::{CaBundle, Credential, Endpoint, Kubeconfig, discover_ca, retry_while_founding};
use nodeup_plan::{Bootstrap, Join, Lookup, Reach, Source, Trust};
use nodeup_types::{BootstrapToken, Invalid, Secret, Sha256Digest};

use crate::{Error, KubeletIdentity, Request, read_file};

/// Where the cluster is, and how a node gets in.
pub(crate) struct Access {
    pub(crate) endpoint: Option<Endpoint>,
    pub(crate) ca: Lookup<CaBundle>,
    pub(crate) kubeconfig: Lookup<Kubeconfig>,
}

pub(crate) struct Reader<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) join: &'a Join,
    pub(crate) kubelet: Option<&'a KubeletIdentity>,
}

impl Reader<'_> {
    pub(crate) async fn token(&self, server: &str, trust: &Trust, token: &Source) -> Result<Access, Error> {
        let bytes = match self.kubelet {
            Some(_) => Lookup::Skipped,
            None => self.request.sources.read(token, "cluster.bootstrapToken", self.request.reach).await?,
        };
        let kubeconfig = bytes.try_map(|bytes| match BootstrapToken::parse(&bytes) {
            Ok(parsed) => Ok(Kubeconfig::with_token(server, parsed.expose())),
            Err(invalid) => Err(Error::Failed(format!("{token} is no token: {invalid}"))),
        })?;
        let ca = match trust {
            Trust::Bundle(source) => {
                let is_same = matches!(self.previous(), Some(Bootstrap::Token { trust: old, .. }) if old == trust);
                self.ca_from(source, "cluster.ca", &source.to_string(), is_same && self.kubelet.is_some()).await?
            }
            Trust::Pins(pins) => self.pinned_ca(server, pins).await?,
        };
        Ok(Access { endpoint: Some(Endpoint::at(server)), ca, kubeconfig })
    }

    pub(crate) async fn kubeconfig(&self, source: &Source) -> Result<Access, Error> {
        const KEY: &str = "cluster.kubeconfig";
        let installed = self.kubelet.filter(|_| self.is_unchanged());
        let kubeconfig = match (self.read(source, KEY, installed.is_some()).await?, installed) {
            (Lookup::Pending | Lookup::Skipped, Some(kubelet)) => Lookup::Known(kubelet.kubeconfig.clone()),
            (text, _) => text.try_map(|text| parse_kubeconfig(&text, source))?,
        };
        let ca = match &kubeconfig {
            Lookup::Known(given) => {
                let origin = format!("the kubeconfig in {source}");
                self.ca_from(&ca_source(given, source)?, KEY, &origin, installed.is_some()).await?
            }
            Lookup::Pending => Lookup::Pending,
            Lookup::Skipped => Lookup::Skipped,
        };
        Ok(Access { endpoint: kubeconfig.known().map(Kubeconfig::endpoint), ca, kubeconfig })
    }

    /// What stands for an answer of the API server in a run that may not ask it. None if this run may.
    pub(crate) fn offline_answer<T>(&self) -> Option<Lookup<T>> {
        match self.request.reach {
            _ if !self.request.root.is_machine() => Some(Lookup::Skipped),
            Reach::Disk => Some(Lookup::Pending),
            Reach::Network => None,
        }
    }

    pub(crate) fn previous(&self) -> Option<&Bootstrap> {
        Some(&self.request.previous?.join.as_ref()?.bootstrap)
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.previous().is_none_or(|previous| *previous == self.join.bootstrap)
    }

    /// The CA on the disk of a node that has joined.
    pub(crate) fn installed_ca(&self) -> Option<CaBundle> {
        self.kubelet?;
        CaBundle::parse(&self.request.root.read(&self.join.ca_file).ok()??, "").ok()
    }

    /// A node that has the content installed runs no command and asks no server for it again, and does without a file
    /// or a variable that has gone.
    async fn read(&self, source: &Source, key: &str, is_installed: bool) -> Result<Lookup<Vec<u8>>, Error> {
        self.request.sources.read(source, key, if is_installed { Reach::Disk } else { self.request.reach }).await
    }

    /// With `is_unchanged`, the installed CA came from this source.
    async fn ca_from(
        &self,
        source: &Source,
        key: &str,
        origin: &str,
        is_unchanged: bool,
    ) -> Result<Lookup<CaBundle>, Error> {
        let installed = if is_unchanged { self.installed_ca() } else { None };
        match (self.read(source, key, installed.is_some()).await?, installed) {
            (Lookup::Pending | Lookup::Skipped, Some(installed)) => Ok(Lookup::Known(installed)),
            (pem, _) => Ok(pem.try_map(|pem| CaBundle::parse(&pem, origin))?),
        }
    }

    async fn pinned_ca(&self, server: &str, pins: &[Sha256Digest]) -> Result<Lookup<CaBundle>, Error> {
        let kept = match self.request.known_ca {
            Some(known) if known.pins == pins => CaBundle::parse(known.pem.as_bytes(), "").ok(),
            Some(_) => None,
            None => self.installed_ca().filter(|ca| ca.pins().any(|pin| pins.contains(&pin))),
        };
        if let Some(answer) = kept.map(Lookup::Known).or_else(|| self.offline_answer()) {
            return Ok(answer);
        }
        Ok(Lookup::Known(
            retry_while_founding(self.request.plan.timeout.0, async || discover_ca(server, pins).await).await?,
        ))
    }
}

/// The credential of a kubeconfig. A file that the plan writes is read as it is going to be.
pub async fn credential_of(request: &Request<'_>, user: &Kubeconfig, key: &str) -> Result<Credential, Error> {
    let mut planned = BTreeMap::new();
    for name in user.credential_files() {
        if let Some(path) = name.parse().ok().filter(|path| request.plan.files.contains_key(path)) {
            let content = request.sources.read(&Source::File(path), key, request.reach).await?;
            planned.extend(content.known().map(|bytes| (name, bytes.clone())));
        }
    }
    Ok(user.credential(&|name| planned.get(name).cloned().or_else(|| read_file(request.root, name))))
}

/// Where the CA of a kubeconfig comes from. `origin` names the kubeconfig in an error.
pub fn ca_source(kubeconfig: &Kubeconfig, origin: &Source) -> Result<Source, Error> {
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

/// Parses `cluster.kubeconfig`, whose paths are relative to its own if it is a file.
pub fn parse_kubeconfig(text: &[u8], source: &Source) -> Result<Kubeconfig, Error> {
    let kubeconfig = Kubeconfig::parse(text, &source.to_string())?;
    Ok(if let Source::File(path) = source { kubeconfig.located_at(path) } else { kubeconfig })
}
