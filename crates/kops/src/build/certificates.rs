//! Keys, certificates and secrets: from kops-controller on a worker, and from the store where there is an API server.

use nodeup_plan::{Authority, Content, Enrolment, File, Issuance, Issued, Leaf, Signer, Stored, StoredKind, Usage};
use nodeup_types::{Mode, NodePath, Origin, Secret};

use super::builder::Builder;
use crate::go::AS_WRITTEN;
use crate::store::{CLUSTER_CA, Keypair, Object};

/// The group that may do anything in the cluster.
pub(super) const ADMINS: &str = "system:masters";
const CONTROLLER_PORT: u16 = 3988;

/// A certificate that the node needs. The subject is used only if the node issues it; otherwise kops-controller
/// chooses.
pub(super) struct Request(Leaf);

impl Request {
    pub(super) fn client(common_name: &str) -> Self {
        Self(Leaf {
            signer: CLUSTER_CA.into(),
            keypair_id: String::new(),
            usage: Usage::Client,
            common_name: common_name.into(),
            organizations: Vec::new(),
            alternate_names: Default::default(),
            has_chain: false,
        })
    }

    pub(super) fn server(common_name: &str, names: impl IntoIterator<Item = String>) -> Self {
        Self(Leaf { usage: Usage::Server, ..Self::client(common_name).with_names(names).0 })
    }

    pub(super) fn with_names(self, names: impl IntoIterator<Item = String>) -> Self {
        let names = names.into_iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        Self(Leaf { alternate_names: names.collect(), ..self.0 })
    }

    pub(super) fn in_group(self, group: &str) -> Self {
        Self(Leaf { organizations: vec![group.into()], ..self.0 })
    }

    pub(super) fn signed_by(self, signer: &str) -> Self {
        Self(Leaf { signer: signer.into(), ..self.0 })
    }

    pub(super) fn with_chain(self) -> Self {
        Self(Leaf { has_chain: true, ..self.0 })
    }
}

pub(super) struct Pair {
    pub(super) certificate: File,
    pub(super) key: File,
}

impl Pair {
    pub(super) fn map(self, change: impl Fn(File) -> File) -> Self {
        Self { certificate: change(self.certificate), key: change(self.key) }
    }
}

pub(super) fn read_only(file: File) -> File {
    file.mode(Mode::from_bits(0o400))
}

pub(super) fn owned_by(user: &str) -> impl Fn(File) -> File {
    move |file| File { owner: user.into(), ..file }
}

fn stored(kind: StoredKind, reference: String, value: Option<Secret>) -> File {
    File::new(Content::Stored(Stored { kind, reference, value })).mode(Mode::PRIVATE)
}

impl<'a> Builder<'a> {
    pub(super) fn certificate(&mut self, name: &str, Request(leaf): Request) -> Pair {
        let leaf = Leaf { keypair_id: self.keypair_id(&leaf.signer), ..leaf };
        if self.has_api_server() {
            self.issue(name, leaf)
        } else {
            self.enrol(name, leaf)
        }
        let part = |part| File::new(Content::Issued { name: name.into(), part });
        Pair { certificate: part(Issued::Certificate), key: part(Issued::Key).mode(Mode::PRIVATE) }
    }

    pub(super) fn kubeconfig(&mut self, name: &str, request: Request) -> File {
        self.certificate(name, request);
        let host = if self.has_api_server() { "127.0.0.1".into() } else { self.internal_name("api") };
        let part = Issued::Kubeconfig { server: format!("https://{host}"), ca: self.bundle(CLUSTER_CA) };
        read_only(File::new(Content::Issued { name: name.into(), part }))
    }

    /// Adds `STEM.crt` and `STEM.key`, and returns their paths.
    pub(super) fn pair(&mut self, stem: &NodePath, pair: Pair) -> [String; 2] {
        let paths = ["crt", "key"].map(|suffix| format!("{stem}.{suffix}"));
        self.file(&paths[0], pair.certificate);
        self.file(&paths[1], pair.key);
        paths
    }

