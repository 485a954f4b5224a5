//! Kubernetes and etcd: from conda-forge where the host has micromamba, and otherwise from their publishers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cache::Cache;
use super::{ARCH, Release};
use crate::digest::sha256_file;
use crate::program::{self, Run};

pub(super) const VERSION: &str = "1.34.3";
const PUBLISHED_ETCD: &str = "3.6.5";
const PUBLISHER: &str = "https://dl.k8s.io";
const PROGRAMS: [&str; 5] = ["kube-apiserver", "kube-controller-manager", "kubeadm", "kubectl", "kubelet"];
const DOWNLOADS: [&str; 2] = ["kubelet", "kubeadm"];

pub(super) fn fetch(cache: &Cache) -> Result<PathBuf> {
    cache.entry("kubernetes", include_str!("kubernetes.rs"), |entry, scratch| {
        match program::find("micromamba") {
            Some(micromamba) => {
                from_conda_forge(&micromamba, VERSION, &[&PROGRAMS[..], &["etcd"]].concat(), entry, scratch)?;
            }
            None => from_publishers(PUBLISHER, "https://github.com", entry, scratch)?,
        }
        let banner = Command::new(entry.join("etcd")).arg("--version").text()?;
        let etcd = banner.split_whitespace().nth(2).with_context(|| format!("etcd names no version in {banner:?}"))?;
        fs::write(entry.join("etcd.version"), etcd)?;
        write_checksums(entry)
    })
}

/// Puts these programs of a release of Kubernetes in `entry`. The kubelet and kubeadm must be among them.
pub(super) fn fetch_programs(version: &str, names: &[&str], entry: &Path, scratch: &Path) -> Result<()> {
    match program::find("micromamba") {
        Some(micromamba) => from_conda_forge(&micromamba, version, names, entry, scratch)?,
        None => download_programs(PUBLISHER, version, names, entry)?,
    }
    write_checksums(entry)
}

/// The kubelet and kubeadm of an entry, as nodes download them.
pub(super) fn releases(entry: &Path, version: &str) -> Result<[Release; 2]> {
    let [kubelet, kubeadm] = DOWNLOADS.map(|name| -> Result<Release> {
        let (path, checksum) = (entry.join(name), entry.join(format!("{name}.sha256")));
        let sha256 = fs::read_to_string(&checksum)
            .with_context(|| format!("cannot read {}; delete the cache to fetch it again", checksum.display()))?;
        Ok(Release { download: path.clone(), path, version: version.into(), sha256 })
    });
    Ok([kubelet?, kubeadm?])
}

fn write_checksums(entry: &Path) -> Result<()> {
    for name in DOWNLOADS {
        fs::write(entry.join(format!("{name}.sha256")), sha256_file(&entry.join(name))?)?;
    }
    Ok(())
}

fn from_conda_forge(micromamba: &Path, version: &str, names: &[&str], entry: &Path, scratch: &Path) -> Result<()> {
    let prefix = scratch.join("env");
    Command::new(micromamba)
        .args(["create", "--quiet", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .args(["server", "node", "client"].map(|part| format!("kubernetes-{part}={version}")))
        .args(names.iter().filter(|name| **name == "etcd"))
        .env("MAMBA_ROOT_PREFIX", scratch.join("mamba"))
        .text()?;
    for name in names {
        fs::copy(prefix.join("bin").join(name), entry.join(name))
            .with_context(|| format!("conda-forge's packages hold no {name}"))?;
    }
    Ok(())
}

fn download_programs(publisher: &str, version: &str, names: &[&str], entry: &Path) -> Result<()> {
    for name in names {
        let url = format!("{publisher}/release/v{version}/bin/linux/{ARCH}/{name}");
        let expected = curl(&format!("{url}.sha256")).text()?;
        download(&url, expected.trim(), &entry.join(name))?;
        fs::set_permissions(entry.join(name), Permissions::from_mode(0o755))?;
    }
    Ok(())
}

fn from_publishers(kubernetes: &str, github: &str, entry: &Path, scratch: &Path) -> Result<()> {
    download_programs(kubernetes, VERSION, &PROGRAMS, entry)?;
    let release = format!("{github}/etcd-io/etcd/releases/download/v{PUBLISHED_ETCD}");
    let folder = format!("etcd-v{PUBLISHED_ETCD}-linux-{ARCH}");
    let name = format!("{folder}.tar.gz");
    let sums = curl(&format!("{release}/SHA256SUMS")).text()?;
    let expected = sums
        .lines()
        .find_map(|line| line.strip_suffix(&name)?.split_whitespace().next())
        .with_context(|| format!("{release}/SHA256SUMS does not list {name}"))?;
    let archive = scratch.join(&name);
    download(&format!("{release}/{name}"), expected, &archive)?;
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "--strip-components=1", "-xzf"]).arg(archive).arg("-C").arg(entry);
    tar.arg(format!("{folder}/etcd")).text().map(drop)
}

