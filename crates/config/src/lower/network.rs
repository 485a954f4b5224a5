//! The `proxy` and `trust` keys.

use nodeup_plan::{ProxyUrl, Source, check_trusted_ca};
use nodeup_render::settings::{self, ProxyUser};
use nodeup_types::Located;

use super::checks::checked;
use crate::document::Proxy;
use crate::findings::Findings;

pub(super) fn proxy(
    Located { value: proxy, origin }: Located<Proxy>,
    problems: &mut Findings,
) -> Option<settings::Proxy> {
    if proxy.url.is_absent() && proxy.no_proxy.is_absent() && proxy.users.is_absent() {
        return None;
    }
    let url = proxy.url.required("url", &origin, "add the proxy's URL", problems)?;
    match &url.value {
        Source::Inline(text) => _ = problems.check(&url.origin, ProxyUrl::parse(text.expose()))?,
        Source::Urls { .. } => {
            problems.error(&url.origin, "the proxy is needed before the first request", "use text, file, env or exec");
        }
        _ => {}
    }
    let no_proxy = proxy.no_proxy.or_default().into_iter().map(|exclusion| exclusion.0).collect();
    let users = proxy.users.value().unwrap_or_else(|| ProxyUser::ALL.into());
    Some(settings::Proxy { url, no_proxy, users })
}

pub(super) fn trusted_cas(cas: Vec<Located<Source>>, problems: &mut Findings) -> Vec<Source> {
    cas.into_iter().map(|ca| checked(ca, check_trusted_ca, problems)).collect()
}

pub(super) fn config_keys(keys: Located<Vec<String>>, problems: &mut Findings) -> Vec<String> {
    if keys.is_empty() || keys.iter().any(|key| minisign_verify::PublicKey::from_base64(key).is_err()) {
        problems.error(&keys.origin, "this is no list of public keys", "give the second line of each .pub file");
    }
    keys.value
}
