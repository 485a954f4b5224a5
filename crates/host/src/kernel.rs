//! The modules, sysctls, swap and host name of the running kernel.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use nodeup_plan::matches_glob;

use crate::{Error, cannot};

pub fn release() -> String {
    nix::sys::utsname::uname().map(|system| system.release().to_string_lossy().into_owned()).unwrap_or_default()
}

pub fn hostname() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn set_hostname(name: &str) -> Result<(), Error> {
    nix::unistd::sethostname(name).map_err(std::io::Error::from).map_err(cannot("set the host name to", name))
}

/// Whether swap is on. In a container any swap is the host's, and so does not count.
pub fn has_own_swap() -> bool {
    fs::read_to_string("/proc/swaps").is_ok_and(|table| table.lines().count() > 1)
        && !Path::new("/run/systemd/container").exists()
}

pub fn has_selinux() -> bool {
    Path::new("/sys/fs/selinux/enforce").exists()
}

pub fn has_module(name: &str) -> bool {
    let name = name.replace('-', "_");
    let is_built_in = || {
        let listed = fs::read_to_string(Path::new("/lib/modules").join(release()).join("modules.builtin"));
        listed.unwrap_or_default().replace('-', "_").lines().any(|line| line.ends_with(&format!("/{name}.ko")))
    };
    Path::new("/sys/module").join(&name).exists()
        || is_built_in()
        // A built-in br_netfilter leaves no trace in `/sys/module`, and some kernels have no `modules.builtin`.
        || (name == "br_netfilter" && Path::new("/proc/sys/net/bridge").exists())
}

/// Loads a module or, with `dry_run`, only checks that it could be loaded.
pub fn load_module(name: &str, dry_run: bool) -> Result<(), Error> {
    let output = Command::new("modprobe").args(dry_run.then_some("--dry-run")).arg(name).output();
    let output = output.map_err(cannot("run modprobe for the module", name))?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(Error::Failed(format!("cannot load the module {name}: {}; check that this kernel has it", cause.trim())))
}

pub fn read_sysctl(name: &str) -> Option<String> {
    fs::read_to_string(sysctl_path(name)).ok().map(|value| value.trim_end().to_owned())
}

/// Whether a sysctl has this value. The kernel prints numbers in decimal with tabs between them, however they were set.
pub fn sysctl_is(name: &str, value: &str) -> bool {
    let plain = |word: &str| {
        let hexadecimal = word.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        hexadecimal.map_or(word.to_owned(), |number| number.to_string())
    };
    read_sysctl(name)
        .is_some_and(|current| current.split_whitespace().map(plain).eq(value.split_whitespace().map(plain)))
}

/// Sets a sysctl or, with `dry_run`, only checks that it exists and may be written.
pub fn set_sysctl(name: &str, value: &str, dry_run: bool) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).truncate(!dry_run).open(sysctl_path(name));
    let written =
        file.and_then(|mut file| if dry_run { Ok(()) } else { file.write_all(format!("{value}\n").as_bytes()) });
    written.map_err(|cause| {
        Error::Failed(format!("cannot set the sysctl {name} to {value}: {cause}; check its name, value and module"))
    })
}

/// Returns the names of the existing sysctls that match a pattern with `*` in it.
pub fn matching_sysctls(pattern: &str) -> Vec<String> {
    let step = |places: Vec<PathBuf>, glob: &std::ffi::OsStr| {
        let entries = places.iter().flat_map(fs::read_dir).flatten().flatten();
        let is_match =
            |entry: &fs::DirEntry| matches_glob(&glob.to_string_lossy(), &entry.file_name().to_string_lossy());
        entries.filter(is_match).map(|entry| entry.path()).collect()
    };
    let found = sysctl_path(pattern).iter().skip(3).fold(vec![PathBuf::from("/proc/sys")], step);
    let name = |path: PathBuf| Some(swap_separators(path.strip_prefix("/proc/sys").ok()?.to_str()?));
    found.into_iter().filter(|path| path.is_file()).filter_map(name).collect()
}

fn swap_separators(name: &str) -> String {
    let swap = |letter| match letter {
        '.' => '/',
        '/' => '.',
        other => other,
    };
    name.chars().map(swap).collect()
}

/// As in sysctl.d(5): if the first separator is a dot, dots and slashes change places.
fn sysctl_path(name: &str) -> PathBuf {
    let is_dotted = name.chars().find(|letter| matches!(letter, '.' | '/')) == Some('.');
    Path::new("/proc/sys").join(if is_dotted { swap_separators(name) } else { name.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interface_with_a_dot_can_be_named_both_ways() {
        for name in ["net.ipv4.conf.eth0/100.rp_filter", "net/ipv4/conf/eth0.100/rp_filter"] {
            assert_eq!(sysctl_path(name), Path::new("/proc/sys/net/ipv4/conf/eth0.100/rp_filter"));
        }
    }
}
