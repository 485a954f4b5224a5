//! The steps of an init and of a join. nodeup runs the kubelet between kubeadm's phases.

use nodeup_cluster::Endpoint;
use nodeup_fetch::retry;
use nodeup_host::systemd::Systemd;
use nodeup_plan::{
    ADMIN_KUBECONFIG, Action, BOOTSTRAP_KUBECONFIG, KUBEADM_FLAGS, KUBEADM_INSTANCE_CONFIG, KUBELET_UNIT, SHARED_KEYS,
};
use nodeup_types::{Mode, NodePath, UnitName};

use super::Kubeadm;
use crate::command::Command;
use crate::etcd::Members;
use crate::files::{Leaf, admin_api, is_whole_pem, kubeconfig, kubernetes, pki};
use crate::health::wait_until_healthy;
use crate::manifest::{API_SERVER, ETCD, bracketed};
use crate::{Error, Manifest, Operation};

const PREPARE_INIT: [&str; 4] = ["certs", "kubeconfig", "etcd", "control-plane"];
const FINISH_INIT: [&str; 6] =
    ["upload-config", "upload-certs", "mark-control-plane", "bootstrap-token", "kubelet-finalize", "addon"];
const NEVER_INIT: [&str; 4] = ["preflight", "kubelet-start", "wait-control-plane", "show-join-command"];
const NEVER_JOIN: [&str; 4] = ["check-etcd", "kubelet-start", "kubelet-wait-bootstrap", "wait-control-plane"];

