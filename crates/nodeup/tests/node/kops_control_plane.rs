//! A control-plane node of a kOps cluster: the real API server and controller manager, over a real etcd.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use nodeup_testbed::clouds::Cloud;
use nodeup_testbed::kops::{CLUSTER_NAME, DiscoveryService};
use nodeup_testbed::{Authority, Cluster, DiskFile, Node, NodeOptions, sha256_file, wait_for};
use serde_json::{Value, json};

use crate::kops::{
    AGENT, BOOT_CONFIG, Pool, WORKER, agent_files, apply, assert_idempotent, containers, hash, node_config, run,
    run_under,
};
use crate::world::{KUBELET, TIMEOUT, cluster, kill_at_start_of};

const NAME: &str = "control-plane-1";
const STORE: &str = "/var/lib/store";
const CLUSTER_CA: &str = "kubernetes-ca";
const OTHER_KEYSETS: [&str; 6] = [
    "apiserver-aggregator-ca",
    "discovery-ca",
    "etcd-clients-ca",
    "etcd-manager-ca-main",
    "etcd-peers-ca-main",
    "service-account",
];

/// Checks each issued certificate, in a file or a kubeconfig, against the CA in `$1`, and counts those that pass.
const VERIFY: &str = r#"
import base64, glob, subprocess, sys, yaml
pems = [open(path).read() for path in glob.glob("/srv/kubernetes/**/*.crt", recursive=True)
        + ["/etc/kubernetes/kops-controller/kops-controller.crt"] if not path.endswith("ca.crt")]
for path in glob.glob("/var/lib/*/kubeconfig") + ["/root/.kube/config"]:
    pems.append(base64.b64decode(yaml.safe_load(open(path))["users"][0]["user"]["client-certificate-data"]).decode())
verify = lambda pem: subprocess.run(["openssl", "verify", "-CAfile", sys.argv[1]], input=pem, text=True, capture_output=True)
print(sum(verify(pem).returncode == 0 for pem in pems), "of", len(pems))
"#;

/// The state store's documents.
struct Store {
    config: Value,
    /// The keys of each keyset, whose IDs count from 1.
    keysets: BTreeMap<&'static str, Vec<Arc<Authority>>>,
    image: String,
}

impl Store {
    fn new(cluster: &Cluster) -> Self {
        let builds = cluster.prerequisites();
        let program = |name: &str, content| DiskFile { path: format!("/usr/local/bin/{name}"), content, mode: 0o755 };
        let mut programs = vec![
            program("etcd", builds.etcd.path.clone().into()),
            program("kube-apiserver", builds.kube_apiserver.path.clone().into()),
            program("kube-controller-manager", builds.kube_controller_manager.path.clone().into()),
            program("kube-scheduler", "#!/bin/sh\ntrap exit TERM; sleep inf & wait\n".into()),
            DiskFile::new("/go-runner", "#!/bin/sh\nshift 2\nexec \"$@\"\n", 0o755),
        ];
        // Some builds link to no library, and still name the loader.
        let loaders = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"].map(Path::new);
        let loaders = loaders.into_iter().filter(|path| path.exists());
        programs.extend(loaders.map(|path| DiskFile::new(&path.to_string_lossy(), path, 0o755)));
        let image = cluster.publish_image("control-plane", &programs).unwrap();
        let mut keysets = BTreeMap::from(OTHER_KEYSETS.map(|name| (name, vec![authority(name)])));
        keysets.insert(CLUSTER_CA, vec![cluster.authority()]);

        let mut config = node_config(cluster);
        let kubectl = format!("{}@", sha256_file(&builds.kubectl.path).unwrap());
        let kubectl = kubectl + &cluster.publish("kubectl", builds.kubectl.path.as_path());
        config["Assets"][nodeup_testbed::ARCH].as_array_mut().unwrap().push(kubectl.into());
        config["APIServerConfig"] = json!({
            "ClusterDNSDomain": "cluster.local",
            "KubeAPIServer": {
                "allowPrivileged": true,
                "authorizationMode": "Node,RBAC",
                "enableAdmissionPlugins": ["NodeRestriction"],
                "etcdServers": ["https://127.0.0.1:4001"],
                "image": image,
                "kubeletPreferredAddressTypes": ["InternalIP"],
                "securePort": 443,
                "serviceAccountIssuer": format!("https://api.internal.{CLUSTER_NAME}"),
                "serviceClusterIPRange": "10.96.0.0/12",
            },
            "ServiceAccountPublicKeys": keysets["service-account"][0].pem(),
        });
        config["ControlPlaneConfig"] = json!({
            "KubeControllerManager": {
                "image": image,
                "leaderElection": {"leaderElect": false},
                "useServiceAccountCredentials": true,
            },
            "KubeScheduler": {"image": image},
        });
        config["EtcdClusterNames"] = json!(["main"]);
        config["channelsManifest"] = format!("{STORE}/manifests/channels.yaml").into();
        config["configStore"] = json!({"keypairs": format!("{STORE}/pki"), "secrets": format!("{STORE}/secrets")});
        config["etcdManifests"] = json!([format!("{STORE}/manifests/main.yaml")]);
        config["usesNoneDNS"] = true.into();
        Self { config, keysets, image }
    }

