//! The `containerd.registries` and `kubelet.credentialProviders` keys.

use std::collections::BTreeSet;
use std::time::Duration;

use nodeup_plan::{Source, Template, check_trusted_ca};
use nodeup_render::quote::check_variable_name;
use nodeup_render::settings::{self, Login, PinnedDownload};
use nodeup_types::{GoDuration, Invalid, Located, Origin, has_only, redact_url};
use serde_json::{Value, json};

use super::checks::checked;
use crate::field::KeyValue;
use crate::findings::Findings;
use crate::registries::{Auth, Client, CredentialProvider, ProviderDownload, Registry, TokenAttributes, Variable};

/// Each is compared with every registry and mirror.
const MOST_PATTERNS: usize = 200;
const API_GROUP: &str = "credentialprovider.kubelet.k8s.io";
const DEFAULT_CACHE_DURATION: GoDuration = GoDuration(Duration::from_secs(60));

pub(super) fn registry(host: Located<String>, registry: Registry, problems: &mut Findings) -> settings::Registry {
    let login = registry.auth.located().and_then(|auth| login(auth, problems));
    let (headers, mut names) = (registry.headers.or_default().sorted(), BTreeSet::new());
    for (name, value) in &headers {
        if name.is_empty() || !has_only(name, "-_.") {
            problems.error(&name.origin, "this is not the name of a header", "write `Name: value`");
        } else if !names.insert(name.to_ascii_lowercase()) {
            problems.error(&name.origin, "this header is given twice", "keep one");
        } else if name.eq_ignore_ascii_case("authorization") && login.is_some() {
            problems.error(&name.origin, "`auth` sets this header too", "keep one of the two");
        }
        check_line(value, &name.origin, problems);
    }
    let ca = registry.ca.located().map(|ca| checked(ca, check_trusted_ca, problems));
    let client = registry.client.located().and_then(|section| client(section, problems));
    settings::Registry { host, ca, client, login, headers, ..registry.plain }
}

fn client(Located { value: client, origin }: Located<Client>, problems: &mut Findings) -> Option<(Source, Source)> {
    let pem = |is_key: bool, remedy: &'static str| {
        move |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let fits = text.contains("PRIVATE KEY-----") == is_key && (is_key || text.contains("CERTIFICATE-----"));
            if fits { Ok(()) } else { Err(Invalid::new("this is not the PEM that belongs here", remedy)) }
        }
    };
    let certificate = client.cert.required("cert", &origin, "add the certificate", problems);
    let certificate =
        certificate.map(|it| checked(it, pem(false, "give the certificate alone, or {file: PATH}"), problems));
    let key = client.key.required("key", &origin, "add the certificate's private key", problems);
    certificate.zip(key.map(|it| checked(it, pem(true, "give the private key, or {file: PATH}"), problems)))
}

fn login(Located { value: auth, origin }: Located<Auth>, problems: &mut Findings) -> Option<Located<Login>> {
    let username = line(auth.username, "username", &origin, problems);
    let password = line(auth.password, "password", &origin, problems);
    Some(Located { value: Login { username: username?, password: password? }, origin })
}

fn line(source: KeyValue<Source>, key: &'static str, section: &Origin, problems: &mut Findings) -> Option<Source> {
    let source = source.required(key, section, "add it, as text or as {file: PATH} or {env: NAME}", problems)?;
    check_line(&source.value, &source.origin, problems);
    Some(source.value)
}

fn check_line(source: &Source, origin: &Origin, problems: &mut Findings) {
    match source {
        Source::Inline(value) => _ = problems.check(origin, Template::quote(value.expose())),
        Source::Urls { .. } => problems.error(origin, "this cannot be a download", "use text, file, env or exec"),
        _ => {}
    }
}

