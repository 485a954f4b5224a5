//! User data: a few files, and a script that gets the agent and runs `nodeup install`.

mod agent;
mod formats;
mod route;

use std::io::Write;

use clap::ValueEnum;
use flate2::Compression;
use flate2::write::GzEncoder;
use nodeup_types::{Invalid, redact_url};

pub(crate) use agent::{Agent, AgentHash};
pub(crate) use formats::Format;
use formats::{DIRECTORY, File};
pub(crate) use route::Route;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Cloud {
    Aws,
    Azure,
    Digitalocean,
    Gce,
    Hetzner,
    Linode,
    Openstack,
    Scaleway,
}

impl Cloud {
    /// In bytes, before any base64 that the cloud's API wants.
    fn limit(self) -> usize {
        match self {
            Self::Aws | Self::Linode => 16 << 10,
            Self::Hetzner => 32 << 10,
            // It counts 65,535 characters of base64.
            Self::Openstack => 65_535 / 4 * 3,
            Self::Azure => 65_535,
            Self::Digitalocean => 64 << 10,
            Self::Scaleway => 127_998,
            Self::Gce => 256 << 10,
        }
    }
}

pub(crate) enum Layer {
    Embedded(Vec<u8>),
    Url(String),
}

/// Layers are embedded as they were written, unless they have to be compressed to fit.
pub(crate) fn compose(
    format: Format,
    agent: &Agent,
    layers: &[Layer],
    cloud: Option<Cloud>,
) -> Result<String, Invalid> {
    let limit = cloud.unwrap_or(Cloud::Aws).limit();
    let plain = write(format, agent, layers, <[u8]>::to_vec);
    let text = if plain.len() <= limit {
        plain
    } else {
        std::cmp::min_by_key(plain, write(format, agent, layers, gzip), String::len)
    };
    let name =
        cloud.and_then(|cloud| cloud.to_possible_value()).map_or("aws".into(), |value| value.get_name().to_owned());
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

fn write(format: Format, agent: &Agent, layers: &[Layer], pack: fn(&[u8]) -> Vec<u8>) -> String {
    let mut files = Vec::new();
    let mut locations = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        let stem =
            if layers.len() == 1 { format!("{DIRECTORY}/config") } else { format!("{DIRECTORY}/config-{}", index + 1) };
        match layer {
            Layer::Url(url) if redact_url(url) == *url => locations.push(url.clone()),
            Layer::Url(url) => {
                locations.push(format!("@{stem}.url"));
                files.push(File { path: format!("{stem}.url"), bytes: format!("{url}\n").into_bytes() });
            }
            Layer::Embedded(bytes) => {
                locations.push(format!("{stem}.yaml"));
                files.push(File { path: format!("{stem}.yaml"), bytes: pack(bytes) });
            }
        }
    }
    format.write(files, &agent.script(&locations))
}

/// nodeup reads a gzipped config as it reads a plain one.
fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    let packed = encoder.write_all(bytes).and_then(|()| encoder.finish());
    packed
        .ok()
        .filter(|packed| packed.len() < bytes.len() && !bytes.starts_with(&[0x1f, 0x8b]))
        .unwrap_or(bytes.to_vec())
}