    /// Every key is trusted, and the newest signs. Returns the boot config, and the store's files.
    fn documents(&self) -> (Value, Vec<(String, Value)>) {
        let (mut config, mut files) = (self.config.clone(), Vec::new());
        for (name, keys) in &self.keysets {
            config["CAs"][name] = keys.iter().map(|key| key.pem()).collect::<String>().into();
            config["KeypairIDs"][name] = keys.len().to_string().into();
            let keys = keys.iter().zip(1..).map(|(key, id)| {
                let [public, private] = [key.pem(), key.key_pem()].map(|pem| STANDARD.encode(pem));
                json!({"id": format!("{id}"), "publicMaterial": public, "privateMaterial": private})
            });
            let spec = json!({"type": "Keypair", "primaryId": "1", "keys": keys.collect::<Value>()});
            let keyset = json!({"apiVersion": "kops.k8s.io/v1alpha2", "kind": "Keyset", "spec": spec});
            files.push((format!("pki/private/{name}/keyset.yaml"), keyset));
        }
        let boot_config = json!({
            "CloudProvider": "metal",
            "ClusterName": CLUSTER_NAME,
            "ConfigBase": STORE,
            "InstanceGroupName": "control-plane",
            "InstanceGroupRole": "ControlPlane",
            "NodeupConfigHash": hash(&config),
        });
        let etcd = "until [ -e /mount/server.pem ]; do sleep 0.1; done; \
                    exec etcd --data-dir=/data --heartbeat-interval=10 --election-timeout=100 \
                    --listen-client-urls=https://127.0.0.1:4001 --advertise-client-urls=https://127.0.0.1:4001 \
                    --cert-file=/mount/server.pem --key-file=/mount/server.pem \
                    --client-cert-auth --trusted-ca-file=/mount/etcd-clients-ca.crt";
        let channels = "cat /mount >/dev/null; trap exit TERM; sleep inf & wait";
        files.extend([
            ("igconfig/control-plane/control-plane/nodeupconfig.yaml".into(), config),
            ("manifests/main.yaml".into(), self.pod("etcd", 0, "/etc/kubernetes/pki/etcd-manager-main", etcd)),
            ("manifests/channels.yaml".into(), self.pod("kops-channels", 10013, "/var/lib/kops/kubeconfig", channels)),
        ]);
        (boot_config, files)
    }