pub(super) fn provider(
    Located { value: provider, origin }: Located<CredentialProvider>,
    problems: &mut Findings,
) -> Option<settings::CredentialProvider> {
    let name = provider.name.required("name", &origin, "add the name of its program", problems);
    let name = name.filter(|name| problems.check(&name.origin, check_program_name(name)).is_some());
    if provider.remove.or_default() {
        return None;
    }
    let remedy = "list the registries that it has a login for";
    let patterns = provider.match_images.required("matchImages", &origin, remedy, problems);
    if let Some(patterns) = patterns.as_ref().filter(|patterns| patterns.is_empty()) {
        problems.error(&patterns.origin, "the list is empty", remedy);
    }
    if let Some(patterns) = patterns.as_ref().filter(|patterns| patterns.len() > MOST_PATTERNS) {
        problems.error(&patterns.origin, format!("the list is longer than {MOST_PATTERNS}"), "use a wildcard");
        return None;
    }
    for pattern in patterns.iter().flat_map(|patterns| patterns.iter()) {
        problems.check(&pattern.origin, check_pattern(pattern));
    }
    let api_version = provider.api_version.located().map_or(format!("{API_GROUP}/v1"), |given| {
        if !["v1", "v1beta1", "v1alpha1"].iter().any(|version| *given == format!("{API_GROUP}/{version}")) {
            problems.error(&given.origin, "the kubelet does not speak this", format!("write {API_GROUP}/v1"));
        }
        given.value
    });
    let token_attributes = provider.token_attributes.located().map(|section| {
        if api_version != format!("{API_GROUP}/v1") {
            problems.error(&section.origin, format!("this needs {API_GROUP}/v1"), "remove `apiVersion`");
        }
        token_attributes(section, problems)
    });
    let env = provider.env.or_default().into_iter().filter_map(|entry| variable(entry, problems)).collect();
    Some(settings::CredentialProvider {
        download: provider.download.located().map(|section| download(section, problems)),
        name: name?,
        match_images: patterns?.value.into_iter().map(|pattern| pattern.value).collect(),
        default_cache_duration: provider.default_cache_duration.value().unwrap_or(DEFAULT_CACHE_DURATION),
        api_version,
        args: provider.args.or_default(),
        env,
        token_attributes,
    })
}

fn check_program_name(name: &str) -> Result<(), Invalid> {
    if name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.len() < 200 && has_only(name, "-_.") {
        return Ok(());
    }
    Err(Invalid::new("this is not the name of a program", "write it without its directory"))
}

fn check_pattern(pattern: &str) -> Result<(), Invalid> {
    let (address, path) = pattern.split_once('/').unwrap_or((pattern, ""));
    let (host, port) = address.rsplit_once(':').unwrap_or((address, "1"));
    if !host.is_empty() && has_only(host, "-.*") && port.parse::<u16>().is_ok() && has_only(path, "-._/") {
        return Ok(());
    }
    let cause = format!("the kubelet matches no image with {:?}", redact_url(pattern));
    Err(Invalid::new(cause, "write HOST, HOST:PORT or HOST/PATH, with no scheme, and with `*` only in the host"))
}

fn variable(entry: Located<Variable>, problems: &mut Findings) -> Option<(Located<String>, Source)> {
    let Located { value: variable, origin } = entry;
    let name = variable.name.required("name", &origin, "add the variable's name", problems);
    name.iter().for_each(|name| _ = problems.check(&name.origin, check_variable_name(name)));
    name.zip(line(variable.value, "value", &origin, problems))
}

fn download(Located { value, origin }: Located<ProviderDownload>, problems: &mut Findings) -> Located<PinnedDownload> {
    let is_invalid = value.urls.is_invalid() || value.sha256.is_invalid();
    let urls: Vec<_> = value.urls.or_default().into_iter().map(|url| url.map(|url| url.0)).collect();
    let sha256 = value.sha256.or_default();
    for (key, is_empty) in [("urls", urls.is_empty()), ("sha256", sha256.is_empty())] {
        if is_empty && !is_invalid {
            problems.missing(key, &origin, "give the program's address and its hash");
        }
    }
    Located { value: PinnedDownload { urls, sha256, pinned_for: None }, origin }
}

fn token_attributes(Located { value, origin }: Located<TokenAttributes>, problems: &mut Findings) -> Located<Value> {
    let audience = value.audience.required("serviceAccountTokenAudience", &origin, "add the audience", problems);
    let remedy = "write Token or ServiceAccount";
    let cache_type = value.cache_type.required("cacheType", &origin, remedy, problems);
    if let Some(other) = cache_type.as_ref().filter(|given| !matches!(given.as_str(), "Token" | "ServiceAccount")) {
        problems.error(&other.origin, "the kubelet does not know this", remedy);
    }
    let (requires_account, required) = (value.requires_account.or_default(), value.required_keys.or_default());
    if !requires_account && !required.is_empty() {
        let cause = "annotations can be required only of a service account that is required";
        problems.error(&origin, cause, "add `requireServiceAccount: true`");
    }
    let value = json!({
        "serviceAccountTokenAudience": audience.as_deref(),
        "cacheType": cache_type.as_deref(),
        "requireServiceAccount": requires_account,
        "requiredServiceAccountAnnotationKeys": required,
        "optionalServiceAccountAnnotationKeys": value.optional_keys.or_default(),
    });
    Located { value, origin }
}
