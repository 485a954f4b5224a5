//! Finds the paths that a download gives the node.

use nodeup_fetch::Asset;
use nodeup_plan::{Content, File};
use nodeup_types::{Mode, NodePath};

use crate::{Error, Unpacked};

/// `path` is the file's own, or `DIRECTORY/*` for the members of an archive.
pub(super) fn unpack(path: &NodePath, file: &File, asset: &Asset) -> Result<Unpacked, Error> {
    let lacks = |name: &str, what: &str| {
        let remedy = "check that its URL is the publisher's archive, or a copy";
        Error::Failed(format!("the download of {name} has no {what}; {remedy}"))
    };
    let directory = path.parent().unwrap_or(path.clone());
    let files = match &file.content {
        Content::Download { name, member: Some(member) } => {
            vec![(path.clone(), *asset.members.get(member).ok_or_else(|| lacks(name, member))?, file.mode)]
        }
        Content::EveryMember { name, within } => {
            let start = path.name().trim_end_matches('*');
            let fits = |member: &str| member.starts_with(start) && !member.contains('/') && !member.is_empty();
            let inside = asset.members.iter().filter_map(|(name, digest)| Some((name.strip_prefix(within)?, *digest)));
            let members = inside.filter(|(member, _)| fits(member));
            let files: Vec<_> = members.map(|(member, digest)| (directory.join(member), digest, file.mode)).collect();
            if files.is_empty() {
                let wanted = if within.is_empty() { "file at its top".into() } else { format!("{within}{start}*") };
                return Err(lacks(name, &wanted));
            }
            files
        }
        Content::Tree { name } => return whole_archive(name, &directory, file.mode, asset),
        _ => vec![(path.clone(), asset.sha256, file.mode)],
    };
    Ok(Unpacked { files, ..Unpacked::default() })
}

/// A member keeps its own permissions, but gets none that `most` lacks.
fn whole_archive(name: &str, directory: &NodePath, most: Mode, asset: &Asset) -> Result<Unpacked, Error> {
    if asset.members.is_empty() {
        return Err(Error::Failed(format!("the archive for {name} has no file")));
    }
    check_links(name, asset)?;
    let file_mode = |member| asset.modes.get(member).map_or(most, |own| Mode::from_bits(own.bits() & most.bits()));
    // A directory may be entered by whoever may read it, and always by its owner.
    let directory_mode = |own: &Mode| Mode::from_bits(0o700 | own.bits() & (most.bits() | (most.bits() & 0o044) >> 2));
    let files = asset.members.iter().map(|(member, digest)| (directory.join(member), *digest, file_mode(member)));
    let directories = asset.directories.iter().map(|(member, own)| (directory.join(member), directory_mode(own)));
    let links = asset.links.iter().map(|(link, target)| (directory.join(link), target.clone()));
    Ok(Unpacked { files: files.collect(), directories: directories.collect(), links: links.collect() })
}

/// Refuses an archive through whose links a write, or a reader, could leave the directory.
fn check_links(name: &str, asset: &Asset) -> Result<(), Error> {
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
