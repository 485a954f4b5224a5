//! Certificates that a node issues to itself, beneath a directory. OpenSSL makes the CAs and judges the results.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nodeup_engine::Error;
use nodeup_plan::{Authority, Change, Content, File, Issuance, Issued, Leaf, Plan, Stored, StoredKind, Usage};
use nodeup_types::{GoDuration, Mode, NodePath, Secret};
use tempfile::TempDir;

use crate::tree;

const SERVER: [&str; 2] = ["/pki/server.crt", "/pki/server.key"];
const EVERYTHING: [&str; 5] = ["/pki/ca.key", "/pki/client.crt", "/pki/client.key", SERVER[0], SERVER[1]];

struct Node {
    directory: TempDir,
    plan: Plan,
}

impl Node {
    fn new() -> Self {
        let mut node = Self { directory: TempDir::new().unwrap(), plan: Plan::new(GoDuration(Duration::from_secs(5))) };
        fs::create_dir(node.path("/pki")).unwrap();
        let client = Leaf {
            signer: "kubernetes-ca".into(),
            keypair_id: String::new(),
            usage: Usage::Client,
            common_name: "kubecfg".into(),
            organizations: vec!["system:masters".into(), "admins".into()],
            alternate_names: [].into(),
            has_chain: false,
        };
        let server = Leaf {
            usage: Usage::Server,
            common_name: "kubernetes-master".into(),
            organizations: Vec::new(),
            alternate_names: ["api.test", "*.api.test", " 10.0.0.1", "2001:db8::1", ""].map(String::from).into(),
            has_chain: true,
            ..client.clone()
        };
        let certificates = BTreeMap::from([("client".to_owned(), client), ("server".to_owned(), server)]);
        for name in certificates.keys() {
            let file = |part| File::new(Content::Issued { name: name.clone(), part });
            let path = |suffix| NodePath::fixed("/pki").join(format!("{name}.{suffix}"));
            node.plan.files.insert(path("crt"), file(Issued::Certificate));
            node.plan.files.insert(path("key"), file(Issued::Key).mode(Mode::PRIVATE));
        }
        node.plan.issuance = Some(Issuance { certificates, ..Issuance::default() });
        node.sign_with("1", "genrsa -traditional 2048", "/CN=kubernetes-ca");
        node
    }

    /// Makes a CA, as `ID.crt`, and has the plan sign with it.
    fn sign_with(&mut self, id: &str, generate: &str, subject: &str) {
        let key = self.openssl(generate).unwrap();
        fs::write(self.path(&format!("{id}.key")), &key).unwrap();
        let usage = "-addext keyUsage=critical,keyCertSign";
        let certificate = self.openssl(&format!("req -x509 -key {id}.key -subj {subject} -days 3650 {usage}")).unwrap();
        fs::write(self.path(&format!("{id}.crt")), &certificate).unwrap();

        let (key, issuance) = (Secret::new(key), self.plan.issuance.as_mut().unwrap());
        issuance.authorities.insert("kubernetes-ca".into(), Authority { certificate, key: key.clone() });
        issuance.certificates.values_mut().for_each(|leaf| leaf.keypair_id = id.into());
        let stored = Stored { kind: StoredKind::Key, reference: format!("the key {id}"), value: Some(key) };
        self.plan.files.insert(NodePath::fixed("/pki/ca.key"), File::new(Content::Stored(stored)).mode(Mode::PRIVATE));
    }

    fn path(&self, path: &str) -> PathBuf {
        self.directory.path().join(path.trim_start_matches('/'))
    }

    fn server(&mut self) -> &mut Leaf {
        self.plan.issuance.as_mut().unwrap().certificates.get_mut("server").unwrap()
    }