    fn pod(&self, name: &str, user: u32, mounted: &str, script: &str) -> Value {
        let container = json!({
            "name": name,
            "image": self.image,
            "command": ["sh", "-ec", script],
            "env": [{"name": "PATH", "value": "/bin:/usr/local/bin"}],
            "securityContext": {"runAsUser": user},
            "volumeMounts": [{"name": "mount", "mountPath": "/mount"}],
        });
        let volumes = json!([{"name": "mount", "hostPath": {"path": mounted}}]);
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "kube-system"},
            "spec": {"containers": [container], "hostNetwork": true, "volumes": volumes},
        })
    }

    fn write_to(&self, node: &Node) {
        let (boot_config, files) = self.documents();
        for (path, document) in files {
            node.write(&format!("{STORE}/{path}"), document.to_string(), 0o600).unwrap();
        }
        node.write(BOOT_CONFIG, boot_config.to_string(), 0o644).unwrap();
    }
}

fn authority(name: &str) -> Arc<Authority> {
    Arc::new(Authority::new(name, &rcgen::PKCS_RSA_SHA256).unwrap())
}

/// Repeats a command, with the admin's kubeconfig, until it prints these words.
#[track_caller]
fn wait_until(node: &Node, command: &str, words: &str) {
    let outcome = wait_for(&format!("`{command}` to print {words}"), TIMEOUT, || {
        let printed = node.sh(&format!("HOME=/root; {command}"))?;
        ensure!(printed.contains(words), "it prints {printed}");
        Ok(())
    });
    let logs = || node.sh("tail -n 15 /var/log/pods/*/*/*.log | cut -c -400").unwrap_or_default();
    outcome.unwrap_or_else(|error| panic!("{error:#}\n{}", logs()));
}

fn verified_by(node: &Node, ca: &Authority) -> String {
    node.write("/run/ca.crt", ca.pem(), 0o644).unwrap();
    String::from_utf8(node.exec(&["python3", "-c", VERIFY, "/run/ca.crt"]).unwrap().stdout).unwrap().trim().into()
}

#[test]
#[ignore = "needs root on Linux"]
fn a_control_plane_comes_up_takes_a_worker_and_rotates_its_ca() {
    let cluster = cluster();
    cluster.stop_api_server();
    let mut store = Store::new(&cluster);
    let public = authority("a public CA");
    let discovery =
        DiscoveryService::start(cluster.listen(0).unwrap(), &public, &store.keysets["discovery-ca"][0]).unwrap();
    store.config["discoveryServiceWithUniverse"] = json!({"url": discovery.url});
    let node = cluster.boot(NodeOptions { files: agent_files(&json!({})).into(), ..NodeOptions::named(NAME) }).unwrap();
    node.sh(&format!("echo '{}' >>/etc/ssl/certs/ca-certificates.crt", public.pem())).unwrap();
    store.write_to(&node);

    // While etcd waits there can be no API server, and the run must end all the same.
    let ran = run_under(&node, "strace -f --seccomp-bpf -e trace=/^open -o /run/trace", "");
    assert_eq!(ran.status, 0, "{}", ran.log);
    let made = node.sh("grep O_CREAT /run/trace | grep -E '\"/(srv|root|etc/kubernetes|var/lib/kube)'").unwrap();
    let is_hidden = |line: &str| line.contains("/.nodeup-") && line.contains(", 0600");
    assert!(made.lines().count() > 20 && made.lines().all(is_hidden), "{made}");
    assert_registered(&node, &discovery, &store);

    // etcd-manager would issue this, from the CA that nodeup gives it.
    let etcd = store.keysets["etcd-clients-ca"][0].server("etcd", vec!["127.0.0.1".into()]).unwrap();
    let pem = etcd.certificate.pem() + &etcd.key.serialize_pem();
    node.write("/etc/kubernetes/pki/etcd-manager-main/server.pem", pem, 0o600).unwrap();
    let is_ready = |name: &str| format!("kubectl wait --timeout=10s --for=condition=Ready node/{name}");
    wait_until(&node, &is_ready(NAME), "condition met");
    wait_until(&node, "kubectl get serviceaccounts", "default");
    // This takes the API server's certificate for kubelets, which nothing else here uses.
    wait_until(
        &node,
        "kubectl create clusterrolebinding logs --clusterrole=system:kubelet-api-admin --user=kubelet-api",
        "",
    );
    wait_until(&node, &format!("kubectl -n kube-system logs etcd-{NAME}"), "serving client requests");
    assert_eq!(
        [CLUSTER_CA, "etcd-clients-ca", "apiserver-aggregator-ca"].map(|ca| verified_by(&node, &store.keysets[ca][0])),
        ["12 of 14", "1 of 14", "1 of 14"]
    );
    assert_idempotent(&node);

    let _balancer = cluster.start_balancer(Some((node.address(), 443).into())).unwrap();
    let pool = Pool::new(&cluster, Cloud::Metal, &node_config(&cluster));
    let worker = pool.boot(&cluster);
    apply(&worker, "");
    wait_until(&node, &is_ready(WORKER), "condition met");
    drop(worker);

    rotate(&node, &mut store);
}

