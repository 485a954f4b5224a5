//! User data: a few files, and a script that gets the agent and runs `nodeup install`.

mod agent;
mod formats;
mod route;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use nodeup_agent::config::{INSTALLED_KEYS, SIGNATURE};
use nodeup_types::{Invalid, NodePath, redact_url};

pub(crate) use agent::{Agent, AgentHash};
pub(crate) use formats::Format;
use formats::{DIRECTORY, File};
pub(crate) use route::Route;

/// In bytes, before any base64 that the cloud's API wants. The first is assumed where no cloud is named.
pub(crate) const SIZE_LIMITS: [(&str, usize); 8] = [
    ("aws", 16 << 10),
    ("azure", 65_535),
    ("digitalocean", 64 << 10),
    ("gce", 256 << 10),
    ("hetzner", 32 << 10),
    ("linode", 16 << 10),
    // It counts 65,535 characters of base64.
    ("openstack", 65_535 / 4 * 3),
    ("scaleway", 127_998),
];

pub(crate) enum Layer {
    Embedded { bytes: Vec<u8>, signature: Option<Vec<u8>> },
    Url(String),
}

pub(crate) struct UserData {
    pub(crate) agent: Agent,
    pub(crate) route: Route,
    pub(crate) layers: Vec<Layer>,
    /// The public keys that sign the layers.
    pub(crate) keys: Option<String>,
    pub(crate) bundle: Option<NodePath>,
    pub(crate) starts_early: bool,
}

impl UserData {
    /// Layers are embedded as they were written, unless they are not signed and have to be compressed to fit.
    pub(crate) fn compose(&self, format: Format, cloud: Option<&str>) -> Result<String, Invalid> {
        let (name, limit) = SIZE_LIMITS.into_iter().find(|(name, _)| Some(*name) == cloud).unwrap_or(SIZE_LIMITS[0]);
        let mut text = self.write(format, <[u8]>::to_vec);
        if text.len() > limit && self.keys.is_none() {
            text = std::cmp::min_by_key(text, self.write(format, gzip), String::len);
        }
        let excess = Invalid::new(
            format!("the user data is {} bytes, and {name} allows {limit}", text.len()),
            "put the config on a server, and pass --conf 'URL#sha256=HASH'",
        );
        match cloud {
            _ if text.len() <= limit => {}
            Some(_) => return Err(excess),
            None => tracing::warn!("{excess}, or name your cloud with --cloud"),
        }
        Ok(text)
    }

    fn write(&self, format: Format, pack: fn(&[u8]) -> Vec<u8>) -> String {
        let (mut files, mut flags) = (Vec::new(), Vec::new());
        for (number, layer) in (1..).zip(&self.layers) {
            let stem = if self.layers.len() == 1 {
                format!("{DIRECTORY}/config")
            } else {
                format!("{DIRECTORY}/config-{number}")
            };
            match layer {
                Layer::Url(url) if redact_url(url) == *url => flags.push(("conf", url.clone())),
                Layer::Url(url) => {
                    flags.push(("conf", format!("@{stem}.url")));
                    files.push(File { path: format!("{stem}.url"), bytes: format!("{url}\n").into_bytes() });
                }
                Layer::Embedded { bytes, signature } => {
                    flags.push(("conf", format!("{stem}.yaml")));
                    files.push(File { path: format!("{stem}.yaml"), bytes: pack(bytes) });
                    files
                        .extend(signature.clone().map(|bytes| File { path: format!("{stem}.yaml{SIGNATURE}"), bytes }));
                }
            }
        }
        if let Some(keys) = &self.keys {
            flags.push(("conf-key", INSTALLED_KEYS.into()));
            files.push(File { path: INSTALLED_KEYS.into(), bytes: keys.clone().into_bytes() });
        }
        flags.extend(self.bundle.iter().map(|path| ("bundle", path.to_string())));
        format.write(files, &self.agent.script(&self.route, &flags), self.starts_early)
    }
}

/// nodeup reads a gzipped config as it reads a plain one.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    match encoder.write_all(bytes).and_then(|()| encoder.finish()) {
        Ok(packed) if packed.len() < bytes.len() && !bytes.starts_with(&[0x1f, 0x8b]) => packed,
        _ => bytes.to_vec(),
    }
}
