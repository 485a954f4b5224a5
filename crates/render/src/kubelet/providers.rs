//! Credential providers: plugins that the kubelet runs for a registry's login.

use nodeup_plan::{CredentialProviders, Packing, Source, Template};
use nodeup_types::{Located, NodePath, Secret, UnitName, is_secret_after, is_secret_argument, names_a_secret};
use serde_json::{Value, json};

use crate::downloads;
use crate::logins::is_ecr;
use crate::renderer::{BANNER, KUBELET_UNIT, Renderer};
use crate::settings::CredentialProvider;

const CONFIG: &str = "/etc/kubernetes/credential-providers.yaml";
pub(super) const CONFIG_FLAG: &str = "image-credential-provider-config";
pub(super) const DIRECTORY_FLAG: &str = "image-credential-provider-bin-dir";
/// The first kubelet release in which `tokenAttributes` needs no feature gate.
const TOKEN_ATTRIBUTES: (u64, u64) = (1, 34);
/// The registries that are checked for a mirror of `"*"`.
const COMMON_REGISTRIES: [&str; 4] = ["docker.io", "registry.k8s.io", "quay.io", "ghcr.io"];

pub(super) fn render(renderer: &mut Renderer<'_>) {
    check_ecr_mirrors(renderer);
    let kubelet = &renderer.settings.kubelet;
    let Some(first) = kubelet.credential_providers.first() else { return };
    let given = kubelet.flag(DIRECTORY_FLAG).and_then(|path| renderer.problems.check(&first.name.origin, path.parse()));
    let directory: NodePath = given.unwrap_or(renderer.os.bin.clone());

    let mut text = Template::default();
    text.text(&format!("{BANNER}apiVersion: kubelet.config.k8s.io/v1\nkind: CredentialProviderConfig\nproviders:\n"));
    for provider in &kubelet.credential_providers {
        add_program(renderer, provider, directory.join(provider.name.as_str()));
        write(provider, &mut text);
        if let Some(attributes) = &provider.token_attributes
            && renderer.release < TOKEN_ATTRIBUTES
        {
            renderer.problems.error(&attributes.origin, "this needs kubelet 1.34", "remove it");
        }
    }
    let (config, text) = match &kubelet.own {
        Some(own) => (own.providers.clone(), as_json(&kubelet.credential_providers)),
        None => (NodePath::fixed(CONFIG), text),
    };
    renderer.plan.files.insert(config.clone(), text.into_file().restarts(UnitName::fixed(KUBELET_UNIT)));
    renderer.plan.credential_providers = Some(CredentialProviders { config, directory });
}

/// The kubelet runs the program anew for each login, so a new version restarts nothing.
fn add_program(renderer: &mut Renderer<'_>, provider: &CredentialProvider, path: NodePath) {
    let (origin, files) = (&provider.name.origin, &renderer.settings.files);
    if renderer.plan.files.contains_key(&path) {
        renderer.problems.error(origin, format!("{path} is already another program"), "give each a name of its own");
    } else if let Some(pinned) = &provider.download {
        let name = format!("credential provider {}", provider.name.value);
        let download = downloads::from_urls(renderer, pinned, &pinned.origin, Packing::Plain);
        renderer.plan.files.insert(path, downloads::program(&name, None));
        renderer.plan.downloads.insert(name, download);
    } else if renderer.settings.kubelet.flag(DIRECTORY_FLAG).is_none()
        && !files.iter().any(|file| file.path == path || file.path.name() == "*")
    {
        let remedy =
            format!("add `download`; if the OS has it, name its directory in `kubelet.flags.{DIRECTORY_FLAG}`");
        renderer.problems.warn(origin, format!("nothing installs {path}, and the kubelet exits without it"), remedy);
    }
}

fn write(provider: &CredentialProvider, text: &mut Template) {
    let args = &provider.args;
    let is_secret = |at: usize| is_secret(args, at);
    let has_secret = (0..args.len()).any(is_secret);
    let fields = [
        ("apiVersion", json!(provider.api_version)),
        ("matchImages", json!(provider.match_images)),
        ("defaultCacheDuration", json!(provider.default_cache_duration)),
        ("args", json!(Some(&provider.args).filter(|args| !args.is_empty() && !has_secret))),
        ("tokenAttributes", json!(provider.token_attributes.as_deref())),
    ];
    text.text(&format!("- name: {}\n", json!(provider.name.value)));
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        text.text(&format!("  {name}: {value}\n"));
    }
    let key = format!("kubelet.credentialProviders[{}]", provider.name.value);
    if has_secret {
        text.text("  args:\n");
        for (at, word) in args.iter().enumerate() {
            text.text("  - ");
            text.value(&Source::Inline(Secret::new(word.as_str())), is_secret(at), &key);
        }
    }
    text.text(if provider.env.is_empty() { "" } else { "  env:\n" });
    for (name, value) in &provider.env {
        text.text(&format!("  - name: {}\n    value: ", json!(name.value)));
        text.value(value, names_a_secret(name), &key);
    }
}

