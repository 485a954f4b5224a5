//! The configs that this boot has fetched, so that the timer's next run asks only whether they have changed.

use nodeup_fetch::CachedDocument;
use nodeup_host::Root;
use nodeup_types::{Mode, NodePath, Sha256Digest};

fn path(url: &str) -> NodePath {
    NodePath::fixed("/run/nodeup/configs").join(Sha256Digest::of(url).to_string())
}

/// The file is the ETag's line, and then the config.
pub(crate) fn recall(url: &str) -> Option<CachedDocument> {
    let mut head = Root::machine().read(&path(url)).ok()??;
    let bytes = head.split_off(head.iter().position(|byte| *byte == b'\n')? + 1);
    Some(CachedDocument { bytes, tag: Some(String::from_utf8(head).ok()?.trim_end().to_owned()) })
}

pub(crate) fn keep(url: &str, document: &CachedDocument) {
    let (root, path) = (Root::machine(), path(url));
    let kept = match &document.tag {
        Some(tag) => root.write(&path, &[tag.as_bytes(), b"\n", &document.bytes].concat(), Mode::PRIVATE).map(drop),
        None => root.remove(&path),
    };
    _ = kept.inspect_err(|error| tracing::debug!("the next run fetches the config again: {error}"));
}
