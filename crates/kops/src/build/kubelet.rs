//! The kubelet: its binary, unit, flags and credentials.

use nodeup_plan::{Bootstrap, Cloud, File, Join, Unit, Wanted};
use nodeup_render::parts::KUBELET_UNIT;
use nodeup_types::{Invalid, Mode, NodePath, Version};

use super::builder::{Builder, restarts_kubelet, running_unit};
use super::certificates::{Pair, Request, read_only};
use super::{cloud, credential_providers, identity, kubelet_config, logins, slices};
use crate::go::AS_WRITTEN;
use crate::options::Settings;
use crate::store::{CLUSTER_CA, DOCKER_CONFIG};

const CONFIG: &str = "/var/lib/kubelet/kubelet.conf";
const KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";

pub(super) fn build(builder: &mut Builder<'_>) {
    let written = &builder.node.kubernetes_version;
    let version = builder.problems.check(&written.origin, kubernetes_version(written)).unwrap_or(Version::new(1, 0, 0));
    let binary = builder.os.kubelet_bin().join("kubelet");
    builder.install("kubelet", binary.clone(), Some(version.clone()));

    let mut settings = Settings::clone(&builder.node.kubelet);
    settings.set("hostnameOverride", builder.name_from_cloud.as_str());
    settings.set_default("runtimeRequestTimeout", "15m0s");
    credentials(builder, &mut settings);
    let config = kubelet_config::document(builder, &mut settings, &version);
    let config = builder.yaml(&config);
    builder.file(CONFIG, restarts_kubelet(config));
    environment(builder, &settings);
    directories(builder, &settings);
    slices::build(builder);

    let slice = slices::unit_line(builder, "kubeletCgroups");
    let unit =
        running_unit(&format!(include_str!("text/kubelet.service.in"), binary = binary, slice = slice)).required();
    if cloud::is_warming(builder) {
        return builder.unit(KUBELET_UNIT, Unit { wanted: Wanted::Disabled, ..unit });
    }
    builder.unit(KUBELET_UNIT, unit);
    if settings.get("registerNode").is_none_or(|registers| registers == true) {
        join(builder, version);
    } else {
        builder.plan.unregistered_name = Some(builder.node_name());
    }
}

/// Parses a version, or the URL of a build that has the version in its path.
fn kubernetes_version(text: &str) -> Result<Version, Invalid> {
    let in_url = || text.split('/').filter(|part| part.starts_with("v1.")).find_map(Version::find_in);
    text.parse().or_else(|_| in_url().ok_or_else(|| Invalid::new("this is not a version of Kubernetes", AS_WRITTEN)))
}

fn credentials(builder: &mut Builder<'_>, settings: &mut Settings) {
    let (ca, bundle) = (builder.srv.join("ca.crt"), builder.bundle(CLUSTER_CA));
    builder.file(&ca, File::text(bundle).mode(Mode::PRIVATE));
    settings.set("clientCAFile", ca.as_str());

    let names = identity::serving_names(builder);
    let serving = Request::server(&names.first().cloned().unwrap_or_default(), names);
    let serving = builder.certificate("kubelet-server", serving).map(restarts_kubelet);
    let [certificate, key] =
        builder.pair(&builder.srv.join("kubelet-server"), Pair { key: read_only(serving.key), ..serving });
    settings.set("tlsCertFile", certificate);
    settings.set("tlsPrivateKeyFile", key);

    let client = Request::client(&format!("system:node:{}", builder.node_name())).in_group("system:nodes");
    let kubeconfig = builder.kubeconfig("kubelet", client);
    builder.file(KUBECONFIG, restarts_kubelet(kubeconfig));

    let logins = builder.secret(DOCKER_CONFIG).cloned();
    let is_asset = builder.node.files.iter().any(|asset| asset.path == "/root/.docker/config.json");
    let is_stated =
        !builder.reads_secrets() && !is_asset && builder.facts.secrets.iter().any(|name| name == DOCKER_CONFIG);
    if logins.is_some() || is_stated {
        builder.secret_file("/root/.docker/config.json", DOCKER_CONFIG, logins);
        logins::warn_of_docker_config(builder);
    }
}

fn environment(builder: &mut Builder<'_>, settings: &Settings) {
    let (networking, mut flags) = (&builder.node.networking, settings.flags());
    if networking.uses_enis() || networking.cni.uses_secondary_address || builder.boot.cloud == Cloud::Hetzner {
        flags.extend(identity::private_address(builder).map(|address| format!("--node-ip={address}")));
    }
    if networking.is_ipv6() {
        flags.push("--node-ip=::".into());
    }
    flags.push(format!("--config={CONFIG}"));
    flags.extend(credential_providers::build(builder));
    let line = builder.arguments_line("DAEMON_ARGS", flags);
    builder.text("/etc/sysconfig/kubelet", &format!("{line}HOME=\"/root\"\n"));
}

fn directories(builder: &mut Builder<'_>, settings: &Settings) {
    if !settings.text("podManifestPath").is_empty() {
        builder.directory(settings.text("podManifestPath"));
    }
    builder.plan.kubelet_directory = settings.text("rootDir").parse().ok();
    if !builder.node.uses_kubenet {
        builder.directory("/etc/cni/net.d");
    }
}

/// There are no labels and no check of the version skew, because kops-controller and kOps take care of those.
fn join(builder: &mut Builder<'_>, kubelet_version: Version) {
    builder.plan.join = Some(Join {
        bootstrap: Bootstrap::Enrolled,
        environment: Default::default(),
        node_name: builder.node_name(),
        is_provisional: false,
        labels: Default::default(),
        taints: Vec::new(),
        kubelet_version,
        allow_skew: true,
        ca_file: builder.srv.join("ca.crt"),
        kubeconfig: NodePath::fixed(KUBECONFIG),
        healthz_url: Some("http://127.0.0.1:10248/healthz".into()),
        wait_for_ready: false,
    });
}
