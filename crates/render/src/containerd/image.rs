//! Image references, by the grammar of the distribution project.

use std::net::Ipv6Addr;

use nodeup_types::{Invalid, has_only};

const MAX_PATH_LENGTH: usize = 255;

/// The reference with its registry and its tag spelled out, as `ctr` needs it.
pub fn full_image_name(reference: &str) -> Result<String, Invalid> {
    let (named, digest) = split(reference, reference.find('@'));
    let (name, tag) = split(named, named.rfind(':').filter(|&colon| !named[colon..].contains('/')));
    let (registry, repository) = match name.split_once('/') {
        Some((first, rest)) if first.contains(['.', ':']) || first == "localhost" => (first, rest),
        _ => ("docker.io", name),
    };
    if !(is_registry_host(registry)
        && repository.split('/').all(is_path_part)
        && repository.len() <= MAX_PATH_LENGTH
        && tag.is_none_or(is_tag)
        && digest.is_none_or(is_digest))
    {
        return Err(Invalid::new(
            format!("{:?} is not an image reference", nodeup_types::redact_url(reference)),
            "write REGISTRY/NAME:TAG, with the name in lower case and no scheme",
        ));
    }
    let library = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
    let version = if tag.is_none() && digest.is_none() { ":latest" } else { &reference[name.len()..] };
    Ok(format!("{registry}/{library}{repository}{version}"))
}

pub(super) fn is_registry_host(text: &str) -> bool {
    let host = text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(text, |(host, _)| host);
    let is_label = |label: &str| !label.is_empty() && has_only(label, "-");
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(literal) => literal.parse::<Ipv6Addr>().is_ok(),
        None => text.len() <= 253 && !host.starts_with('-') && host.split('.').all(is_label),
    }
}

fn split(text: &str, separator: Option<usize>) -> (&str, Option<&str>) {
    separator.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

fn is_path_part(part: &str) -> bool {
    let is_letter = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.chars().all(|letter| letter == '-');
    part.starts_with(is_letter) && part.ends_with(is_letter) && part.split(is_letter).all(is_separator)
}

fn is_digest(digest: &str) -> bool {
    let (algorithm, hex) = digest.split_once(':').unwrap_or_default();
    matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
        && hex.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len()) && !tag.starts_with(['.', '-']) && has_only(tag, "_.-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_gain_their_registry_and_tag() {
        let by_digest = format!("r.test/a@sha256:{}", "0".repeat(64));
        for (reference, full) in [
            ("busybox", "docker.io/library/busybox:latest"),
            ("org/image:1", "docker.io/org/image:1"),
            ("host:5000/image", "host:5000/image:latest"),
            (&by_digest, &by_digest),
        ] {
            assert_eq!(full_image_name(reference).unwrap(), full);
        }
        for reference in ["", "Busybox", "https://r.test/a", "a b", "a:", "a@sha256:1", "-a", "r.test/a..b"] {
            assert!(full_image_name(reference).is_err(), "{reference}");
        }
    }
}
