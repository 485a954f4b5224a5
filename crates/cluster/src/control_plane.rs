//! What a cluster knows of its control planes: kubeadm's configuration, and their static pods.

use std::collections::BTreeMap;

use nodeup_plan::ClusterConfiguration;
use nodeup_types::Version;
use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::discovery::{KUBEADM_CONFIG, config_map_entry};
use crate::json::{items, text};
use crate::node::node_path;
use crate::{Api, Endpoint, Error};

const CONFIG_MAPS: &str = "/api/v1/namespaces/nodeup-system/configmaps";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces/nodeup-system";
/// The ConfigMap that exists while the API servers are of two minor versions.
const UPGRADE: &str = "upgrade";

/// The ConfigMap `kubeadm-config`.
#[derive(Clone, Debug)]
pub struct KubeadmConfig {
    pub version: Version,
    pub endpoint: Option<String>,
    pub configuration: ClusterConfiguration,
}

/// Whether an API server is at this address, whoever's it is. A balancer with nothing behind it is none.
pub async fn has_api_server(server: &str) -> bool {
    let Ok(api) = Api::unverified(&Endpoint::at(server)) else { return false };
    match api.version().await {
        Err(Error::Unreachable { .. }) => false,
        Err(Error::Status { status, .. }) => !status.is_server_error(),
        _ => true,
    }
}

impl Api {
    pub async fn kubeadm_config(&self) -> Result<KubeadmConfig, Error> {
        let entry = config_map_entry(self, KUBEADM_CONFIG, "ClusterConfiguration").await?;
        let document: Value = serde_saphyr::from_str(&entry).unwrap_or_default();
        let version = document["kubernetesVersion"].as_str().and_then(Version::find_in);
        Ok(KubeadmConfig {
            version: version.ok_or_else(|| Error::Malformed(format!("{KUBEADM_CONFIG} names no version; mend it")))?,
            endpoint: document["controlPlaneEndpoint"].as_str().map(str::to_owned),
            configuration: ClusterConfiguration::new(document),
        })
    }

    /// The version of each node's API server.
    pub async fn api_servers(&self) -> Result<BTreeMap<String, Version>, Error> {
        let version = |pod: &Value| {
            let version = Version::of_image(pod["spec"]["containers"][0]["image"].as_str()?)?;
            Some((text(&pod["spec"]["nodeName"]), version))
        };
        Ok(items(&self.static_pods("kube-apiserver").await?["items"]).filter_map(version).collect())
    }

    pub async fn etcd_endpoints(&self) -> Result<Vec<String>, Error> {
        let url = |pod: &Value| {
            pod["metadata"]["annotations"]["kubeadm.kubernetes.io/etcd.advertise-client-urls"]
                .as_str()
                .map(str::to_owned)
        };
        Ok(items(&self.static_pods("etcd").await?["items"]).filter_map(url).collect())
    }

    /// What the API server shows of a node's static pod.
    pub async fn mirror_pod(&self, component: &str, node: &str) -> Result<Value, Error> {
        self.get(&format!("/api/v1/namespaces/kube-system/pods/{component}-{node}")).await
    }

    async fn static_pods(&self, component: &str) -> Result<Value, Error> {
        let selector = format!("tier%3Dcontrol-plane,component%3D{component}");
        self.get(&format!("/api/v1/namespaces/kube-system/pods?labelSelector={selector}")).await
    }

    /// kubeadm 1.33 looks for the socket nowhere else.
    pub async fn annotate_cri_socket(&self, node: &str, socket: &str) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": socket}}});
        self.merge_patch(&node_path(node), &patch).await.map(drop)
    }

    /// The version of the oldest API server, during an upgrade to a new minor version. Behind a balancer, a node cannot
    /// find that out for itself.
    pub async fn oldest_api_server(&self) -> Result<Option<Version>, Error> {
        match self.get::<Value>(&format!("{CONFIG_MAPS}/{UPGRADE}")).await {
            Err(error) if error.is_not_found() || error.has_status(StatusCode::FORBIDDEN) => Ok(None),
            found => Ok(text(&found?["data"]["oldestAPIServer"]).parse().ok()),
        }
    }

    /// None says that no such upgrade is under way.
    pub async fn publish_oldest_api_server(&self, version: Option<&Version>) -> Result<(), Error> {
        let path = format!("{CONFIG_MAPS}/{UPGRADE}");
        let Some(version) = version else {
            return self.delete(&path, &json!({})).await.or_else(|it| if it.is_not_found() { Ok(()) } else { Err(it) });
        };
        let (metadata, data) = (json!({"name": UPGRADE}), json!({"oldestAPIServer": version.to_string()}));
        let rule =
            json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [UPGRADE], "verbs": ["get"]});
        let subjects = ["system:bootstrappers", "system:nodes"].map(|name| json!({"kind": "Group", "name": name}));
        let binding = json!({"metadata": metadata, "roleRef": {"kind": "Role", "name": UPGRADE}, "subjects": subjects});
        self.create_own_namespace().await?;
        self.create_if_absent(&format!("{RBAC}/roles"), &json!({"metadata": metadata, "rules": [rule]})).await?;
        self.create_if_absent(&format!("{RBAC}/rolebindings"), &binding).await?;
        self.create_if_absent(CONFIG_MAPS, &json!({"metadata": metadata, "data": data})).await?;
        self.merge_patch(&path, &json!({"data": data})).await.map(drop)
    }
}
