//! Files that stay the OS's, and in which only some lines are nodeup's.

use nodeup_host::{Attributes, Owner};
use nodeup_plan::{Body, HOSTS_FILE, View};
use nodeup_types::{Mode, NodePath};

use super::desired::{Target, Targets};
use crate::Refusal;
use crate::file_changes::{Data, Desired, DesiredFile};
use crate::observed::FSTAB;

/// Starts a line that is put back when the plan allows swap again.
const SWAP_IS_OFF: &str = "# Turned off by nodeup: ";

pub(super) fn add(targets: &mut Targets<'_>) -> Result<(), Refusal> {
    let (plan, effects) = (targets.plan, &targets.state.effects);
    if !plan.hosts.is_empty() || !effects.hosts.is_empty() {
        edit(targets, HOSTS_FILE, |text| plan.hosts_file(text, &effects.hosts))?;
    }
    if plan.disables_swap || effects.has_disabled_swap {
        edit(targets, FSTAB, |text| fstab(text, plan.disables_swap))?;
    }
    Ok(())
}

fn edit(targets: &mut Targets<'_>, name: &'static str, edit: impl Fn(&[u8]) -> Vec<u8>) -> Result<(), Refusal> {
    // A link stays, and the lines go into the file that it leads to.
    let (disk, named) = (targets.disk, NodePath::fixed(name));
    let path = if targets.by_path.contains_key(&named) { Some(&named) } else { disk.real_paths.get(&named) };
    let path = path.ok_or_else(|| Refusal::Machine(format!("cannot follow the link {named}; mend it")))?;
    let (target, info) = (targets.by_path.get(path), disk.at(path));
    // If the plan has the whole file, or gives it back, the lines go into that.
    let (bytes, access, is_secret, attributes) = match target.map(|target| &target.desired) {
        Some(Desired::File(DesiredFile { data, mode, owner, is_secret, attributes })) => {
            let bytes = match data {
                Data::Bytes(bytes) => Some(bytes),
                Data::Stored(digest) => disk.copies.get(digest),
                Data::Unknown => None,
            };
            let Some(bytes) = bytes else { return Ok(()) };
            (bytes.clone(), Some((*mode, owner.unwrap_or(Owner::ROOT))), *is_secret, attributes.clone())
        }
        Some(Desired::Link(_)) => return Ok(()),
        Some(Desired::Absent) => (Vec::new(), None, false, Attributes::new()),
        _ => (info.bytes.clone().unwrap_or_default(), info.access, false, info.attributes.clone()),
    };
    let edited = edit(&bytes);
    if edited != bytes {
        let (mode, owner) = access.unwrap_or((Mode::PUBLIC, Owner::ROOT));
        let owner = disk.can_set_owners.then_some(owner);
        let is_secret = is_secret || mode.is_private();
        let (user, group) = disk.names(owner.unwrap_or(Owner::ROOT));
        let body = if is_secret { Body::Secret } else { Body::of_bytes(&edited) };
        let desired = Desired::File(DesiredFile { data: Data::Bytes(edited), mode, owner, is_secret, attributes });
        let is_managed = target.is_some_and(|target| target.is_managed);
        let view = View::File { mode, owner: user, group, body };
        targets.by_path.insert(path.clone(), Target { is_managed, ..Target::new(desired, Some(view)) });
    }
    Ok(())
}

fn fstab(bytes: &[u8], disables_swap: bool) -> Vec<u8> {
    let line = |line: &[u8]| {
        let entry = line.strip_prefix(SWAP_IS_OFF.as_bytes()).unwrap_or(line);
        let mut fields = entry.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let is_swap = !entry.trim_ascii_start().starts_with(b"#") && fields.nth(2) == Some(b"swap");
        [if is_swap && disables_swap { SWAP_IS_OFF.as_bytes() } else { b"" }, entry].concat()
    };
    bytes.split_inclusive(|byte| *byte == b'\n').flat_map(line).collect()
}
