//! The configs that this boot has fetched, so that the timer's next run asks only whether they have changed.

use nodeup_fetch::Edition;
use nodeup_host::Root;
use nodeup_types::{Mode, NodePath, Sha256Digest};

fn path(url: &str) -> NodePath {
    NodePath::fixed("/run/nodeup/configs").join(Sha256Digest::of(url).to_string())
}

/// The file is the ETag's line, and then the config.
pub(crate) fn recall(url: &str) -> Option<Edition> {
    let mut head = Root::machine().read(&path(url)).ok()??;
    let bytes = head.split_off(head.iter().position(|byte| *byte == b'\n')? + 1);
    Some(Edition { bytes, tag: Some(String::from_utf8(head).ok()?.trim_end().to_owned()) })
}

pub(crate) fn keep(url: &str, edition: &Edition) {
    let (root, path) = (Root::machine(), path(url));
    let kept = match &edition.tag {
        Some(tag) => root.write(&path, &[tag.as_bytes(), b"\n", &edition.bytes].concat(), Mode::PRIVATE).map(drop),
        None => root.remove(&path),
    };
    _ = kept.inspect_err(|error| tracing::debug!("the next run fetches the config again: {error}"));
}
