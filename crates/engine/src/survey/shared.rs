//! Files that stay the OS's, and in which only some lines are nodeup's.

use std::collections::BTreeMap;

use nodeup_host::{Accounts, Attributes, Owner};
use nodeup_plan::{Body, HOSTS_FILE, View};
use nodeup_types::{Mode, NodePath};

use super::wants::Wish;
use super::{Data, Holder, Want, WantedFile};
use crate::Error;
use crate::context::Context;
use crate::state::State;

pub(crate) const FSTAB: &str = "/etc/fstab";
/// Starts a line that is put back when the plan allows swap again.
const SWAP_IS_OFF: &str = "# Turned off by nodeup: ";

pub(super) fn amend(
    context: &Context<'_>,
    state: &State,
    accounts: &Accounts,
    wishes: &mut BTreeMap<NodePath, Wish>,
) -> Result<(), Error> {
    let (root, plan) = (context.root, context.plan);
    let mut amend = |path: &'static str, edit: &dyn Fn(&[u8]) -> Vec<u8>| {
        // A link stays, and the lines go into the file that it leads to.
        let named = NodePath::fixed(path);
        let path = if wishes.contains_key(&named) { Some(named.clone()) } else { root.follow(&named) };
        let path = path.ok_or_else(|| Error::Failed(format!("cannot follow the link {named}; mend it")))?;
        // If the plan has the whole file, or gives it back, the lines go into that.
        let (bytes, access, is_secret, attributes) = match wishes.get(&path).map(|wish| &wish.want) {
            Some(Want::File(WantedFile { data, mode, owner, is_secret, attributes })) => {
                let bytes = match data {
                    Data::Bytes(bytes) => Some(bytes.clone()),
                    Data::Stored(place, _) => std::fs::read(place).ok(),
                    Data::Unknown => None,
                };
                let Some(bytes) = bytes else { return Ok(()) };
                (bytes, Some((*mode, owner.unwrap_or(Owner::ROOT))), *is_secret, attributes.clone())
            }
            Some(Want::Link(_)) => return Ok(()),
            _ if !root.exists(&path) => (Vec::new(), None, false, Attributes::new()),
            Some(Want::Absent) => (Vec::new(), None, false, Attributes::new()),
            _ => (root.read(&path)?.unwrap_or_default(), root.access(&path), false, root.attributes(&path)?),
        };
        let edited = edit(&bytes);
        if edited != bytes {
            let (mode, owner) = access.unwrap_or((Mode::PUBLIC, Owner::ROOT));
            let owner = Some(owner).filter(|_| Accounts::can_set_owners());
            let is_secret = is_secret || mode.is_private();
            let (user, group) = accounts.names(owner.unwrap_or(Owner::ROOT));
            let body = if is_secret { Body::Secret } else { Body::of_bytes(&edited) };
            let want = Want::File(WantedFile { data: Data::Bytes(edited), mode, owner, is_secret, attributes });
            let holder = wishes.get(&path).map_or(Holder::Others, |wish| wish.holder);
            wishes
                .insert(path, Wish { holder, ..Wish::new(want, Some(View::File { mode, owner: user, group, body })) });
        }
        Ok::<_, Error>(())
    };
    if !(plan.hosts.is_empty() && state.effects.hosts.is_empty()) {
        amend(HOSTS_FILE, &|text| plan.hosts_file(text, &state.effects.hosts))?;
    }
    if plan.disables_swap || state.effects.has_disabled_swap {
        amend(FSTAB, &|text| fstab(text, plan.disables_swap))?;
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
