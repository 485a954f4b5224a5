//! File assets.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use nodeup_plan::{Content, File, Source};
use nodeup_types::{Invalid, Mode, NodePath, Secret, holds_credential};

use super::builder::Builder;
use crate::node::FileAsset;

pub(super) fn build(builder: &mut Builder<'_>) {
    let (usual, mut seen) = (builder.srv.join("assets"), BTreeSet::new());
    builder.directory(&usual);
    let mut taken: BTreeSet<NodePath> = builder.plan.files.keys().cloned().collect();
    taken.extend(builder.plan.units.keys().map(|unit| builder.plan.unit_path(unit)));
    for asset in &builder.node.files {
        // kOps' unit runs in `/`, so a relative path starts there.
        let path = if asset.path.is_empty() { format!("{usual}/{}", asset.name) } else { format!("/{}", asset.path) };
        let Some(path) = builder.problems.check(&asset.origin, path.parse::<NodePath>()) else { continue };
        // The group's assets come first, and the first for a path wins.
        if !seen.insert(path.clone()) {
            continue;
        }
        if taken.contains(&path) || builder.plan.directories.contains(&path) {
            builder.problems.error(
                &asset.origin,
                format!("nodeup writes {path} itself"),
                "give the asset another path",
            );
        }
        let content = builder.problems.check(&asset.origin, content(asset));
        if let (Some(content), Some(mode)) = (content, builder.problems.check(&asset.mode.origin, mode(&asset.mode))) {
            let is_secret = (mode.hides_from_others() && !asset.mode.is_empty()) || holds_credential(&content);
            let content = Content::from_source(Source::Inline(Secret::new(content)), is_secret);
            builder.file(path, File::new(content).mode(mode));
        }
    }
}

fn content(asset: &FileAsset) -> Result<Vec<u8>, Invalid> {
    if !asset.is_base64 {
        return Ok(asset.content.clone().into_bytes());
    }
    let digits = asset.content.replace(['\r', '\n'], "");
    STANDARD_NO_PAD
        .decode(digits.trim_end_matches('='))
        .map_err(|_| Invalid::new("the content is not base64", "encode it with `base64`, or remove isBase64"))
}

fn mode(text: &str) -> Result<Mode, Invalid> {
    format!("{:0>4}", if text.is_empty() { "440" } else { text }).parse()
}
