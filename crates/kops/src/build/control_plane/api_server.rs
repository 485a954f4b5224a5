//! kube-apiserver's settings, and the keys and secrets that they name.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use nodeup_plan::{Cloud, File};
use nodeup_types::{Invalid, Mode, NodePath, Origin, Secret};

use super::{api_server_pod, authentication};
use crate::build::builder::Builder;
use crate::build::certificates::{ADMINS, Request};
use crate::build::identity;
use crate::go::AS_WRITTEN;
use crate::options::Settings;
use crate::store::{ENCRYPTION_CONFIG, SERVICE_ACCOUNTS, TOKEN_USERS};

pub(super) fn build(builder: &mut Builder<'_>) {
    let mut settings = Settings::clone(&builder.node.api_server.options);
    let directory = builder.srv.join("kube-apiserver");
    if let Some(address) = advertised_address(builder) {
        settings.set("advertiseAddress", address);
    }
    // The plugins of the deprecated `admissionControl` move to `enableAdmissionPlugins`.
    if !settings.list("admissionControl").is_empty() {
        settings.set("enableAdmissionPlugins", settings.list("admissionControl"));
        settings.set("admissionControl", Vec::<String>::new());
    }
    if !builder.is_control_plane() {
        use_remote_etcd(builder, &mut settings);
    }
    authentication::build(builder, &mut settings);
    certificates(builder, &mut settings, &directory);
    secrets(builder, &mut settings, &directory);
    api_server_pod::build(builder, settings, &directory);
}

fn advertised_address(builder: &mut Builder<'_>) -> Option<String> {
    match builder.boot.cloud {
        Cloud::Hetzner => identity::private_address(builder),
        Cloud::Metal if builder.node.networking.is_ipv6() => {
            let mut addresses = builder.facts.interfaces.values().flatten();
            let listed = addresses.find(|address| address.is_ipv6() && !address.is_loopback());
            builder.facts.first_ipv6_address.as_ref().or(listed).map(ToString::to_string)
        }
        _ => None,
    }
}

fn use_remote_etcd(builder: &Builder<'_>, settings: &mut Settings) {
    let at =
        |server: String, cluster: &str| server.replace("127.0.0.1", &builder.internal_name(&format!("{cluster}.etcd")));
    let servers: Vec<String> = settings.list("etcdServers").into_iter().map(|server| at(server, "main")).collect();
    let relocate = |entry: String| match entry {
        _ if entry.starts_with("/events") => at(entry, "events"),
        _ if entry.starts_with("coordination.k8s.io/leases") => at(entry, "leases"),
        _ => entry,
    };
    let overrides: Vec<String> = settings.list("etcdServersOverrides").into_iter().map(relocate).collect();
    settings.set("etcdServers", servers);
    settings.set("etcdServersOverrides", overrides);
}

fn certificates(builder: &mut Builder<'_>, settings: &mut Settings, directory: &NodePath) {
    let (etcd, aggregator) = ("etcd-clients-ca", "apiserver-aggregator-ca");
    let serving = Request::server("kubernetes-master", names(builder)).with_chain();
    for (name, request, fields) in [
        ("server", serving, ["tlsCertFile", "tlsPrivateKeyFile"]),
        ("etcd-client", Request::client("kube-apiserver").signed_by(etcd), ["etcdCertFile", "etcdKeyFile"]),
        (
            "apiserver-aggregator",
            Request::client("aggregator").signed_by(aggregator),
            ["proxyClientCertFile", "proxyClientKeyFile"],
        ),
        ("kubelet-api", Request::client("kubelet-api"), ["kubeletClientCertificate", "kubeletClientKey"]),
    ] {
        let pair = builder.certificate(if name == "server" { "kube-apiserver" } else { name }, request);
        let paths = builder.pair(&directory.join(name), pair);
        fields.into_iter().zip(paths).for_each(|(field, path)| settings.set(field, path));
    }
    for (signer, name, field) in
        [(etcd, "etcd-ca.crt", "etcdCAFile"), (aggregator, "apiserver-aggregator-ca.crt", "requestheaderClientCAFile")]
    {
        let bundle = builder.bundle(signer);
        builder.file(directory.join(name), File::text(bundle));
        settings.set(field, directory.join(name).as_str());
    }
    settings.set_default("clientCAFile", builder.srv.join("ca.crt").as_str());
}

