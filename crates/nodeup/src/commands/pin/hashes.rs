//! Finds the hashes that a config lacks.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use nodeup_agent::Failure;
use nodeup_config::{Pin, Pinned};
use nodeup_engine::Report;
use nodeup_fetch::{Fetcher, Options};
use nodeup_plan::{Architecture, Facts};
use nodeup_types::{Invalid, Sha256Digest, redact_url};
use url::{Host, Url};

use crate::cli;

enum Source {
    /// The publisher's checksum file.
    Published,
    /// The file itself, from the first of these that has it.
    Served(Vec<String>),
}

pub(super) async fn fetch(
    pins: &[Pin],
    facts: &Facts,
    arguments: &cli::Pin,
    report: &Report,
) -> Result<Vec<Pinned>, Failure> {
    // Whatever is refused is refused before the first request.
    let mut wanted = Vec::new();
    for pin in pins {
        let sources = pin.to_fetch().into_iter().map(|key| Ok((key, source(pin, key, arguments.trust_http)?)));
        wanted.push((pin, sources.collect::<Result<Vec<_>, Invalid>>()?));
    }
    let fetcher = Fetcher::new(Options::new(arguments.timeout.0));
    try_join_all(wanted.iter().map(|(pin, sources)| complete(pin, facts, sources, &fetcher, report))).await
}

async fn complete(
    pin: &Pin,
    facts: &Facts,
    sources: &[(Architecture, Source)],
    fetcher: &Fetcher,
    report: &Report,
) -> Result<Pinned, Failure> {
    let name = pin.component.name();
    let mut fetched: BTreeMap<Architecture, Sha256Digest> = BTreeMap::new();
    for (architecture, source) in sources {
        let digest = match (source, fetched.values().next()) {
            (_, Some(digest)) if pin.is_one_file() => {
                report.warn(format!(
                    "the `urls` of {name} have no %p, so every architecture gets the same file; \
                     if it is for one, name that with --arch"
                ));
                Ok(*digest)
            }
            (Source::Published, _) => {
                let facts = Facts { architecture: *architecture, ..facts.clone() };
                fetcher.checksum(&pin.component.published(&pin.version, &facts)).await
            }
            (Source::Served(urls), _) => fetcher.measure(urls).await,
        };
        let digest = digest.map_err(|error| {
            let hint =
                if sources.len() > 1 && !pin.is_one_file() { " (--arch pins one architecture alone)" } else { "" };
            Failure::Failed(format!("cannot pin {name} {} for {architecture}{hint}: {error}", pin.version))
        })?;
        fetched.insert(*architecture, digest);
    }
    let pinned = pin.clone().complete(&fetched).map_err(|invalid| Failure::Failed(invalid.to_string()))?;
    for architecture in pinned.dropped() {
        report.warn(format!("{name} loses its hash for {architecture}, which was for another version"));
    }
    Ok(pinned)
}

/// A node may use plain http because the hash protects it. The hash itself has no such protection.
fn source(pin: &Pin, architecture: Architecture, trust_http: bool) -> Result<Source, Invalid> {
    let (mut urls, plain): (Vec<_>, Vec<_>) = pin.urls(architecture).into_iter().partition(|url| is_protected(url));
    match plain.first() {
        None if urls.is_empty() => return Ok(Source::Published),
        Some(url) if urls.is_empty() && !trust_http => {
            let cause =
                format!("{} is plain http, so what it serves may have been changed on the way", redact_url(url));
            return Err(Invalid::new(cause, "add an https address, or give --trust-http"));
        }
        _ if trust_http => urls.extend(plain),
        _ => {}
    }
    Ok(Source::Served(urls))
}

fn is_protected(url: &str) -> bool {
    url.starts_with('/')
        || Url::parse(url).is_ok_and(|url| match url.host() {
            _ if url.scheme() != "http" => true,
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        })
}
