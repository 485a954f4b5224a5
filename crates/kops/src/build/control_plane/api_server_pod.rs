//! kube-apiserver's pod, with the sidecar that answers its probes.

use nodeup_render::parts::clean_path;
use nodeup_types::{Mode, NodePath};
use serde_json::{Value, json};

use super::authentication::WEBHOOK_CONFIG;
use crate::build::builder::Builder;
use crate::build::certificates::{Request, owned_by};
use crate::build::pod::{Pod, push};
use crate::options::Settings;
use crate::store::CLUSTER_CA;

const SIDECAR: &str = "kube-apiserver-healthcheck";
const SIDECAR_HOME: &str = "/etc/kubernetes/kube-apiserver-healthcheck/secrets";
const SIDECAR_PORT: i64 = 3990;
const SIDECAR_UID: u32 = 10012;

pub(super) fn build(builder: &mut Builder<'_>, mut settings: Settings, directory: &NodePath) {
    settings.set_default("cpuRequest", "150m");
    let mut pod = Pod::new(builder, "kube-apiserver", &settings, settings.flags());
    // The first issuer is the one that signs tokens, so the additional ones must come after the sorted flags.
    for issuer in settings.list("additionalServiceAccountIssuers") {
        push(&mut pod.container()["args"], format!("--service-account-issuer={issuer}").into());
    }
    if let Some(variables) = settings.get("env").and_then(Value::as_array) {
        pod.container()["env"] = variables.iter().cloned().map(with_text_value).collect();
    }
    pod.use_egress_proxy(builder);
    pod.document["metadata"]["annotations"] = annotations(builder);
    mounts(builder, &settings, directory, &mut pod);

    let sidecar = builder.node.static_manifests.iter().find(|manifest| manifest.key == SIDECAR);
    ports_and_probes(&settings, sidecar.is_some(), pod.container());
    if let Some(sidecar) = sidecar {
        add_sidecar(builder, &sidecar.path, &mut pod);
    } else if settings.get("anonymousAuth").is_some_and(|allows| allows == false)
        && settings.integer("insecurePort") == 0
    {
        builder.problems.warn(
            &settings.origin("anonymousAuth"),
            format!(
                "the API server's probes will fail with 401, and its pod will keep restarting: it takes no anonymous \
                 request, and `staticManifests` has no {SIDECAR} to ask in their place"
            ),
            "use the config as kOps 1.36 or 1.37 writes it; for a later release, keep kOps' own nodeup",
        );
    }
    pod.add_to(builder);
}

/// Turns a variable's value into a string, because the kubelet refuses a manifest in which it is a number.
fn with_text_value(mut variable: Value) -> Value {
    if let Some(value) = variable.get_mut("value").filter(|value| value.is_number() || value.is_boolean()) {
        *value = value.to_string().into();
    }
    variable
}

/// Does what Go's `filepath.Dir` does, for an absolute path.
fn folder_of(path: &str) -> Option<NodePath> {
    let folder = path.strip_prefix('/')?.rsplit_once('/').map_or("", |(folder, _)| folder);
    clean_path(folder).unwrap_or("/".into()).parse().ok()
}

/// dns-controller publishes the pod's address under the names that these give.
fn annotations(builder: &Builder<'_>) -> Value {
    let access = &builder.node.api_server.access;
    let mut annotations = json!({"kubectl.kubernetes.io/default-container": "kube-apiserver"});
    if !builder.node.uses_no_dns && !access.load_balancer.is_for_internal_api {
        annotations["dns.alpha.kubernetes.io/internal"] = builder.internal_name("api").into();
    }
    if !builder.node.uses_no_dns && access.dns.is_some() && !access.public_name.is_empty() {
        annotations["dns.alpha.kubernetes.io/external"] = access.public_name.as_str().into();
    }
    annotations
}

fn mounts(builder: &Builder<'_>, settings: &Settings, directory: &NodePath, pod: &mut Pod) {
    let folder_of = |field| folder_of(settings.text(field));
    pod.mount_log();
    pod.mount_trusted_roots(builder);
    pod.mount("kubernetesca", builder.srv.join("ca.crt"));
    pod.mount("srvkapi", directory);
    pod.mount("srvsshproxy", builder.os.srv().join("sshproxy"));
    if let Some(folder) = folder_of("auditLogPath") {
        pod.mount_writable("auditlogpathdir", folder.as_str());
    }
    if let Some(folder) = folder_of("auditPolicyFile").filter(|folder| folder != directory) {
        pod.mount("auditconfigdir", folder);
    }
    if builder.plan.files.contains_key(WEBHOOK_CONFIG) {
        pod.mount("authn-config", WEBHOOK_CONFIG);
    }
}

fn ports_and_probes(settings: &Settings, has_sidecar: bool, container: &mut Value) {
    let (secure, insecure) = (settings.integer("securePort"), settings.integer("insecurePort"));
    for (name, port) in [("https", secure)].into_iter().chain((insecure != 0).then_some(("local", insecure))) {
        push(&mut container["ports"], json!({"name": name, "containerPort": port, "hostPort": port}));
    }
    let mut request = match (has_sidecar, insecure, secure) {
        (true, ..) | (_, 0, 0) => json!({"port": SIDECAR_PORT}),
        (_, 0, port) => json!({"port": port, "scheme": "HTTPS"}),
        (_, port, _) => json!({"port": port}),
    };
    request["host"] = "127.0.0.1".into();
    for (probe, path, delay, timeout, failures, period) in [
        ("startupProbe", "/livez", 10, 300, 30, 10),
        ("livenessProbe", "/livez", 10, 15, 8, 10),
        ("readinessProbe", "/healthz", 0, 15, 3, 1),
    ] {
        request["path"] = path.into();
        container[probe] = json!({
            "httpGet": request,
            "initialDelaySeconds": delay,
            "timeoutSeconds": timeout,
            "failureThreshold": failures,
            "periodSeconds": period,
        });
    }
}

fn add_sidecar(builder: &mut Builder<'_>, path: &str, pod: &mut Pod) {
    let url = format!("{}/{path}", builder.boot.config_base().unwrap_or_default());
    let sidecar = builder.read_manifest(&url).map(|(_, sidecar)| sidecar).unwrap_or_default();
    for list in ["containers", "volumes"] {
        let items = sidecar["spec"][list].as_array().into_iter().flatten();
        items.for_each(|item| push(&mut pod.document["spec"][list], item.clone()));
    }
    builder.account(SIDECAR, SIDECAR_UID, Some(SIDECAR_HOME));
    let (home, pair) = (NodePath::fixed(SIDECAR_HOME), builder.certificate(SIDECAR, Request::client(SIDECAR)));
    builder.pair(&home.join("client"), pair.map(owned_by(SIDECAR)));
    let signer = builder.stored_pair(CLUSTER_CA).certificate.mode(Mode::PUBLIC);
    builder.file(home.join("ca.crt"), owned_by(SIDECAR)(signer));
}
