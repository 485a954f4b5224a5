//! Finds and installs the OS's packages with apt or dnf.

use std::collections::BTreeSet;

use nodeup_plan::PackageManager;
use nodeup_types::NodePath;

use crate::program::{LONG_TIMEOUT, Output, Program, SHORT_TIMEOUT, quote};
use crate::{Error, Root};

/// needrestart would restart services in the middle of the install, nodeup's own included.
const UNATTENDED: [(&str, &str); 4] = [
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("APT_LISTCHANGES_FRONTEND", "none"),
    ("NEEDRESTART_MODE", "l"),
    ("NEEDRESTART_SUSPEND", "1"),
];
/// These make dpkg keep an existing config file without asking.
const KEEP_CONFIG: [&str; 2] = ["--force-confdef", "--force-confold"];
/// apt and dnf have one exit status for every failure, so this list and the next go by their messages.
const LOCKED: [&str; 4] = ["Could not get lock", "locked by", "Failed to obtain", "transaction lock"];
const UNREACHABLE: [&str; 14] = [
    "Temporary failure",
    "Could not resolve",
    "Could not connect",
    "Unable to connect",
    "Cannot initiate the connection",
    "Connection failed",
    "Connection timed out",
    "Hash Sum mismatch",
    "Mirror sync in progress",
    "Too Many Requests",
    "  50",
    "Curl error",
    "Status code: 429",
    "Status code: 50",
];

/// Returns the packages that are neither installed nor provided by an installed one. It runs neither apt nor dnf.
pub async fn missing(root: &Root, manager: PackageManager, names: &BTreeSet<String>) -> Result<Vec<String>, Error> {
    let mut missing: Vec<String> = names.iter().cloned().collect();
    match manager {
        _ if missing.is_empty() => {}
        PackageManager::Apt => {
            let status = root.text(&NodePath::fixed("/var/lib/dpkg/status")).unwrap_or_default();
            let installed = installed_by_dpkg(&status);
            missing.retain(|name| !installed.contains(name.split(['=', ':', '/']).next().unwrap_or(name)));
        }
        PackageManager::Dnf => {
            for (query, before, after) in
                [("--query", "package ", " is not installed"), ("--whatprovides", "no package provides ", "")]
            {
                if !missing.is_empty() {
                    let words = ["--query", query, "--"].into_iter().chain(missing.iter().map(String::as_str));
                    let ran = Program::new("rpm", words).run(SHORT_TIMEOUT).await?;
                    missing.retain(|name| ran.stdout.lines().any(|line| line == format!("{before}{name}{after}")));
                }
            }
        }
    }
    Ok(missing)
}

fn installed_by_dpkg(status: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for entry in status.split("\n\n") {
        let field = |key: &str| entry.lines().find_map(|line| line.strip_prefix(key));
        if field("Status: ").is_some_and(|status| status.ends_with(" ok installed")) {
            let provided = field("Provides: ").into_iter().flat_map(|list| list.split(','));
            names.extend(
                field("Package: ").into_iter().chain(provided.filter_map(|name| name.split_whitespace().next())),
            );
        }
    }
    names
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Only download the packages into the package manager's cache.
    Download,
    Install,
}

/// Makes one attempt to install packages, and finishes any interrupted install. With no `names`, it does only the
/// latter.
pub async fn install(
    manager: PackageManager,
    names: &[String],
    proxy: &[(String, String)],
    extent: Extent,
) -> Result<(), Error> {
    let if_download = |option: &'static str| Vec::from_iter((extent == Extent::Download).then_some(option));
    let proxy: Vec<_> = proxy.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    let run = async |program: &str, words: &[&[&str]]| {
        let ran = Program::new(program, words.concat())
            .environment(&UNATTENDED)
            .environment(&proxy)
            .run(LONG_TIMEOUT)
            .await?;
        let is_locked = |line: &&str| LOCKED.iter().any(|words| line.contains(words));
        match ran.stderr.lines().find(is_locked) {
            Some(line) if !ran.status.success() => {
                Err(Error::Transient(format!("another program has the package manager's lock: {line}")))
            }
            _ => Ok(ran),
        }
    };
    match manager {
        PackageManager::Apt => {
            // If this fails for a missing dependency, `apt-get --fix-broken` repairs that below.
            run("dpkg", &[&KEEP_CONFIG, &["--configure", "--pending"]]).await?;
            // One broken source fails the update, yet the install may not need that source.
            let updated = run("apt-get", &[&["--quiet", "update"]]).await?;
            let keep = KEEP_CONFIG.map(|option| format!("--option=Dpkg::Options::={option}"));
            let install =
                ["--quiet", "--yes", "--no-install-recommends", "--no-upgrade", "--fix-broken", "install", "--"];
            let installed = run(
                "apt-get",
                &[&keep.each_ref().map(String::as_str), &if_download("--download-only"), &install, &names],
            )
            .await?;
            check_install(&names, &installed, &updated.stderr)
        }
        // rpm has no half-installed state: a package that it did not finish is still missing.
        PackageManager::Dnf if names.is_empty() => Ok(()),
        PackageManager::Dnf => {
            let install = ["install", "--assumeyes", "--setopt=install_weak_deps=False", "--setopt=exit_on_lock=True"];
            check_install(&names, &run("dnf", &[&install, &if_download("--downloadonly"), &names]).await?, "")
        }
    }
}

/// Turns a failed install into an error. `update_errors` is the standard error of the update that came before it.
fn check_install(names: &[&str], installed: &Output, update_errors: &str) -> Result<(), Error> {
    let Err(cause) = installed.success() else { return Ok(()) };
    let what = if names.is_empty() {
        "finish the interrupted install".into()
    } else {
        format!("install {}", names.join(", "))
    };
    let message = format!("cannot {what}: {cause}{}", quote(update_errors));
    let is_retryable =
        UNREACHABLE.iter().any(|words| installed.stderr.contains(words) || update_errors.contains(words));
    Err(if is_retryable { Error::Transient(message) } else { Error::Failed(message) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_configured_package_counts_and_so_does_what_it_provides() {
        let status = "Package: a\nStatus: hold ok installed\nProvides: b (= 1), c\n\n\
                      Package: d\nStatus: install ok half-configured\nProvides: e\n\n\
                      Package: f\nStatus: deinstall ok config-files\n\n\
                      Package: g\nStatus: install reinstreq half-installed\n";
        assert_eq!(installed_by_dpkg(status), ["a", "b", "c"].into());
    }
}
