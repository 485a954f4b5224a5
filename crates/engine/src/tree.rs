//! An archive that is unpacked whole into a directory.

use nodeup_fetch::Asset;
use nodeup_types::{Mode, NodePath};

use crate::Error;

/// Refuses an archive through whose links a write, or a reader, could leave the directory.
pub(crate) fn check(name: &str, asset: &Asset) -> Result<(), Error> {
    let refuse =
        |cause: String| Err(Error::Failed(format!("cannot unpack {name}: {cause}; pack it again without that")));
    let is_member = |path: &str| asset.members.contains_key(path) || asset.links.contains_key(path);
    for member in asset.members.keys().chain(asset.links.keys()).chain(asset.directories.keys()) {
        if member.is_empty() {
            return refuse("a member has no name".into());
        } else if let Some(above) = member.match_indices('/').map(|(at, _)| &member[..at]).find(|path| is_member(path))
        {
            return refuse(format!("{member} is inside {above}, which is no directory"));
        }
    }
    for (link, target) in &asset.links {
        // After a name, which may be a link itself, there is no telling where `..` leads.
        let parts: Vec<_> = target.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let climbs = parts.iter().take_while(|part| **part == "..").count();
        let is_odd = target.is_empty() || target.starts_with('/') || target.contains(char::is_control);
        if is_odd || climbs > link.matches('/').count() || parts[climbs..].contains(&"..") {
            return refuse(format!("the link {link} would lead outside its destination"));
        }
    }
    Ok(())
}

/// The member's own permissions, but none that `most` lacks.
pub(crate) fn mode(asset: &Asset, directory: &NodePath, path: &NodePath, most: Mode) -> Mode {
    let member = path.beneath(directory.as_str().trim_end_matches('/'));
    member.and_then(|member| asset.modes.get(member)).map_or(most, |own| Mode::from_bits(own.bits() & most.bits()))
}

/// The same for a directory, which may be entered by whoever may read it, and always by its owner.
pub(crate) fn directory_mode(own: Mode, most: Mode) -> Mode {
    Mode::from_bits(0o700 | own.bits() & (most.bits() | (most.bits() & 0o044) >> 2))
}
