//! The download addresses of Kubernetes, containerd, runc and the CNI plugins, in their publishers' formats.
//!
//! Any version in a build's line gets that build, so a config's versions keep working when Debian moves on.

use crate::content::Content;
use crate::digest::sha256;
use crate::http::{Request, Response, download};
use crate::network::{GITHUB_ASSETS_HOST, GITHUB_HOST, KUBERNETES_HOST};
use crate::prerequisites::{ARCH, Prerequisites, Release};

const RUNC_ARCHITECTURES: [&str; 8] = ["386", "amd64", "arm64", "armel", "armhf", "ppc64le", "riscv64", "s390x"];
const ASSET_PREFIX: &str = "/github-production-release-asset";

pub(super) fn answer(builds: &Prerequisites, request: &Request) -> Response {
    let path = request.path.as_str();
    let content = match request.host() {
        KUBERNETES_HOST => kubernetes(builds, path),
        GITHUB_HOST if github(builds, path).is_some() => {
            let location = format!("https://{GITHUB_ASSETS_HOST}{ASSET_PREFIX}{path}?sp=r&sig=testbed");
            return Response::new(302, "").header("Location", location);
        }
        GITHUB_ASSETS_HOST => path.strip_prefix(ASSET_PREFIX).and_then(|path| github(builds, path)),
        _ => None,
    };
    content.map_or_else(|| Response::status(404), |content| download(request, content))
}

fn kubernetes(builds: &Prerequisites, path: &str) -> Option<Content> {
    let (version, file) = path.strip_prefix("/release/v")?.split_once(&format!("/bin/linux/{ARCH}/"))?;
    let (name, line) = (file.strip_suffix(".sha256").unwrap_or(file), minor(version)?);
    let mut releases = [&builds.kubelet, &builds.kubeadm].into_iter().chain(&builds.more_kubernetes);
    let release = releases
        .find(|release| release.path.file_name() == Some(name.as_ref()) && minor(&release.version) == Some(line))?;
    Some(if name == file { release.download.clone().into() } else { release.sha256.clone().into() })
}

fn github(builds: &Prerequisites, path: &str) -> Option<Content> {
    let (repository, rest) = path.split_once("/releases/download/v")?;
    let (version, file) = rest.split_once('/')?;
    let containerd = format!("containerd-{version}-linux-{ARCH}.tar.gz");
    match (repository, minor(version)?) {
        ("/containerd/containerd", (2, _)) if file.starts_with("containerd-static-") => {
            archive(builds.containerd_static.as_ref()?, &containerd.replacen('-', "-static-", 1), ".sha256sum", file)
        }
        ("/containerd/containerd", (2, _)) => archive(&builds.containerd_2, &containerd, ".sha256sum", file),
        ("/containerd/containerd", (1, 7)) => archive(&builds.containerd_1_7, &containerd, ".sha256sum", file),
        ("/containernetworking/plugins", (1, _)) => {
            archive(&builds.cni, &format!("cni-plugins-linux-{ARCH}-v{version}.tgz"), ".sha256", file)
        }
        ("/opencontainers/runc", (1, _)) if file == "runc.sha256sum" => Some(runc_sums(&builds.runc.sha256).into()),
        ("/opencontainers/runc", (1, _)) if file == format!("runc.{ARCH}") => Some(builds.runc.download.clone().into()),
        _ => None,
    }
}

/// The archive called `name`, or the `sha256sum` line beside it.
fn archive(release: &Release, name: &str, checksum_suffix: &str, file: &str) -> Option<Content> {
    match file.strip_prefix(name)? {
        "" => Some(release.download.clone().into()),
        suffix => (suffix == checksum_suffix).then(|| format!("{}  {name}\n", release.sha256).into()),
    }
}

/// A clear-signed list of all of a release's files. Only this architecture's hash is real; the signature is not.
fn runc_sums(real: &str) -> String {
    let mut text =
        format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{}  libseccomp-2.5.6.tar.gz\n", sha256("lib"));
    for name in RUNC_ARCHITECTURES.into_iter().chain(["tar.xz"]) {
        text += &format!("{}  runc.{name}\n", if name == ARCH { real.into() } else { sha256(name) });
    }
    text + &format!("-----BEGIN PGP SIGNATURE-----\n\n{}\n=test\n-----END PGP SIGNATURE-----\n", sha256("signature"))
}

/// The first two numbers of a version that has exactly three.
fn minor(version: &str) -> Option<(u32, u32)> {
    match version.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<u32>>>()?[..] {
        [major, minor, _] => Some((major, minor)),
        _ => None,
    }
}