fn download(url: &str, expected: &str, file: &Path) -> Result<()> {
    curl(url).arg("--output").arg(file).text()?;
    let actual = sha256_file(file)?;
    ensure!(actual == expected, "{url} has SHA-256 {actual}, but its publisher lists {expected}; try again");
    Ok(())
}

fn curl(url: &str) -> Command {
    let mut command = Command::new("curl");
    command.args(["--fail", "--silent", "--show-error", "--location", "--retry", "3", "--connect-timeout", "30", url]);
    command
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::digest::sha256;
    use crate::http::{Response, Server};

    fn published() -> HashMap<String, Vec<u8>> {
        let mut files = HashMap::new();
        for name in PROGRAMS {
            let path = format!("/release/v{VERSION}/bin/linux/{ARCH}/{name}");
            files.insert(format!("{path}.sha256"), sha256(name).into());
            files.insert(path, name.into());
        }
        let dir = tempfile::tempdir().unwrap();
        let folder = format!("etcd-v{PUBLISHED_ETCD}-linux-{ARCH}");
        fs::create_dir(dir.path().join(&folder)).unwrap();
        fs::write(dir.path().join(&folder).join("etcd"), "etcd").unwrap();
        let archive = Command::new("tar").args(["-cz", &folder]).current_dir(&dir).output().unwrap().stdout;
        let release = format!("/etcd-io/etcd/releases/download/v{PUBLISHED_ETCD}");
        let sums = format!("{}  etcd-darwin.zip\n{}  {folder}.tar.gz\n", sha256("other"), sha256(&archive));
        files.insert(format!("{release}/SHA256SUMS"), sums.into());
        files.insert(format!("{release}/{folder}.tar.gz"), archive);
        files
    }

    fn fetch_from(files: HashMap<String, Vec<u8>>) -> Result<tempfile::TempDir> {
        let server = Server::on_loopback(move |request| {
            files.get(&request.path).map_or_else(|| Response::status(404), |body| Response::new(200, body.clone()))
        })?;
        let url = server.url();
        let (entry, scratch) = (tempfile::tempdir()?, tempfile::tempdir()?);
        from_publishers(&url, &url, entry.path(), scratch.path())?;
        Ok(entry)
    }

    #[test]
    fn every_program_comes_from_its_publisher() {
        let entry = fetch_from(published()).unwrap();
        for name in PROGRAMS.into_iter().chain(["etcd"]) {
            assert_eq!(fs::read_to_string(entry.path().join(name)).unwrap(), name);
        }
        assert_eq!(fs::metadata(entry.path().join("kubelet")).unwrap().permissions().mode() & 0o777, 0o755);
    }

    #[test]
    fn a_damaged_download_is_refused() {
        for suffix in ["/kubelet", ".tar.gz"] {
            let mut files = published();
            files.iter_mut().find(|(path, _)| path.ends_with(suffix)).unwrap().1.push(0);
            let error = fetch_from(files).unwrap_err().to_string();
            assert!(error.contains(&format!("{suffix} has SHA-256")), "{error}");
        }
    }
}
