//! Every mirror, asked for a manifest. containerd itself passes over one that fails, and says nothing.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use nodeup_engine::Context;
use nodeup_engine::registries::manifest::{Answer, Reason, RegistryClient};
use nodeup_engine::registries::route::{self, Host};
use nodeup_engine::registries::{ImageConfig, providers, split_image};
use nodeup_host::images::Login;
use nodeup_plan::{HOSTS_DIRECTORY, Image, Tree};
use nodeup_types::NodePath;

use crate::Check;
use crate::check::TIME_LIMIT;

/// For a registry of which the node is not known to need an image.
const COMMON_IMAGES: [&str; 5] = [
    "docker.io/library/busybox:latest",
    "registry.k8s.io/pause:3.10",
    "quay.io/prometheus/busybox:latest",
    "gcr.io/distroless/static:latest",
    "public.ecr.aws/docker/library/busybox:latest",
];

struct Sample {
    image: String,
    /// The node pulls it, or the user has named it. Any other may be missing with nothing wrong.
    is_needed: bool,
}

pub(super) async fn check(context: &Context<'_>, named: &[String]) -> Vec<Check> {
    let plan = context.plan;
    let config = ImageConfig::read(context);
    let sandbox = config.sandbox_image();
    // An archive may hold the sandbox image.
    let has_archives = plan.images.values().any(|image| *image != Image::Pull);
    let pulled = plan.images.iter().filter(|(_, image)| **image == Image::Pull).map(|(name, _)| name);
    let pulled = pulled.filter(|name| !has_archives || Some(*name) != sandbox.as_ref());
    let needed: Vec<&String> = named.iter().chain(sandbox.iter().filter(|_| !has_archives)).chain(pulled).collect();

    let mut seen = BTreeSet::new();
    let mut samples: Vec<Sample> = Vec::new();
    for image in needed.into_iter().filter(|image| seen.insert(split_image(image).0) || named.contains(image)) {
        samples.push(Sample { image: image.clone(), is_needed: true });
    }
    for directory in context.planned().list(&NodePath::fixed(HOSTS_DIRECTORY)) {
        let is_served = |image: &str| route::directory(context, split_image(image).0).as_ref() == Some(&directory);
        if samples.iter().any(|sample| is_served(&sample.image)) {
            continue;
        }
        let registry = route::registry_of(&directory);
        let common = COMMON_IMAGES.into_iter().chain(sandbox.as_deref()).find(|image| is_served(image));
        samples.push(Sample { image: common.map_or(format!("{registry}/probe:1"), str::to_owned), is_needed: false });
    }
    join_all(samples.iter().map(|sample| check_route(context, &config, sample))).await.concat()
}

async fn check_route(context: &Context<'_>, config: &ImageConfig, sample: &Sample) -> Vec<Check> {
    let registry = split_image(&sample.image).0;
    let mut hosts = match route::of(context, registry) {
        Ok(hosts) => hosts,
        Err(cause) => {
            return vec![Check::failed("mirror", cause + ", so containerd uses no mirror", "mend or remove it")];
        }
    };
    // Behind its mirrors a registry may be out of reach on purpose.
    let has_mirrors = hosts.iter().any(|host| host.is_mirror);
    hosts.retain(|host| host.is_mirror || !has_mirrors);
    let (mut checks, mut offered) = (Vec::new(), None);
    for answer in providers::ask(context, &sample.image).await {
        match answer {
            Ok(offer) => offered = offered.or(Some(offer.login)),
            // Before the first run there is no program to ask.
            Err(cause) if context.state.plan.is_none() => return vec![Check::skipped("mirror", cause)],
            Err(cause) => checks.push(Check::failed("mirror", cause, "check its arguments, and the machine's role")),
        }
    }
    let check = async |host: &Host| {
        let own = config.login(&host.address);
        check_host(context, host, offered.as_ref().or(own.as_ref()), sample).await
    };
    let mut found = join_all(hosts.iter().map(check)).await;
    // An insecure registry is tried with TLS and without, and one of the two has to do.
    if !has_mirrors {
        found.sort_by_key(|check| check.verdict as u8);
        found.truncate(1);
    }
    checks.extend(found);
    checks
}

