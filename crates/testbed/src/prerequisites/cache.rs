//! A directory of built entries. An entry is named for its recipe, and is either whole or absent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::digest::sha256;
use crate::program::Run;

pub(super) struct Cache {
    dir: PathBuf,
    _lock: File,
}

impl Cache {
    /// Waits until nobody else is using the cache.
    pub(super) fn lock(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir).with_context(|| {
            format!("cannot create {}; set NODEUP_TESTBED_DIR to a directory that root can write", dir.display())
        })?;
        let lock = File::open(dir)?;
        lock.lock().with_context(|| format!("cannot lock {}", dir.display()))?;
        Ok(Self { dir: dir.to_owned(), _lock: lock })
    }

    /// Returns the entry for `recipe`. If there is none, `build(entry, scratch)` makes it first.
    pub(super) fn entry(
        &self,
        name: &str,
        recipe: &str,
        build: impl FnOnce(&Path, &Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let entry = self.dir.join(format!("{name}-{}", &sha256(recipe)[..12]));
        if entry.exists() {
            return Ok(entry);
        }
        eprintln!("testbed: fetching {name} (only once)");
        let started = Instant::now();
        let staging = self.dir.join(format!("{name}.partial"));
        let (built, scratch) = (staging.join("entry"), staging.join("scratch"));
        remove(&staging)?;
        fs::create_dir_all(&built)?;
        fs::create_dir_all(&scratch)?;
        let result = build(&built, &scratch).and_then(|()| Ok(fs::rename(&built, &entry)?));
        remove(&staging)?;
        result.with_context(|| format!("cannot prepare the testbed's {name}"))?;
        eprintln!("testbed: {name} took {} s", started.elapsed().as_secs());
        Ok(entry)
    }
}

fn remove(dir: &Path) -> Result<()> {
    Command::new("rm").args(["-rf", "--one-file-system"]).arg(dir).text().map(drop)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn an_entry_is_built_once_per_recipe() {
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::lock(dir.path()).unwrap();
        let build = |recipe, text| {
            let entry = cache.entry("tool", recipe, |entry, _| Ok(fs::write(entry.join("file"), text)?)).unwrap();
            fs::read_to_string(entry.join("file")).unwrap()
        };
        assert_eq!(build("one", "first"), "first");
        assert_eq!(build("one", "second"), "first");
        assert_eq!(build("two", "third"), "third");
    }

    #[test]
    fn a_failed_build_leaves_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let result = Cache::lock(dir.path()).unwrap().entry("tool", "one", |entry, _| {
            fs::write(entry.join("file"), "half")?;
            bail!("the network went away")
        });
        assert!(result.is_err());
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}