    /// None if it fails.
    fn openssl(&self, arguments: &str) -> Option<String> {
        let output = Command::new("openssl").args(arguments.split(' ')).current_dir(&self.directory).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    fn is_trusted_by(&self, ca: &str) -> bool {
        let verify = |arguments| self.openssl(&format!("verify -x509_strict -CAfile {ca}.crt {arguments}")).is_some();
        verify("-purpose sslserver -verify_hostname a.api.test pki/server.crt")
            && verify("-purpose sslclient pki/client.crt")
    }

    /// As a stored generation has it, and a dry run that has read no secret.
    fn plan_without_keys(&self) -> Plan {
        serde_json::from_value(serde_json::to_value(&self.plan).unwrap()).unwrap()
    }

    async fn preview(&self, plan: &Plan) -> Vec<String> {
        paths(tree::preview(self.directory.path(), plan).await.changes)
    }

    async fn try_apply(&self, plan: &Plan) -> Result<Vec<String>, Error> {
        Ok(paths(tree::apply(self.directory.path(), plan).await?.changes))
    }

    /// Also checks that a dry run foretells it, with the keys and without, and that a second run does nothing.
    async fn apply(&self) -> Vec<String> {
        let foretold = [self.preview(&self.plan).await, self.preview(&self.plan_without_keys()).await];
        let changed = self.try_apply(&self.plan).await.unwrap();
        assert_eq!(foretold, [changed.clone(), changed.clone()]);
        for plan in [&self.plan, &self.plan_without_keys()] {
            assert_eq!(self.try_apply(plan).await.unwrap(), [""; 0]);
        }
        changed
    }
}

fn paths(changes: Vec<Change>) -> Vec<String> {
    changes.iter().map(|change| change.path.to_string()).collect()
}

#[tokio::test]
async fn certificates_have_the_subjects_usages_chains_and_lifetime_of_kops() {
    let node = Node::new();
    assert_eq!(node.apply().await, EVERYTHING);
    assert!(node.is_trusted_by("1"));

    let shown = |name: &str| {
        let fields = "-subject -nameopt compat -ext keyUsage,extendedKeyUsage,basicConstraints,subjectAltName";
        let text = node.openssl(&format!("x509 -in pki/{name}.crt -noout {fields}")).unwrap();
        text.replace("X509v3 ", "").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        shown("client"),
        "subject=/O=system:masters/O=admins/CN=kubecfg Key Usage: critical Digital Signature \
         Extended Key Usage: TLS Web Client Authentication Basic Constraints: critical CA:FALSE"
    );
    assert_eq!(
        shown("server"),
        "subject=/CN=kubernetes-master Key Usage: critical Digital Signature, Key Encipherment \
         Extended Key Usage: TLS Web Server Authentication Basic Constraints: critical CA:FALSE \
         Subject Alternative Name: DNS:*.api.test, DNS:api.test, IP Address:10.0.0.1, \
         IP Address:2001:DB8:0:0:0:0:0:1"
    );
    let text = |path: &str| fs::read_to_string(node.path(path)).unwrap();
    assert!(text(SERVER[0]).ends_with(&text("1.crt")) && !text("/pki/client.crt").contains(&text("1.crt")));
    for name in ["client", "server"] {
        let lasts = |days: u64| node.openssl(&format!("x509 -in pki/{name}.crt -checkend {}", days * 86_400 - 600));
        assert!(lasts(455).is_some() && lasts(485).is_none());
        let of_certificate = node.openssl(&format!("x509 -in pki/{name}.crt -noout -pubkey")).unwrap();
        assert_eq!(node.openssl(&format!("pkey -in pki/{name}.key -pubout")), Some(of_certificate));
    }
}

#[tokio::test]
async fn a_certificate_is_issued_again_when_it_no_longer_fits() {
    let mut node = Node::new();
    node.apply().await;
    let edits: [fn(&mut Leaf); 4] = [
        |leaf| _ = leaf.alternate_names.insert("new.test".into()),
        |leaf| _ = leaf.alternate_names.remove("api.test"),
        |leaf| leaf.common_name = "another".into(),
        |leaf| leaf.organizations.push("another".into()),
    ];
    for edit in edits {
        edit(node.server());
        assert_eq!(node.apply().await, SERVER);
    }
    fs::copy(node.path("/pki/client.key"), node.path(SERVER[1])).unwrap();
    assert_eq!(node.apply().await, SERVER);
    assert!(node.is_trusted_by("1"));
}

#[tokio::test]
async fn one_that_another_program_issued_is_kept_until_it_is_near_expiry() {
    let mut node = Node::new();
    (node.server().alternate_names, node.server().has_chain) = ([].into(), false);
    node.apply().await;
    for (days, changed) in [(31, &[][..]), (29, &SERVER)] {
        fs::write(node.path(SERVER[1]), node.openssl("genrsa -traditional 2048").unwrap()).unwrap();
        let subject = "-subj /CN=kubernetes-master -addext extendedKeyUsage=serverAuth";
        let request = format!("req -x509 -key pki/server.key -CA 1.crt -CAkey 1.key -days {days} {subject}");
        fs::write(node.path(SERVER[0]), node.openssl(&request).unwrap()).unwrap();
        assert_eq!(node.apply().await, changed);
    }
}

#[tokio::test]
async fn a_key_of_the_store_keeps_the_encoding_that_it_has_on_disk() {
    let node = Node::new();
    node.apply().await;
    fs::write(node.path("/pki/ca.key"), node.openssl("pkcs8 -topk8 -nocrypt -in 1.key").unwrap()).unwrap();
    assert_eq!(node.apply().await, [""; 0]);
}

#[tokio::test]
async fn a_rotation_moves_every_certificate_to_the_new_key_and_leaves_no_key_in_the_state() {
    let mut node = Node::new();
    fs::write(node.path("/pki/ca.key"), "a key from before nodeup").unwrap();
    node.try_apply(&node.plan).await.unwrap();
    let signers = [
        ("2", "genrsa 2048", "/CN=kubernetes-ca"),
        ("3", "ecparam -name prime256v1 -genkey -noout", "/DC=test/DC=example/OU=a+OU=b"),
    ];
    for (id, generate, subject) in signers {
        node.sign_with(id, generate, subject);
        assert_eq!(node.apply().await, EVERYTHING);
        assert!(node.is_trusted_by(id) && !node.is_trusted_by("1"));
    }

    let state = fs::read_to_string(node.path("/var/lib/nodeup/state.json")).unwrap();
    let key = Secret::new(fs::read(node.path("3.key")).unwrap());
    assert!(!state.contains("PRIVATE KEY") && !state.contains(&serde_json::to_string(&key).unwrap()));
    let mut copies = fs::read_dir(node.path("/var/lib/nodeup/originals")).unwrap().flatten();
    assert!(copies.all(|copy| !fs::read_to_string(copy.path()).unwrap().contains("PRIVATE KEY")));
    for key in EVERYTHING.iter().filter(|path| path.ends_with(".key")) {
        assert_eq!(fs::metadata(node.path(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_readable_key_or_a_signer_that_is_no_pair_is_refused_before_any_write() {
    let mut node = Node::new();
    let mut readable = node.plan.clone();
    readable.files.get_mut(SERVER[1]).unwrap().mode = Mode::from_bits(0o640);
    assert!(node.try_apply(&readable).await.unwrap_err().to_string().contains("/pki/server.key holds a private key"));

    let other = Secret::new(node.openssl("genrsa 2048").unwrap());
    node.plan.issuance.as_mut().unwrap().authorities.get_mut("kubernetes-ca").unwrap().key = other;
    let error = node.try_apply(&node.plan).await.unwrap_err().to_string();
    assert!(error.contains("kubernetes-ca cannot sign, since its certificate is not for its key"), "{error}");
    assert_eq!(fs::read_dir(node.path("/pki")).unwrap().count(), 0);
}