async fn check_host(context: &Context<'_>, host: &Host, login: Option<&Login>, sample: &Sample) -> Check {
    let (image, name) = (&sample.image, if host.is_mirror { "mirror" } else { "registry" });
    let failed = |what: String, remedy: &str| Check::failed(name, format!("{} {what}", host.url()), remedy);
    let doubt = |what: String, remedy: &str| Check::warning(name, format!("{} {what}", host.url()), remedy);
    let settings = format!("{} in `containerd.registries`", host.address);
    let client = match RegistryClient::new(context, host, login, TIME_LIMIT) {
        Ok(client) => client,
        Err(cause) => return failed(format!("cannot be asked: {cause}"), &format!("check {settings}")),
    };
    let answer = match client.ask(&host.path, image).await {
        Ok(answer) => answer,
        Err(cause) => {
            let (what, remedy) = (format!("cannot be asked: {cause}"), remedy_for(cause.reason, &settings));
            return if cause.reason == Reason::CaAsCertificate { doubt(what, &remedy) } else { failed(what, &remedy) };
        }
    };
    if matches!(answer, Answer::Unknown | Answer::NoRegistry(_)) && host.is_mirror {
        for root in other_roots(&host.path) {
            if client.ask(&root, image).await == Ok(Answer::Manifest) {
                let meant = Host { path: root, ..host.clone() }.url();
                let remedy = format!("write the endpoint as {meant}");
                return failed(format!("is the wrong path: {image} is at {meant}"), &remedy);
            }
        }
    }
    let name_one = "to prove it, name an image that it has with --image";
    match answer {
        Answer::Manifest => Check::ok(name, format!("{} has {image}", host.url())),
        Answer::Unknown if sample.is_needed => {
            failed(format!("does not have {image}"), "check the endpoint's path, and that the image is there")
        }
        Answer::Unknown => doubt(format!("is a registry, but does not have {image}"), name_one),
        Answer::NoRegistry(status) => failed(
            format!("answers {status}, and not as a registry"),
            "check the endpoint's path; it usually starts with /v2",
        ),
        Answer::Broken(status) => failed(format!("answers {status}"), "see that server's log"),
        Answer::Refused(status) => {
            let (to_login, remedy) = match login {
                Some(_) => (" to its login,", format!("check `auth` of {settings}, or the credential provider")),
                None => ("", format!("add `auth` to {settings}, or a credential provider")),
            };
            let what = format!("answers {status}{to_login} for {image}");
            // Pods may bring a login, and some registries refuse whatever they do not have.
            if sample.is_needed { failed(what, &remedy) } else { doubt(what, &format!("{remedy}; {name_one}")) }
        }
    }
}

fn remedy_for(reason: Reason, settings: &str) -> String {
    match reason {
        Reason::CaAsCertificate => "containerd accepts such a certificate and this check cannot; try a pull".into(),
        Reason::UnknownCa => format!("give its CA as `ca` of {settings}"),
        Reason::InvalidCertificate => "check the clock, and that the certificate is for this name".into(),
        Reason::WantsClientCertificate => format!("give a certificate that it accepts as `client` of {settings}"),
        Reason::PlainHttp => {
            "it speaks plain http: write http:// in the endpoint, or set `insecure: true` for a registry".into()
        }
        Reason::Other => "check its name and port, DNS, the firewall and the proxy".into(),
    }
}

/// Where the API is when `/v2` is missing, misplaced or doubled, or when the path is not needed.
fn other_roots(path: &str) -> Vec<String> {
    let bare: String =
        path.split('/').filter(|name| !matches!(*name, "" | "v2")).map(|name| format!("/{name}")).collect();
    let mut roots = vec![format!("/v2{bare}"), format!("{bare}/v2"), "/v2".into()];
    roots.dedup();
    roots.retain(|root| root != path);
    roots
}
