//! A static pod of one of Kubernetes' own programs.
//!
//! The kubelet names a static pod by a hash of all its fields, and replaces it when that changes. So volumes have
//! kOps' names and order, and taking a node over leaves its pods running.

use nodeup_config::{Documents, Input};
use nodeup_plan::{Architecture, File, Upkeep};
use nodeup_types::{Origin, Problems, redact_url};
use serde_json::{Value, json};

use super::builder::Builder;
use super::certificates::read_only;
use crate::distribution::Project;
use crate::go::{AS_WRITTEN, to_json};
use crate::options::Settings;
use crate::store::Object;

pub(super) const MANIFESTS: &str = "/etc/kubernetes/manifests";

pub(super) struct Pod {
    name: &'static str,
    pub(super) document: Value,
}

impl Pod {
    pub(super) fn new(builder: &Builder<'_>, name: &'static str, settings: &Settings, mut flags: Vec<String>) -> Self {
        let image = match builder.facts.architecture {
            Architecture::Amd64 => settings.text("image").to_owned(),
            other => settings.text("image").replacen("-amd64", &format!("-{other}"), 1),
        };
        flags.sort();
        let runner =
            [format!("--log-file=/var/log/{name}.log"), "--also-stdout".into(), format!("/usr/local/bin/{name}")];
        let mut container =
            json!({"name": name, "image": image, "command": ["/go-runner"], "args": ([&runner[..], &flags].concat())});
        for (field, bound, resource) in [
            ("cpuRequest", "requests", "cpu"),
            ("cpuLimit", "limits", "cpu"),
            ("memoryRequest", "requests", "memory"),
            ("memoryLimit", "limits", "memory"),
        ] {
            settings.get(field).inspect(|&amount| container["resources"][bound][resource] = amount.clone());
        }
        let document = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "kube-system", "labels": {"k8s-app": name}},
            "spec": {
                "containers": [container],
                "hostNetwork": true,
                "priorityClassName": "system-cluster-critical",
                "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
            },
        });
        Self { name, document }
    }

    pub(super) fn container(&mut self) -> &mut Value {
        &mut self.document["spec"]["containers"][0]
    }

    pub(super) fn mount(&mut self, name: &str, path: impl ToString) {
        let path = path.to_string();
        self.mount_as(name, json!({"path": path}), json!({"mountPath": path, "readOnly": true}));
    }

    pub(super) fn mount_writable(&mut self, name: &str, path: &str) {
        self.mount_as(name, json!({"path": path}), json!({"mountPath": path}));
    }

    pub(super) fn mount_as(&mut self, name: &str, host_path: Value, mut mount: Value) {
        mount["name"] = name.into();
        push(&mut self.container()["volumeMounts"], mount);
        push(&mut self.document["spec"]["volumes"], json!({"name": name, "hostPath": host_path}));
    }

    pub(super) fn mount_log(&mut self) {
        self.mount_writable("logfile", &format!("/var/log/{}.log", self.name));
    }

    pub(super) fn mount_trusted_roots(&mut self, builder: &Builder<'_>) {
        let own = match builder.os.project {
            Project::Flatcar | Project::Cos => "/usr/share/ca-certificates",
            _ => "/usr/share/ssl /usr/ssl /usr/lib/ssl /usr/local/openssl /var/ssl /etc/openssl",
        };
        for path in ["/etc/ssl", "/etc/pki/tls", "/etc/pki/ca-trust"].into_iter().chain(own.split(' ')) {
            self.mount(&path.replace('/', ""), path);
        }
    }

    pub(super) fn set_variable(&mut self, name: &str, value: &str) {
        push(&mut self.container()["env"], json!({"name": name, "value": value}));
    }

    pub(super) fn use_egress_proxy(&mut self, builder: &Builder<'_>) {
        let Some(proxy) = &builder.node.networking.egress_proxy else { return };
        let port = if proxy.server.port == 0 { String::new() } else { format!(":{}", proxy.server.port) };
        let url = format!("http://{}{port}", proxy.server.host);
        for (name, value) in
            [("http_proxy", &url), ("https_proxy", &url), ("NO_PROXY", &proxy.excludes), ("no_proxy", &proxy.excludes)]
        {
            self.set_variable(name, value);
        }
    }

    /// Adds the manifest, and the log file, which a mount would otherwise make as a directory.
    pub(super) fn add_to(self, builder: &mut Builder<'_>) {
        let manifest = builder.manifest(self.document);
        builder.file(format!("{MANIFESTS}/{}.manifest", self.name), manifest);
        builder.file(format!("/var/log/{}.log", self.name), read_only(File::text("")).upkeep(Upkeep::Seed));
    }
}

pub(super) fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

impl Builder<'_> {
    /// With SELinux on, only the privileged type may read the host's files.
    pub(super) fn manifest(&mut self, mut pod: Value) -> File {
        if self.node.containerd.uses_selinux {
            pod["spec"]["securityContext"]["seLinuxOptions"] = json!({"type": "spc_t", "level": "s0"});
        }
        self.yaml(&pod)
    }

    /// Returns a pod's manifest from the state store, as text and as data.
    pub(super) fn read_manifest(&mut self, url: &str) -> Option<(String, Value)> {
        self.objects.insert(Object::Manifest(url.into()));
        let read = |bytes: &Vec<u8>| {
            let input = Input { name: url.into(), bytes: bytes.clone() };
            let pod = to_json(&Documents::default().read(&input, &mut Problems::default())?.value);
            let spec = pod.get("spec").filter(|spec| spec["containers"].is_array())?;
            let is_valid = spec["securityContext"].is_null() || spec["securityContext"].is_object();
            is_valid.then_some((String::from_utf8(input.bytes).ok()?, pod))
        };
        let pod = self.store_objects.manifests.get(url).and_then(read);
        if pod.is_none() {
            self.problems.error(&Origin::default(), format!("{} is not a pod's manifest", redact_url(url)), AS_WRITTEN);
        }
        pod
    }
}
