//! The config's files: read, and replaced atomically.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use nodeup_agent::Failure;
use nodeup_agent::config::{Location, Place, is_for_eks};
use nodeup_config::Input;
use nodeup_types::Invalid;
use tempfile::NamedTempFile;

/// Each input is named by its path.
pub(super) fn read(locations: &[String]) -> Result<Vec<Input>, Failure> {
    let mut inputs = Vec::new();
    for location in Location::parse_all(locations)? {
        if !matches!(location.place, Place::Path(_)) || location.pin.is_some() {
            let cause = "`pin` edits files, so it takes no URL, no `-` and no #sha256";
            return Err(Invalid::new(cause, "name a file or a directory").into());
        }
        inputs.extend(location.read_local()?);
    }
    if let Some(Input { name, .. }) = inputs.iter().find(|input| is_for_eks(input)) {
        return Err(Invalid::new(format!("{name} is EKS' user data"), "give `pin` only the native layers").into());
    }
    Ok(inputs)
}

/// Stages every file before it replaces the first, so that a full disk or a read-only layer changes none.
pub(super) fn replace(changes: &[(&Input, &Input)]) -> Result<(), Failure> {
    let cannot = |input: &Input, error: io::Error| Failure::Failed(format!("cannot write {}: {error}", input.name));
    let staged = changes.iter().map(|(old, new)| stage(old, new).map_err(|error| cannot(old, error)));
    for ((file, target), (old, _)) in staged.collect::<Result<Vec<_>, _>>()?.into_iter().zip(changes) {
        file.persist(&target).map_err(|error| cannot(old, error.error))?;
        fs::File::open(directory_of(&target))
            .and_then(|parent| parent.sync_all())
            .map_err(|error| cannot(old, error))?;
    }
    Ok(())
}

fn stage(old: &Input, new: &Input) -> io::Result<(NamedTempFile, PathBuf)> {
    // A link stays a link.
    let target = fs::canonicalize(&old.name)?;
    let metadata = fs::metadata(&target)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file; save it as one"));
    }
    if fs::read(&target)? != old.bytes {
        return Err(io::Error::other("it changed while the hashes were fetched; pin it again"));
    }
    let mut file = tempfile::Builder::new().prefix(".nodeup-").tempfile_in(directory_of(&target))?;
    file.write_all(&new.bytes)?;
    // Only root may give a file away. Anyone else keeps its group if they can, as an editor does.
    _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(&file, None, Some(metadata.gid())));
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    Ok((file, target))
}

fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}