/// Every name that a client may call the API server by.
fn names(builder: &mut Builder<'_>) -> Vec<String> {
    let (node, api) = (builder.node, &builder.node.api_server);
    let mut names =
        Vec::from(["kubernetes", "kubernetes.default", "kubernetes.default.svc", "127.0.0.1"].map(String::from));
    names.extend([
        format!("kubernetes.default.svc.{}", api.dns_domain),
        api.access.public_name.clone(),
        builder.internal_name("api"),
    ]);
    names.extend(api.access.alternate_names.iter().chain(&node.api_addresses).cloned());
    let range = &node.networking.service_cidr;
    names.extend(builder.problems.check(&range.origin, first_address(range)).map(|address| address.to_string()));
    if matches!(builder.boot.cloud, Cloud::Hetzner | Cloud::OpenStack) {
        names.push(builder.facts.instance.private_ipv4.clone());
    }
    names
}

/// Returns the first address of a range, which the Service `kubernetes` gets.
fn first_address(range: &str) -> Result<IpAddr, Invalid> {
    let first = |(address, length): (&str, &str)| match (address.parse().ok()?, length.parse::<u32>().ok()?) {
        (IpAddr::V4(address), length @ ..32) => {
            Some(Ipv4Addr::from(address.to_bits() & !(u32::MAX >> length) | 1).into())
        }
        (IpAddr::V6(address), length @ ..128) => {
            Some(Ipv6Addr::from(address.to_bits() & !(u128::MAX >> length) | 1).into())
        }
        _ => None,
    };
    range
        .split_once('/')
        .and_then(first)
        .ok_or_else(|| Invalid::new(format!("{range:?} is not a range for services"), AS_WRITTEN))
}

fn secrets(builder: &mut Builder<'_>, settings: &mut Settings, directory: &NodePath) {
    let api = &builder.node.api_server;
    let public_keys = directory.join("service-account.pub");
    builder.file(&public_keys, File::text(&api.service_account_keys).mode(Mode::PRIVATE));
    settings
        .set("serviceAccountKeyFile", [settings.list("serviceAccountKeyFile"), vec![public_keys.to_string()]].concat());
    if settings.get("serviceAccountSigningKeyFile").is_none() {
        let (path, key) = (directory.join("service-account.key"), builder.stored_pair(SERVICE_ACCOUNTS).key);
        builder.file(&path, key);
        settings.set("serviceAccountSigningKeyFile", path.as_str());
    }
    if !api.encryption_hash.is_empty() {
        let (path, config) = (directory.join("encryptionconfig.yaml"), builder.secret(ENCRYPTION_CONFIG).cloned());
        if config.is_none() && builder.reads_secrets() {
            let cause = format!("encryption is on, but there is no secret {ENCRYPTION_CONFIG}");
            builder.problems.error(&Origin::default(), cause, "run `kops create secret encryptionconfig`");
        }
        builder.secret_file(&path, ENCRYPTION_CONFIG, config);
        settings.set("encryptionProviderConfig", path.as_str());
    }
    let mut line = |user: &str| {
        let group = if user == "admin" { format!(",{ADMINS}") } else { String::new() };
        Some([builder.secret(user)?.expose(), format!(",{user},{user}{group}").as_bytes()].concat())
    };
    let tokens = TOKEN_USERS.into_iter().filter_map(&mut line).collect::<Vec<_>>().join(&b'\n');
    let path = directory.join("known_tokens.csv");
    builder.secret_file(&path, "of each static token", builder.reads_secrets().then(|| Secret::new(tokens)));
    // kOps writes these lines in a random order, so a file that it left behind differs from ours.
    builder.plan.files.entry(path).and_modify(|file| file.is_reworded = true);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_has_the_first_address_of_the_service_range() {
        for (range, first) in
            [("100.64.0.0/13", "100.64.0.1"), ("10.1.2.3/16", "10.1.0.1"), ("fd00:5e4f:ce::/108", "fd00:5e4f:ce::1")]
        {
            assert_eq!(first_address(range).unwrap().to_string(), first);
        }
        for range in ["", "10.0.0.0", "10.0.0.0/32", "10.0.0.0/99"] {
            assert!(first_address(range).is_err(), "{range}");
        }
    }
}
