//! What a package holds. Installing one starts nothing, since a machine needs a config first.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use nodeup_testbed::program::Run;
use tempfile::TempDir;

use super::Architecture;

pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
const MANUAL: &str = "usr/share/man/man1/nodeup.1";

/// `zsh` is the directory in which the distribution's zsh looks for completions.
pub(super) fn make(architecture: Architecture, binary: &Path, notices: &str, zsh: &str) -> Result<TempDir> {
    let print = |arguments: &[&str]| architecture.command(binary)?.args(arguments).text();
    let texts = [
        ("usr/lib/systemd/system/nodeup.service", include_str!("../../../../systemd/nodeup.service").into()),
        // A first boot enables every unit that no preset names.
        ("usr/lib/systemd/system-preset/90-nodeup.preset", "disable nodeup.service\n".into()),
        ("usr/share/bash-completion/completions/nodeup", print(&["completions", "bash"])?),
        ("usr/share/doc/nodeup/copyright", notices.into()),
        ("usr/share/fish/vendor_completions.d/nodeup.fish", print(&["completions", "fish"])?),
        (MANUAL, print(&["man"])?),
        (&format!("usr/share/zsh/{zsh}/_nodeup"), print(&["completions", "zsh"])?),
    ];
    let tree = tempfile::tempdir()?;
    for (path, text) in texts {
        place(tree.path(), path, text.as_bytes(), 0o644)?;
    }
    place(tree.path(), "usr/bin/nodeup", &fs::read(binary)?, 0o755)?;
    Command::new("gzip").args(["-9", "--no-name"]).arg(tree.path().join(MANUAL)).text()?;
    Ok(tree)
}

/// Writes a file with exactly this mode, whatever the umask.
pub(super) fn place(tree: &Path, path: &str, content: &[u8], mode: u32) -> Result<()> {
    let file = tree.join(path);
    fs::create_dir_all(file.with_file_name(""))?;
    for directory in file.ancestors().skip(1).take_while(|directory| directory.starts_with(tree)) {
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }
    fs::write(&file, content)?;
    Ok(fs::set_permissions(file, Permissions::from_mode(mode))?)
}
