//! The controller manager and the scheduler.

use nodeup_plan::File;
use serde_json::json;

use crate::build::builder::Builder;
use crate::build::certificates::{Request, read_only};
use crate::build::pod::Pod;
use crate::options::Settings;
use crate::store::{CLUSTER_CA, SERVICE_ACCOUNTS};

const MANAGER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";
const SCHEDULER_CONFIG: &str = "/var/lib/kube-scheduler/config.yaml";

pub(super) fn build(builder: &mut Builder<'_>) {
    controller_manager(builder);
    scheduler(builder);
}

fn controller_manager(builder: &mut Builder<'_>) {
    let mut settings = Settings::clone(&builder.node.control_plane.controller_manager);
    let (directory, ca) = (builder.srv.join(MANAGER), builder.srv.join("ca.crt"));
    let (signer, key) = (builder.stored_pair(CLUSTER_CA), builder.stored_pair(SERVICE_ACCOUNTS).key);
    let [signing_certificate, signing_key] = builder.pair(&directory.join("ca"), signer);
    builder.file(directory.join("service-account.key"), key);
    settings.set("serviceAccountPrivateKeyFile", directory.join("service-account.key").as_str());
    settings.set("rootCAFile", ca.as_str());

    let plugins = Some(builder.node.kubelet.text("volumePluginDirectory")).filter(|path| !path.is_empty());
    let plugins = plugins.unwrap_or(builder.os.volume_plugins());
    let flags = [
        format!("--kubeconfig={}", kubeconfig_path(MANAGER)),
        format!("--cluster-signing-cert-file={signing_certificate}"),
        format!("--cluster-signing-key-file={signing_key}"),
        format!("--flex-volume-plugin-dir={plugins}"),
    ];
    let mut pod = pod(builder, MANAGER, 10257, settings, &flags);
    pod.mount_log();
    pod.mount_trusted_roots(builder);
    pod.mount("cabundle", ca);
    pod.mount("srvkcm", directory);
    pod.mount("varlibkcm", format!("/var/lib/{MANAGER}"));
    pod.mount_writable("volplugins", plugins);
    pod.add_to(builder);
}

fn scheduler(builder: &mut Builder<'_>) {
    let settings = &builder.node.control_plane.scheduler;
    if builder.node.files.iter().all(|asset| asset.path != SCHEDULER_CONFIG) {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": kubeconfig_path(SCHEDULER)},
        });
        settings.add_to(&mut config);
        // With no banner these are the bytes that kOps writes, so taking a node over leaves the scheduler running.
        let config = File::text(builder.yaml_text(&config));
        builder.file(SCHEDULER_CONFIG, read_only(config));
    }
    let flags = [
        format!("--config={SCHEDULER_CONFIG}"),
        "--authentication-skip-lookup=false".into(),
        "--authentication-tolerate-lookup-failure=false".into(),
    ];
    let mut pod = pod(builder, SCHEDULER, 10259, Settings::clone(settings), &flags);
    pod.mount("varlibkubescheduler", format!("/var/lib/{SCHEDULER}"));
    pod.mount("srvscheduler", builder.srv.join(SCHEDULER));
    pod.mount_log();
    if let Some(most) = settings.get("maxPersistentVolumes") {
        pod.set_variable("KUBE_MAX_PD_VOLS", &most.to_string());
    }
    pod.add_to(builder);
}

fn kubeconfig_path(name: &str) -> String {
    format!("/var/lib/{name}/kubeconfig")
}

/// Builds what both pods have: a kubeconfig, a probe, and a serving certificate unless the config brings one.
fn pod(builder: &mut Builder<'_>, name: &'static str, port: u16, mut settings: Settings, flags: &[String]) -> Pod {
    let kubeconfig = builder.kubeconfig(name, Request::client(&format!("system:{name}")));
    builder.file(kubeconfig_path(name), kubeconfig);
    if settings.get("tlsCertFile").is_none() {
        let service = format!("{name}.kube-system.svc.{}", builder.node.api_server.dns_domain);
        let pair = builder.certificate(&format!("{name}-server"), Request::server(name, [service]));
        let [certificate, key] = builder.pair(&builder.srv.join(name).join("server"), pair);
        settings.set("tlsCertFile", certificate);
        settings.set("tlsPrivateKeyFile", key);
    }
    settings.set_default("cpuRequest", "100m");
    let delegation =
        ["authentication", "authorization"].map(|kind| format!("--{kind}-kubeconfig={}", kubeconfig_path(name)));
    let mut pod = Pod::new(builder, name, &settings, [&settings.flags(), flags, &delegation].concat());
    pod.container()["livenessProbe"] = json!({
        "httpGet": {"host": "127.0.0.1", "port": port, "path": "/healthz", "scheme": "HTTPS"},
        "initialDelaySeconds": 15,
        "timeoutSeconds": 15,
    });
    pod.use_egress_proxy(builder);
    pod
}