impl Kubeadm<'_> {
    pub(super) fn write_ca_files(&self) -> Result<(), Error> {
        for (name, content) in &self.secrets.ca_files {
            let (path, pem) = (pki(name), content.expose());
            let is_key = name.ends_with(".key");
            if !is_whole_pem(pem) || is_key != String::from_utf8_lossy(pem).contains("PRIVATE KEY-----") {
                let wanted = if is_key { "a private key" } else { "a certificate or a public key alone" };
                return Err(Error::Failed(format!("`controlPlane.caFiles` needs {wanted} for {name}, in PEM")));
            }
            match self.root.read(&path)? {
                None => _ = self.root.write(&path, pem, if is_key { Mode::PRIVATE } else { Mode::PUBLIC })?,
                // A node that joins has its cluster's bundle here.
                Some(_) if name == "ca.crt" && *self.operation == Operation::Join => {}
                Some(known) if known.trim_ascii() == pem.trim_ascii() => {}
                Some(_) => {
                    let remedy = "if it is no cluster's, move it away or run `nodeup reset`";
                    return Err(Error::Failed(format!("{path} is not what `controlPlane.caFiles` has; {remedy}")));
                }
            }
        }
        Ok(())
    }

    pub(super) async fn check_machine(&self) -> Result<(), Error> {
        let command = match self.operation {
            Operation::Init => self.command("init phase preflight").with_config(self.founding()),
            _ => self.command("join phase preflight").with_config([self.documents().join(BOOTSTRAP_KUBECONFIG)]),
        };
        command.run().await
    }

    pub(super) async fn prepare_init(&self) -> Result<(), Error> {
        let skipped = [&NEVER_INIT[..], &FINISH_INIT].concat();
        self.prepare(|| self.command("init").with_config(self.founding()).skipping(&skipped)).await
    }

    pub(super) async fn finish_init(&self) -> Result<(), Error> {
        wait_until_healthy(self.root, self.plan.timeout.0).await?;
        // Any answer will do: the administrator gets its rights only in these phases.
        let api = admin_api(self.root, self.plan)?;
        retry(self.plan.timeout.0, async || api.version().await).await?;
        self.write_kubelet_files()?;
        let command = self.command("init").with_config(self.founding()).skipping(&[NEVER_INIT, PREPARE_INIT].concat());
        let command = command.flag("--skip-token-print").flag("--skip-certificate-key-print");
        command.flag(format!("--upload-certs={}", self.secrets.certificate_key.is_some())).run().await
    }

    pub(super) async fn prepare_join(&self) -> Result<(), Error> {
        // Once the node has a member of etcd, its files are whole, and the token and the uploaded keys may have expired.
        if self.root.exists(&Manifest::path(ETCD)) {
            return Ok(());
        }
        let command = || self.command("join").with_config([self.documents().join(BOOTSTRAP_KUBECONFIG)]);
        let skipped = [&NEVER_JOIN[..], &["preflight", "etcd-join", "control-plane-join"]].concat();
        self.prepare(|| command().skipping(&skipped)).await.map_err(|error| match self.secrets.certificate_key {
            Some(_) => Error::Failed(format!(
                "{error}\nThe keys that were uploaded for `controlPlane.certificateKey` last two hours; to upload them \
                 again, run `kubeadm init phase upload-certs --upload-certs --certificate-key KEY` on a control plane"
            )),
            None => error,
        })
    }

    pub(super) async fn finish_join(&self) -> Result<(), Error> {
        // The kubelet has to work first. A member that it did not start would keep every other node from joining.
        self.announce_socket().await?;
        let api = admin_api(self.root, self.plan)?;
        let has_started = self.root.exists(&Manifest::path(ETCD));
        let ready =
            async || Members::connect(self.root, self.plan, Some(&api)).await?.prepare_for_join(has_started).await;
        let is_voter = retry(self.plan.timeout.0, ready).await?.is_some_and(|own| !own.is_learner);
        let skipped = [&NEVER_JOIN[..], &["preflight", "control-plane-prepare"]].concat();
        let skipped = [skipped, Vec::from_iter(is_voter.then_some("etcd-join"))].concat();
        self.command("join").with_config([self.documents().join(ADMIN_KUBECONFIG)]).skipping(&skipped).run().await?;
        wait_until_healthy(self.root, self.plan.timeout.0).await
    }

    /// From 1.33 on kubeadm does the same, so that a kubelet never meets an API server older than itself.
    pub(super) async fn use_own_server(&self) -> Result<(), Error> {
        let Some(join) = &self.plan.join else { return Ok(()) };
        let (manifest, own) = (Manifest::read(self.root, API_SERVER), kubeconfig(self.root, &join.kubeconfig));
        let Some(((host, port), own)) = manifest.as_ref().and_then(Manifest::address).zip(own) else {
            return Err(Error::Failed(format!("{} or the API server's manifest cannot be read", join.kubeconfig)));
        };
        let text = own.text_for(&Endpoint::at(&format!("https://{}:{port}", bracketed(host))), &join.ca_file);
        self.root.write(&join.kubeconfig, text.as_bytes(), Mode::PRIVATE)?;
        let (systemd, kubelet) = (Systemd::connect().await?, UnitName::fixed(KUBELET_UNIT));
        systemd.queue(&[(Action::Restart, &kubelet)]).await.into_iter().collect::<Result<(), _>>()?;
        let restarted = async || match systemd.status(&kubelet).await?.has_job {
            true => Err(Error::NotYet("the kubelet is restarting".into())),
            false => Ok(()),
        };
        retry(self.plan.timeout.0, restarted).await
    }

    /// Leaves the runtime's socket wherever a version of kubeadm looks for it. It waits for the Node to register.
    pub(super) async fn announce_socket(&self) -> Result<(), Error> {
        self.write_kubelet_files()?;
        let (api, node) = (admin_api(self.root, self.plan)?, self.plan.node_name().unwrap_or_default());
        let annotate = async || match api.annotate_cri_socket(node, &self.documents().cri_socket()).await {
            Err(error) if error.is_not_found() => Err(Error::NotYet(format!("the Node {node} is not registered"))),
            annotated => Ok(annotated?),
        };
        retry(self.plan.timeout.0, annotate).await
    }

    /// kubeadm reads these at an upgrade. nodeup's kubelet does not.
    fn write_kubelet_files(&self) -> Result<(), Error> {
        let node = self.plan.node_name().unwrap_or_default();
        let instance = format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncontainerRuntimeEndpoint: {}\n",
            serde_json::json!(self.documents().cri_socket())
        );
        self.root.write(&NodePath::fixed(KUBEADM_INSTANCE_CONFIG), instance.as_bytes(), Mode::PUBLIC)?;
        let flags = NodePath::fixed(KUBEADM_FLAGS);
        if !self.root.exists(&flags) {
            let text = format!("KUBELET_KUBEADM_ARGS=\"--hostname-override={node}\"\n");
            self.root.write(&flags, text.as_bytes(), Mode::PUBLIC)?;
        }
        Ok(())
    }

    /// kubeadm keeps what an earlier attempt has left. It stops at half a pair, and at a certificate that lacks a name
    /// which the config has gained since, and it does not notice a corrected endpoint. Pods may be using the files, so
    /// they are cleared only then.
    async fn prepare<'a>(&'a self, command: impl Fn() -> Command<'a>) -> Result<(), Error> {
        let is_first_attempt = !Leaf::all().flat_map(|leaf| leaf.files).any(|path| self.root.exists(&path));
        self.clear_half_keys()?;
        let admin = kubeconfig(self.root, &NodePath::fixed(ADMIN_KUBECONFIG));
        let founding = self.wanted.founding.as_ref().filter(|_| *self.operation == Operation::Init);
        if admin.zip(founding).is_some_and(|(admin, it)| admin.server() != format!("https://{}", it.endpoint)) {
            self.clear_certificates()?;
        }
        match command().run().await {
            Err(_) if !is_first_attempt && self.clear_certificates()? => command().run().await,
            outcome => outcome,
        }
    }

    /// Says whether it has. Without the CA's key, whatever is here is from an external CA and cannot be made again.
    fn clear_certificates(&self) -> Result<bool, Error> {
        if !self.root.exists(&pki("ca.key")) {
            return Ok(false);
        }
        let kubelets = (*self.operation == Operation::Init).then(|| kubernetes("kubelet.conf"));
        Leaf::all().flat_map(|leaf| leaf.files).chain(kubelets).try_for_each(|path| self.root.remove(&path))?;
        Ok(true)
    }

    /// kubeadm writes every key before any manifest, so no pod has used a key that is cleared here.
    fn clear_half_keys(&self) -> Result<(), Error> {
        let has_pods = [ETCD, API_SERVER].iter().any(|component| self.root.exists(&Manifest::path(component)));
        if *self.operation != Operation::Init || has_pods {
            return Ok(());
        }
        let is_whole = |name: &&str| self.root.text(&pki(name)).is_some_and(|pem| is_whole_pem(pem.as_bytes()));
        let is_half = |pair: &&[&str; 2]| self.root.exists(&pki(pair[1])) && !pair.iter().all(is_whole);
        Ok(SHARED_KEYS.iter().filter(is_half).flatten().try_for_each(|name| self.root.remove(&pki(name)))?)
    }

    fn founding(&self) -> Vec<serde_json::Value> {
        self.wanted.founding.iter().flat_map(|founding| self.documents().founding(founding)).collect()
    }
}
