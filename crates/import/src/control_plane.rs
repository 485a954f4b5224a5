//! A control plane is taken over as it is, and goes on following the cluster's kubeadm-config.

use nodeup_cluster::{Kubeconfig, Node};
use nodeup_host::Root;
use nodeup_kubeadm::{API_SERVER, Manifest};
use nodeup_plan::{ADMIN_KUBECONFIG, CONTROL_PLANE_TAINT, DEFAULT_API_PORT};
use nodeup_types::{NodePath, Version};
use serde_json::json;

use crate::draft::Draft;

pub(crate) struct ControlPlane {
    /// None if it cannot be read.
    api_server: Option<Manifest>,
}

impl ControlPlane {
    /// None for a worker.
    pub(crate) fn read(root: &Root) -> Option<Self> {
        let text = root.text(&Manifest::path(API_SERVER))?;
        Some(Self { api_server: Manifest::parse(text.as_bytes()) })
    }

    /// The cluster's own address. The kubelet of a control plane has that of its own API server instead.
    pub(crate) fn endpoint(&self, root: &Root, draft: &mut Draft) -> Option<String> {
        let text = root.text(&NodePath::fixed(ADMIN_KUBECONFIG));
        let kubeconfig = text.and_then(|text| Kubeconfig::parse(text.as_bytes(), ADMIN_KUBECONFIG).ok());
        if kubeconfig.is_none() {
            draft.note(format!("{ADMIN_KUBECONFIG} cannot be read; set `cluster.apiServer` to the cluster's endpoint"));
        }
        Some(kubeconfig?.server().into())
    }

    pub(crate) fn describe(&self, kubelet: Option<&Version>, node: Option<&Node>, draft: &mut Draft) {
        let port = self.api_server.as_ref().and_then(Manifest::address).map(|(_, port)| port);
        let settings = [
            port.filter(|port| *port != DEFAULT_API_PORT).map(|port| ("port", json!(port))),
            node.filter(|node| node.taints.iter().all(|taint| taint.key != CONTROL_PLANE_TAINT))
                .map(|_| ("taint", json!(false))),
        ];
        let why = "With no `clusterConfiguration`, it follows the cluster's own, in the ConfigMap kubeadm-config.";
        draft.explain(&["controlPlane"], settings.into_iter().flatten().collect::<serde_json::Value>(), why);

        match self.api_server.as_ref().and_then(Manifest::version) {
            Some(version) if Some(&version) != kubelet => {
                draft.explain(&["kubeadm", "version"], version.to_string(), "The version of the control plane.");
            }
            Some(_) => {}
            None => {
                let path = Manifest::path(API_SERVER);
                draft.note(format!("{path} gives no version; if the kubelet has another, add `kubeadm.version`"));
            }
        }
        if draft.has(&["kubelet", "install"]) {
            draft.set(&["kubeadm", "install"], false);
        }
    }
}