/// Each secret is first written as a mark, at which the text is then cut.
fn as_json(providers: &[CredentialProvider]) -> Template {
    const MARK: &str = "\0secret\0";
    let mut secrets = Vec::new();
    let mut value = |source: Source, is_secret: bool| match source {
        Source::Inline(text) if !is_secret => json!(String::from_utf8_lossy(text.expose()).replace('\0', "")),
        source => {
            secrets.push(source);
            json!(MARK)
        }
    };
    let providers = Value::from_iter(providers.iter().map(|provider| {
        let inline = |at: usize| Source::Inline(Secret::new(provider.args[at].as_str()));
        let args = Value::from_iter((0..provider.args.len()).map(|at| value(inline(at), is_secret(&provider.args, at))));
        let variable = |(name, source): &(Located<String>, Source)| json!({"name": name.value, "value": value(source.clone(), names_a_secret(name))});
        let entry = [
            ("name", json!(provider.name.value)),
            ("apiVersion", json!(provider.api_version)),
            ("matchImages", json!(provider.match_images)),
            ("defaultCacheDuration", json!(provider.default_cache_duration)),
            ("args", args),
            ("env", provider.env.iter().map(variable).collect()),
            ("tokenAttributes", json!(provider.token_attributes.as_deref())),
        ];
        Value::from_iter(entry.into_iter().filter(|(_, value)| !value.is_null() && *value != json!([])))
    }));
    let config =
        json!({"apiVersion": "kubelet.config.k8s.io/v1", "kind": "CredentialProviderConfig", "providers": providers});
    let (mut text, mut secrets) = (Template::default(), secrets.iter());
    for piece in format!("{config:#}\n").split(&json!(MARK).to_string()) {
        text.text(piece);
        secrets.next().inspect(|source| text.value(source, true, "kubelet.credentialProviders"));
    }
    text
}

fn is_secret(args: &[String], at: usize) -> bool {
    is_secret_argument(&args[at]) || (at > 0 && is_secret_after(&args[at - 1], &args[at]))
}

/// The kubelet picks a provider by the image's name, and does not know about mirrors.
fn check_ecr_mirrors(renderer: &mut Renderer<'_>) {
    let (kubelet, containerd) = (&renderer.settings.kubelet, &renderer.settings.containerd);
    if kubelet.flag(CONFIG_FLAG).is_some() {
        return;
    }
    let has_provider = |registry: &str| kubelet.credential_providers.iter().any(|provider| provider.serves(registry));
    let lacks_login = |host: &String| containerd.registries.get(host).is_none_or(|settings| settings.login.is_none());
    for entry in containerd.mirrors.values() {
        let needs_provider = |host: String| is_ecr(&host) && lacks_login(&host);
        let Some(mirror) = entry.mirrors.iter().find(|mirror| mirror.host().is_some_and(needs_provider)) else {
            continue;
        };
        let (registry, origin) = (entry.registry.as_str(), &mirror.endpoint.origin);
        let (names, subject) = match registry {
            "*" | "_default" => (&COMMON_REGISTRIES[..], "each registry that it serves"),
            _ => (std::slice::from_ref(&registry), registry),
        };
        if !names.iter().any(|name| has_provider(name)) {
            let cause = "ECR demands a login, and no credential provider matches the images of this mirror";
            let remedy = format!("add {subject} to `matchImages` of the ECR provider in `kubelet.credentialProviders`");
            renderer.problems.warn(origin, cause, remedy);
        } else if names.iter().any(|name| has_provider(name) && containerd.falls_back(name)) {
            let cause = "when this mirror fails, the kubelet's login for ECR is offered to the registry itself";
            let remedy = format!("set `fallback: false` for {registry:?} in `containerd.registries`");
            renderer.problems.warn(origin, cause, remedy);
        }
    }
}
