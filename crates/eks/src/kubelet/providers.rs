//! The credential provider for ECR, which comes before any that the native layers add.

use std::time::Duration;

use nodeup_plan::{Architecture, Checksum, Download, Packing};
use nodeup_render::parts::program;
use nodeup_render::settings::{CredentialProvider, Settings};
use nodeup_types::{GoDuration, NodePath, Version};

use crate::files::Files;
use crate::machine::is_eks_image;
use crate::node::{Node, implied};

pub(crate) const PROVIDERS: &str = "/etc/eks/image-credential-provider/config.json";
/// Where nodeadm expects the program, unless `ECR_CREDENTIAL_PROVIDER_BIN_PATH` names another place.
pub const ECR_PROVIDER: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
const DIRECTORY_FLAG: &str = "image-credential-provider-bin-dir";

const REGISTRIES: [&str; 12] = [
    "*.dkr.ecr.*.amazonaws.com",
    "*.dkr-ecr.*.on.aws",
    "*.dkr.ecr.*.amazonaws.com.cn",
    "*.dkr-ecr.*.on.amazonwebservices.com.cn",
    "*.dkr.ecr-fips.*.amazonaws.com",
    "*.dkr-ecr-fips.*.on.aws",
    "*.dkr.ecr.*.c2s.ic.gov",
    "*.dkr.ecr.*.sc2s.sgov.gov",
    "*.dkr.ecr.*.cloud.adc-e.uk",
    "*.dkr.ecr.*.csp.hci.ic.gov",
    "*.dkr.ecr.*.amazonaws.eu",
    "public.ecr.aws",
];
const CACHE_DURATION: Duration = Duration::from_secs(12 * 3600);

/// The release for a machine that lacks the program, with the hashes that kOps pins for it.
const VERSION: Version = Version::new(1, 31, 7);
const AMD64_SHA256: &str = "7644623e4ec9ad443ab352a8a5800a5180ee28741288be805286ba72bb8e7164";
const ARM64_SHA256: &str = "1980e3a038cb16da48a137743b31fb81de6c0b59fa06c206c2bc20ce0a52f849";

fn path(node: Node<'_>) -> NodePath {
    node.facts.eks.ecr_provider.clone().unwrap_or(NodePath::fixed(ECR_PROVIDER))
}

/// A native layer's provider of the same name takes its place.
pub(super) fn lower(node: Node<'_>, settings: &mut Settings) {
    let (path, kubelet) = (path(node), &mut settings.kubelet);
    if kubelet.flags.iter().all(|flag| flag.0 != DIRECTORY_FLAG) {
        let directory = path.parent().unwrap_or(path.clone()).to_string();
        kubelet.flags.push(implied("kubelet.flags", (DIRECTORY_FLAG.into(), directory)));
    }
    if kubelet.credential_providers.iter().any(|provider| provider.name.value == path.name()) {
        return;
    }
    let newer = (node.release >= (1, 32)).then_some("ecr-public.aws.com");
    let provider = CredentialProvider {
        name: implied("kubelet.credentialProviders", path.name().into()),
        download: None,
        match_images: REGISTRIES.into_iter().chain(newer).map(str::to_owned).collect(),
        default_cache_duration: GoDuration(CACHE_DURATION),
        api_version: "credentialprovider.kubelet.k8s.io/v1".into(),
        args: Vec::new(),
        env: Vec::new(),
        token_attributes: None,
    };
    kubelet.credential_providers.insert(0, provider);
}

/// Downloads the program, unless the machine has it or a native layer supplies it.
pub(super) fn install(node: Node<'_>, files: &mut Files<'_>) {
    let (facts, path) = (node.facts, path(node));
    let is_there = facts.eks.ecr_provider.is_some() || (is_eks_image(facts) && !facts.measured);
    let is_read = files.plan.credential_providers.as_ref().is_some_and(|it| it.directory.join(path.name()) == path);
    if is_there || !is_read || files.plan.file_or_tree_at(&path).is_some() {
        return;
    }
    let (name, architecture) = (path.name().to_owned(), facts.architecture);
    let hash = if architecture == Architecture::Amd64 { AMD64_SHA256 } else { ARM64_SHA256 };
    let url = format!(
        "https://artifacts.k8s.io/binaries/cloud-provider-aws/v{VERSION}/linux/{architecture}/{name}-linux-{architecture}"
    );
    let checksum = hash.parse().map_or(Checksum::Unpinned, Checksum::Pinned);
    let download = Download { version: Some(VERSION), urls: vec![url], checksum, packing: Packing::Plain };
    files.add_at(path, program(&name, None));
    files.plan.downloads.insert(name, download);
}
