//! The config's proxy and CAs, for the script's own download.

use nodeup_plan::{OS_BUNDLES, Proxy, Source};
use nodeup_render::quote::shell_word;
use nodeup_render::settings::{ProxyUser, Settings};

const BUNDLE: &str = "/run/nodeup-ca.pem";

/// Shell lines for before the download and after it. The agent reads the same settings for itself.
#[derive(Default)]
pub(crate) struct Route {
    pub(super) before: String,
    pub(super) after: String,
}

impl Route {
    pub(crate) fn of(settings: &Settings) -> Self {
        let mut route = Self::default();
        let proxy = settings.proxy.as_ref().filter(|proxy| proxy.users.contains(&ProxyUser::Downloads));
        if let Some((proxy, print)) = proxy.and_then(|proxy| Some((proxy, printer(&proxy.url)?))) {
            let own = settings.cluster.networks.iter().chain(&proxy.no_proxy).map(String::as_str);
            let direct = shell_word(&Proxy::NEVER_FOR.into_iter().chain(own).collect::<Vec<_>>().join(","));
            route.before += &format!(
                "https_proxy=$({print}) || fail 'cannot read proxy.url'\n\
                 export https_proxy http_proxy=\"$https_proxy\" no_proxy={direct}\n"
            );
            route.after += "unset https_proxy http_proxy no_proxy\n";
        }
        let cas: String =
            settings.trusted_cas.iter().filter_map(printer).map(|print| format!("  {print}\n  echo\n")).collect();
        if !cas.is_empty() {
            let usual = OS_BUNDLES.join(" ");
            route.before += &format!(
                "{{\n  cat {usual} 2>/dev/null || true\n{cas}}} >{BUNDLE}\n\
                 export CURL_CA_BUNDLE={BUNDLE} SSL_CERT_FILE={BUNDLE}\n"
            );
            route.after += &format!("unset CURL_CA_BUNDLE SSL_CERT_FILE\nrm {BUNDLE}\n");
        }
        route
    }
}

/// A command that prints the source. `printf` is built into the shell, so the text is on no command line.
fn printer(source: &Source) -> Option<String> {
    Some(match source {
        Source::Inline(text) => format!("printf %s {}", shell_word(String::from_utf8_lossy(text.expose()).trim())),
        Source::File(path) => format!("cat {}", shell_word(path.as_str())),
        Source::Env(name) => format!("printenv {name} || sed -n 's/^{name}=//p' /etc/nodeup/env | tr -d \\\"\\'"),
        Source::Exec(command) => {
            command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect::<Vec<_>>().join(" ")
        }
        Source::Urls { .. } => return None,
    })
}
