//! Where containerd and the kubelet learn how to reach a registry.

use nodeup_types::NodePath;
use serde::{Deserialize, Serialize};

pub const HOSTS_DIRECTORY: &str = "/etc/containerd/certs.d";

/// The kubelet's plugins for logging in to registries. nodeup's own pulls ask them too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CredentialProviders {
    /// A file of the plan.
    pub config: NodePath,
    pub directory: NodePath,
}

/// The host that serves a registry's own API.
pub fn api_host(registry: &str) -> &str {
    if registry == "docker.io" { "registry-1.docker.io" } else { registry }
}

/// As the kubelet reads `matchImages`: a `*` stays within one label of the host, the ports are equal,
/// and the path is a prefix.
pub fn matches_image(pattern: &str, image: &str) -> bool {
    fn parts(name: &str) -> (Vec<&str>, &str, &str) {
        let (address, path) = name.split_at(name.find('/').unwrap_or(name.len()));
        let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
        (host.split('.').collect(), port, path)
    }
    let ((globs, wanted_port, prefix), (labels, port, path)) = (parts(pattern), parts(image));
    (globs.len(), wanted_port) == (labels.len(), port)
        && path.starts_with(prefix)
        && globs.iter().zip(labels).all(|(glob, label)| matches_glob(glob, label))
}

/// Each `*` stands for any text.
pub fn matches_glob(glob: &str, label: &str) -> bool {
    let Some((first, rest)) = glob.split_once('*') else { return glob == label };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = label.strip_prefix(first).and_then(|label| label.strip_suffix(last));
    inside.and_then(|inside| middle.split('*').try_fold(inside, |left, part| Some(left.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_as_in_the_kubelet() {
        for (pattern, image, matches) in [
            ("*.dkr.ecr.*.amazonaws.com", "1.dkr.ecr.eu-west-1.amazonaws.com/app", true),
            ("*.io", "registry.k8s.io/pause", false),
            ("app*-*.example", "app1-eu.example/a", true),
            ("a*a.example", "a.example/a", false),
            ("r.test", "r.test:5000/a", false),
            ("r.test:5000/team", "r.test:5000/team/a", true),
            ("r.test/team", "r.test/other", false),
        ] {
            assert_eq!(matches_image(pattern, image), matches, "{pattern} {image}");
        }
    }
}