    /// Returns all the trusted certificates of a CA, in PEM.
    pub(super) fn bundle(&mut self, signer: &str) -> String {
        self.node.authorities.get(signer).cloned().unwrap_or_else(|| {
            self.problems.error(&Origin::key("CAs"), format!("there is no {signer}"), AS_WRITTEN);
            String::new()
        })
    }

    /// Returns the files for the keypair whose ID the config gives for this keyset.
    pub(super) fn stored_pair(&mut self, keyset: &str) -> Pair {
        let (id, keypair) = (self.keypair_id(keyset), self.keypair(keyset));
        let certificate = keypair.and_then(|keypair| keypair.certificate.clone()).map(Secret::new);
        let key = keypair.and_then(|keypair| keypair.key.clone());
        Pair {
            certificate: stored(StoredKind::Certificate, format!("the certificate {id} of {keyset}"), certificate),
            key: stored(StoredKind::Key, format!("the key {id} of {keyset}"), key),
        }
    }

    /// Returns None if the cluster has no such secret, or if this command reads no secrets.
    pub(super) fn secret(&mut self, name: &str) -> Option<&'a Secret> {
        self.objects.insert(Object::Secret(name.into()));
        self.store_objects.secrets.as_ref()?.get(name)
    }

    pub(super) fn reads_secrets(&self) -> bool {
        self.store_objects.secrets.is_some()
    }

    pub(super) fn secret_file(&mut self, path: impl ToString, name: &str, value: Option<Secret>) {
        self.file(path, stored(StoredKind::Secret, format!("the secret {name}"), value));
    }

    pub(super) fn issuance(&mut self) -> &mut Issuance {
        self.plan.issuance.get_or_insert_default()
    }

    fn issue(&mut self, name: &str, leaf: Leaf) {
        if let Some(Keypair { certificate: Some(certificate), key: Some(key) }) = self.keypair(&leaf.signer) {
            let authority = Authority { certificate: certificate.clone(), key: key.clone() };
            self.issuance().authorities.insert(leaf.signer.clone(), authority);
        }
        self.issuance().certificates.insert(name.into(), leaf);
    }

    fn enrol(&mut self, name: &str, leaf: Leaf) {
        let signer = Signer { bundle: self.bundle(&leaf.signer), name: leaf.signer, keypair_id: leaf.keypair_id };
        let enrolment = Enrolment {
            cloud: self.boot.cloud,
            cluster_name: self.node.cluster_name.clone(),
            node_name: self.node_name(),
            server: format!("https://{}:{CONTROLLER_PORT}/", self.internal_name("kops-controller")),
            ca: self.bundle(CLUSTER_CA),
            certificates: Default::default(),
        };
        self.plan.enrolment.get_or_insert(enrolment).certificates.insert(name.into(), signer);
    }

    fn keypair_id(&mut self, keyset: &str) -> String {
        self.node.keypair_ids.get(keyset).cloned().unwrap_or_else(|| {
            self.problems.error(&Origin::key("KeypairIDs"), format!("there is no ID for {keyset}"), AS_WRITTEN);
            String::new()
        })
    }

    /// Picks the keypair by the config's ID, because during a rotation the keyset's primary changes before the config
    /// does.
    fn keypair(&mut self, keyset: &str) -> Option<&'a Keypair> {
        self.objects.insert(Object::Keyset(keyset.into()));
        let (id, keypairs) = (self.node.keypair_ids.get(keyset)?, self.store_objects.keysets.get(keyset)?);
        let keypair = keypairs.get(id).filter(|keypair| keypair.certificate.is_some() && keypair.key.is_some());
        if keypair.is_none() {
            self.problems.error(
                &Origin::key("KeypairIDs"),
                format!("the keyset {keyset} has no trusted certificate and key with the ID {id}"),
                "run `kops update cluster`, and replace this instance",
            );
        }
        keypair
    }
}
