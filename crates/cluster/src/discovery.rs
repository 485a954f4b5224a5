//! What kubeadm publishes for joining nodes: the CA, and the settings that they are to have.

use futures_util::future::try_join;
use nodeup_plan::{ClusterDns, Inherited};
use nodeup_types::{Sha256Digest, Version};
use reqwest::StatusCode;
use serde_json::Value;

use crate::{Api, CaBundle, Credential, Endpoint, Error, Hosts, Kubeconfig};

const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
pub(crate) const KUBEADM_CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
const KUBELET_CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubelet-config";

/// Reads `cluster-info` twice. The first answer only supplies the pinned certificates; the bundle comes from
/// the second, over a connection that trusts those alone. So an impostor cannot add a CA beside the pinned one.
///
/// The token's signature in `cluster-info` would prove no more than the pin does, and a joined node has no token.
pub async fn discover_ca(server: &str, pins: &[Sha256Digest]) -> Result<CaBundle, Error> {
    let endpoint = Endpoint::at(server);
    let claimed = published_ca(&Api::unverified(&endpoint)?).await?;
    let listed =
        |pins: Vec<Sha256Digest>| pins.iter().map(|pin| format!("sha256:{pin}")).collect::<Vec<_>>().join(", ");
    let wrong = || Error::WrongCa { found: listed(claimed.pins().collect()), pins: listed(pins.to_vec()) };
    let pinned = claimed.pinned(pins).ok_or_else(wrong)?;
    published_ca(&Api::new(&endpoint, &pinned, Credential::Anonymous, &Hosts::new())?).await
}

async fn published_ca(api: &Api) -> Result<CaBundle, Error> {
    let read = async {
        let kubeconfig =
            Kubeconfig::parse(config_map_entry(api, CLUSTER_INFO, "kubeconfig").await?.as_bytes(), "cluster-info")?;
        CaBundle::parse(&kubeconfig.ca(&|_| None).unwrap_or_default(), "cluster-info")
    };
    read.await.map_err(|error| error.while_reading("the cluster's CA", "give it as `cluster.ca`"))
}

impl Api {
    /// Reads the settings in kubeadm's ConfigMaps. If one is absent or forbidden, its part of `known` is kept. Returns
    /// None if neither can be read and nothing is known.
    pub async fn inherited(
        &self,
        kubelet_version: &Version,
        known: Option<&Inherited>,
    ) -> Result<Option<Inherited>, Error> {
        let read = async |path, key| match config_map_entry(self, path, key).await {
            Err(error) if error.is_not_found() || error.has_status(StatusCode::FORBIDDEN) => Ok(Value::Null),
            text => serde_saphyr::from_str::<Value>(&text?)
                .map_err(|_| Error::Malformed(format!("the entry `{key}` of {path} is not valid YAML; mend it"))),
        };
        let (kubelet, cluster) =
            try_join(read(KUBELET_CONFIG, "kubelet"), read(KUBEADM_CONFIG, "ClusterConfiguration")).await?;
        let (has_kubelet, has_cluster) = (!kubelet.is_null(), !cluster.is_null());
        let (fresh, old) = (Inherited::new(kubelet, &cluster, kubelet_version), known.cloned().unwrap_or_default());
        Ok((has_kubelet || has_cluster || known.is_some()).then_some(Inherited {
            kubelet: if has_kubelet { fresh.kubelet } else { old.kubelet },
            sandbox_image: if has_cluster { fresh.sandbox_image } else { old.sandbox_image },
        }))
    }

    pub async fn cluster_dns(&self) -> Result<ClusterDns, Error> {
        let read = async {
            let config: Value =
                serde_saphyr::from_str(&config_map_entry(self, KUBELET_CONFIG, "kubelet").await?).unwrap_or_default();
            let addresses: Vec<_> = serde_json::from_value(config["clusterDNS"].clone()).unwrap_or_default();
            if addresses.is_empty() {
                return Err(Error::Malformed("it has no clusterDNS".into()));
            }
            Ok(ClusterDns { addresses, domain: config["clusterDomain"].as_str().unwrap_or_default().to_owned() })
        };
        let what = "the cluster's DNS address from kubeadm's ConfigMap";
        read.await.map_err(|error| error.while_reading(what, "set `cluster.dns`"))
    }
}

pub(crate) async fn config_map_entry(api: &Api, path: &str, key: &str) -> Result<String, Error> {
    let config_map: Value = api.get(path).await?;
    let entry = config_map["data"][key].as_str().map(str::to_owned);
    entry.ok_or_else(|| Error::Malformed(format!("{path} has no entry `{key}`")))
}
