//! Programs from the config's assets, and images to load.

use nodeup_plan::{Content, Download, Facts, File, Image, Packing, Upkeep};
use nodeup_render::parts::program;
use nodeup_types::{Mode, NodePath, Problems, Version};

use super::builder::Builder;
use crate::assets::Asset;
use crate::go::AS_WRITTEN;
use crate::node::NodeConfig;

const TOOLS: [&str; 2] = ["crictl", "nerdctl"];

pub(super) fn assets(node: &NodeConfig, facts: &Facts, problems: &mut Problems) -> Vec<Asset> {
    let listed = node.assets.get(&facts.architecture.to_string()).into_iter().flatten();
    listed.filter_map(|text| problems.check(&text.origin, Asset::parse(text))).collect()
}

pub(super) fn build(builder: &mut Builder<'_>) {
    let containerd = &builder.node.containerd;
    for (tool, is_asked_for) in TOOLS.into_iter().zip([containerd.installs_crictl, containerd.installs_nerdctl]) {
        let asset = builder.assets.iter().find(|asset| asset.name == tool || asset.is_archive_of(tool));
        if (is_asked_for || !containerd.skips_install)
            && let Some(asset) = asset.cloned()
        {
            let member = (asset.download.packing == Packing::Tar).then(|| tool.to_owned());
            builder.plan.downloads.insert(tool.into(), asset.download);
            builder.file(builder.os.tools_bin().join(tool), program(tool, member));
        }
    }
    if builder.node.installs_cni {
        cni_plugins(builder);
    }
    side_loaded_images(builder);
}

/// The plugins are written only once, because the network add-on's own pod may replace them.
fn cni_plugins(builder: &mut Builder<'_>) {
    let is_plugins = |asset: &Asset| asset.is_archive_of("cni") && !asset.is_archive_of("containerd");
    let is_other = |asset: &Asset| ["containerd", "docker"].iter().chain(&TOOLS).any(|name| asset.is_archive_of(name));
    let unnamed = builder.assets.iter().find(|asset| asset.download.packing == Packing::Tar && !is_other(asset));
    if let Some(asset) = builder.assets.iter().find(|asset| is_plugins(asset)).or(unnamed) {
        builder.plan.downloads.insert("cni".into(), asset.download.clone());
        let plugins = File::new(Content::EveryMember { name: "cni".into(), within: String::new() });
        builder.file("/opt/cni/bin/*", plugins.mode(Mode::EXECUTABLE).upkeep(Upkeep::Seed));
    }
}

fn side_loaded_images(builder: &mut Builder<'_>) {
    for image in builder.node.images.get(&builder.facts.architecture.to_string()).into_iter().flatten() {
        let Some(asset) = builder.problems.check(&image.origin, Asset::new(&image.hash, image.sources.clone())) else {
            continue;
        };
        let name = format!("image {}", asset.name);
        if builder.plan.images.insert(asset.name, Image::Import { download: name.clone() }).is_some() {
            builder.problems.error(&image.origin, "another image has a file of this name", AS_WRITTEN);
        }
        builder.plan.downloads.insert(name, Download { packing: Packing::Plain, ..asset.download });
    }
}

impl Builder<'_> {
    /// Installs the asset with this base name.
    pub(super) fn install(&mut self, asset: &str, path: NodePath, version: Option<Version>) {
        let Some(found) = self.assets.iter().find(|found| found.name == asset) else {
            return self.report_missing_asset(asset);
        };
        self.plan.downloads.insert(path.name().into(), Download { version, ..found.download.clone() });
        self.file(&path, program(path.name(), None));
    }

    pub(super) fn report_missing_asset(&mut self, asset: &str) {
        let cause = format!("there is no {asset} for {}", self.facts.architecture);
        let remedy = "use a machine of an architecture that the config has assets for";
        self.problems.error(&self.node.assets.origin, cause, remedy);
    }
}
