//! `cargo xtask imports`: checks that the files of a crate do not import one another in a circle.
//!
//! A file imports another if it uses a name that the other defines, in a `use` line or in a path. A re-export and a
//! `mod` line are no imports: a name is followed through them to its definition. Test code is left out. A method
//! call is not seen, since that would take type inference.

mod graph;
mod modules;
mod resolve;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nodeup_testbed::cargo::workspace;

use self::graph::Graph;

/// Checks the library and the programs of every crate in `crates/`.
pub(crate) fn check() -> Result<()> {
    let mut circles = Vec::new();
    for directory in entries(&workspace().join("crates"))? {
        let source = directory.join("src");
        let mut roots = vec![source.join("lib.rs"), source.join("main.rs")];
        if source.join("bin").is_dir() {
            let programs = entries(&source.join("bin"))?.into_iter();
            roots.extend(programs.map(|path| if path.is_dir() { path.join("main.rs") } else { path }));
        }
        for root in roots.iter().filter(|root| root.is_file()) {
            circles.extend(describe_circle(&workspace(), root)?);
        }
    }
    ensure!(
        circles.is_empty(),
        "files import one another in a circle; move what they share to a file of its own\n\n{}",
        circles.join("\n")
    );
    Ok(())
}

/// A shortest circle in the crate that starts at the file `root`, with a line for each import. Paths are shown
/// relative to `base`.
fn describe_circle(base: &Path, root: &Path) -> Result<Option<String>> {
    let modules = modules::load(root)?;
    let shown = |file: &Path| file.strip_prefix(base).unwrap_or(file).display().to_string();
    let line =
        |import: &graph::Import| format!("{} uses {} from {}\n", shown(import.from), import.name, shown(import.to));
    Ok(Graph::of(&modules).shortest_circle().map(|circle| circle.iter().map(line).collect()))
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
