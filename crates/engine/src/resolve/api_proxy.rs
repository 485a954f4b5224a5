//! Whether the kubelet reaches its API server through a proxy, which only a kubeconfig on the node may tell.

use nodeup_identity::Credentials;
use nodeup_plan::{Content, KUBELET_ENVIRONMENT, KUBELET_UNIT, Lookup, Proxy};
use nodeup_types::{NodePath, Secret};

use crate::Context;

/// Takes the API server around the config's `proxy`, or through its kubeconfig's `proxy-url`.
pub(super) fn complete_environment(context: &mut Context<'_>, credentials: &Credentials) {
    let Some(endpoint) = credentials.endpoint() else { return };
    let path = NodePath::fixed(Proxy::ENVIRONMENT);
    let shared = if context.plan.proxy.is_some() { text(context, &path) } else { None };
    match (&endpoint.proxy_url, shared.zip(Proxy::exclusion_for(&endpoint.server))) {
        (Some(url), shared) => give_to_kubelet(context, url, shared.map(|(text, _)| text)),
        (None, Some((text, host))) => {
            context.resolved.contents.insert(path, Lookup::Known(Proxy::excluding(&text, host).into_bytes()));
        }
        (None, None) => {}
    }
}

/// A kubelet that rotates its certificate ignores `proxy-url`, and takes its proxy from the environment alone.
/// See `addCertRotation` in Kubernetes' pkg/kubelet/certificate/transport.go.
fn give_to_kubelet(context: &mut Context<'_>, url: &Secret, shared: Option<String>) {
    let url = String::from_utf8_lossy(url.expose());
    let line = format!("HTTPS_PROXY=\"{}\"\n", escaped(url.trim_end_matches('/')));
    let uses_shared = context.plan.files.contains_key(&Proxy::drop_in(KUBELET_UNIT));
    if uses_shared && shared.is_some_and(|text| !text.contains(&line)) {
        context.report.warn(
            "the kubelet takes only one proxy, so it reaches the API server through `proxy.url` and not through the \
             proxy-url of `cluster.kubeconfig`; name the same proxy in both, or leave kubelet out of `proxy.for`",
        );
    }
    let path = NodePath::fixed(KUBELET_ENVIRONMENT);
    let Some(planned) = text(context, &path) else { return };
    let has_exclusions = uses_shared || planned.lines().any(|line| line.to_ascii_uppercase().starts_with("NO_PROXY="));
    if context.plan.credential_providers.is_some() && !has_exclusions {
        context.report.warn(
            "the kubelet gets the proxy-url of `cluster.kubeconfig` as HTTPS_PROXY, so its credential providers use \
             that proxy too; give the hosts that they reach directly as NO_PROXY in `kubelet.environment`",
        );
    }
    if url.contains('@') {
        context.resolved.given_secrets.insert(path.clone());
    }
    // The last line for a name wins, so this goes before those of `kubelet.environment`.
    let (banner, variables) = planned.split_once('\n').unwrap_or_default();
    context.resolved.contents.insert(path, Lookup::Known(format!("{banner}\n{line}{variables}").into_bytes()));
}

/// With a percent escape for each character that systemd would not read as it is between double quotes.
fn escaped(url: &str) -> String {
    let is_special = |letter: char| letter.is_ascii_control() || "\"\\$`".contains(letter);
    url.chars()
        .map(|letter| if is_special(letter) { format!("%{:02X}", letter as u8) } else { letter.into() })
        .collect()
}

fn text(context: &Context<'_>, path: &NodePath) -> Option<String> {
    let bytes = match &context.plan.files.get(path)?.content {
        Content::Text(text) => text.as_bytes(),
        Content::Secret(secret) => secret.expose(),
        _ => context.resolved.contents.get(path)?.known()?,
    };
    Some(String::from_utf8_lossy(bytes).into())
}
