//! Whether one path is as it should be.

use nodeup_host::Found;

use crate::file_changes::Desired;
use crate::observed::PathInfo;

/// What has to be done to a path that is not as it should be.
#[derive(PartialEq, Eq)]
pub(super) enum Repair {
    Content,
    /// Its mode, owner or extended attributes. That restarts nothing.
    Metadata,
}

/// None if the path is as it should be.
pub(super) fn repair(desired: &Desired, info: &PathInfo) -> Option<Repair> {
    match (desired, &info.found) {
        (Desired::Absent, None | Some(Found::Directory)) => None,
        (Desired::Link(target), Some(Found::Link(has))) if target == has => None,
        (Desired::File(file), Some(Found::File { digest, mode, owner, .. })) if file.data.digest() == Some(*digest) => {
            let lacks_attributes = !file.attributes.is_empty() && file.attributes != info.attributes;
            let differs = file.mode != *mode || file.owner.is_some_and(|wanted| wanted != *owner) || lacks_attributes;
            differs.then_some(Repair::Metadata)
        }
        _ => Some(Repair::Content),
    }
}
