//! The script that gets nodeup onto a machine.

use std::collections::BTreeMap;
use std::str::FromStr;

use nodeup_plan::Architecture;
use nodeup_render::expand_url;
use nodeup_render::quote::shell_word;
use nodeup_types::{Invalid, NodePath, Sha256Digest, redact_url};

use super::Route;

const GET_AGENT: &str = include_str!("get-agent.sh");

#[derive(Clone, Debug)]
pub(crate) struct AgentHash {
    /// None for whichever the machine has.
    pub(crate) architecture: Option<Architecture>,
    digest: Sha256Digest,
}

impl FromStr for AgentHash {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('=') {
            Some((architecture, digest)) => {
                Ok(Self { architecture: Some(architecture.parse()?), digest: digest.parse()? })
            }
            None => Ok(Self { architecture: None, digest: text.parse()? }),
        }
    }
}

pub(crate) enum Agent {
    Installed(NodePath),
    Download(BTreeMap<Architecture, (Sha256Digest, Vec<String>)>),
}

impl Agent {
    pub(crate) fn download(urls: &[String], hashes: &[AgentHash]) -> Result<Self, Invalid> {
        let mut pinned = BTreeMap::new();
        for hash in hashes {
            if pinned.insert(hash.architecture, hash.digest).is_some_and(|other| other != hash.digest) {
                return Err(Invalid::new(
                    "--agent-sha256 gives two hashes for one binary",
                    "write amd64=HASH and arm64=HASH",
                ));
            }
        }
        let mut sources = BTreeMap::new();
        for architecture in Architecture::ALL {
            let Some(digest) = pinned.get(&Some(architecture)).or(pinned.get(&None)) else { continue };
            let urls = urls.iter().map(|url| expand_url(url, None, architecture).and_then(checked));
            sources.insert(architecture, (*digest, urls.collect::<Result<_, _>>()?));
        }
        Ok(Self::Download(sources))
    }

    /// POSIX shell, without a first line, that ends in `nodeup install`.
    pub(super) fn script(&self, route: &Route, flags: &[(&str, String)]) -> String {
        let flags: String = flags.iter().map(|(name, value)| format!(" --{name} {}", shell_word(value))).collect();
        let sources = match self {
            Self::Installed(path) => return format!("exec {} install{flags}\n", shell_word(path.as_str())),
            Self::Download(sources) => sources,
        };
        let mut script: String = GET_AGENT
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| [line, "\n"])
            .collect();
        script += &format!("\n{}case $(uname -m) in\n", route.before);
        for (architecture, (digest, urls)) in sources {
            let urls: Vec<String> = urls.iter().map(|url| shell_word(url)).collect();
            script += &format!("  {}) get_agent {digest} {} ;;\n", architecture.machine(), urls.join(" "));
        }
        script += "  *) fail \"the user data has no nodeup for $(uname -m); add --agent-sha256 for it\" ;;\nesac\n";
        script + &route.after + &format!("exec \"$agent\" install{flags}\n")
    }
}

/// The script hands a URL to curl between double quotes.
fn checked(url: String) -> Result<String, Invalid> {
    let is_http = url::Url::parse(&url).is_ok() && (url.starts_with("https://") || url.starts_with("http://"));
    if is_http && url.chars().all(|letter| letter.is_ascii_graphic() && !"\"\\".contains(letter)) {
        return Ok(url);
    }
    let cause = format!("--agent-url {:?} is not an http or https URL", redact_url(&url));
    Err(Invalid::new(cause, "write https://HOST/PATH, with spaces and quotes escaped"))
}