fn assert_registered(node: &Node, discovery: &DiscoveryService, store: &Store) {
    let endpoint = discovery.endpoints.try_recv().unwrap();
    assert_eq!(endpoint["metadata"], json!({"name": NAME, "namespace": "kops-test"}));
    let pem = store.keysets["service-account"][0].pem();
    let modulus = format!("openssl x509 -noout -modulus <<<'{pem}' | cut -d= -f2 | basenc --base16 -d");
    let n = URL_SAFE_NO_PAD.encode(node.exec(&["bash", "-c", &modulus]).unwrap().stdout);
    let key = json!({"alg": "RS256", "e": "AQAB", "kid": "1", "kty": "RSA", "n": n, "use": "sig"});
    assert_eq!(endpoint["spec"], json!({"oidc": {"keys": [key]}}));
}

/// No manifest changes, so the kubelet restarts nothing by itself.
fn rotate(node: &Node, store: &mut Store) {
    let new = authority(CLUSTER_CA);
    store.keysets.get_mut(CLUSTER_CA).unwrap().push(new.clone());
    store.write_to(node);
    let names = ["^etcd$", "^kops-channels$", "^kube-apiserver$"];
    let before = names.map(|name| containers(node, name));
    assert!(before.iter().all(|running| running.lines().count() == 1), "{before:?}");

    let foretold = run(node, "--dry-run");
    // The agent is killed after it has written every file and before it stops any pod, so the restarts stay pending.
    kill_at_start_of(node, KUBELET, &format!("{AGENT} --conf={BOOT_CONFIG}"));
    assert_eq!(names.map(|name| containers(node, name)), before);
    let ran = apply(node, "");
    let pods = ran.report["pods"].as_array().unwrap().iter().map(|pod| pod["name"].as_str().unwrap());
    assert!(pods.eq(["kops-channels", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]), "{}", ran.log);
    assert_eq!((&foretold.report["pods"], foretold.units()), (&ran.report["pods"], vec![format!("restart {KUBELET}")]));

    assert_eq!(verified_by(node, &new), "12 of 14");
    wait_until(node, "kubectl --certificate-authority=/run/ca.crt get --raw /readyz", "ok");
    wait_for("the pods to run again", TIMEOUT, || {
        let after = names.map(|name| containers(node, name));
        ensure!(
            after[0] == before[0] && (1..3).all(|at| !after[at].is_empty() && after[at] != before[at]),
            "{after:?}"
        );
        Ok(())
    })
    .unwrap();
    assert_idempotent(node);
    for key in [&store.keysets[CLUSTER_CA][0], &new] {
        let key = key.key_pem();
        for text in [key.lines().nth(3).unwrap(), &STANDARD.encode(&key)[100..160]] {
            assert_eq!(node.sh(&format!("grep -rlF '{text}' /var/lib/nodeup /var/cache/nodeup || :")).unwrap(), "");
        }
    }
}
