//! Compares the disk with what is wanted of each path.

mod shared;
mod spegel;
mod wants;

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::{Accounts, Found, Owner};
use nodeup_plan::{Body, Change, Content, File, Upkeep, View};
use nodeup_types::{Access, Mode, NodePath, Sha256Digest};

pub(crate) use shared::FSTAB;
pub(crate) use wants::{Data, Holder, Owners, Want, WantedFile};

use crate::Error;
use crate::context::Context;
use crate::membership::Membership;
use crate::state::State;

/// Larger files are not read for a diff.
const LARGEST_SHOWN: u64 = 8 << 20;

pub(crate) struct Edit {
    pub(crate) want: Want,
    pub(crate) holder: Holder,
    pub(crate) found: Option<Found>,
    pub(crate) change: Change,
    /// The plan's `DIRECTORY/*` that this path is one of.
    group: Option<NodePath>,
}

pub(crate) struct Survey {
    pub(crate) edits: Vec<Edit>,
    /// Every path that the plan has, changed or not.
    pub(crate) held: BTreeSet<NodePath>,
    /// Those that need no change, each with what is there and whether that is a secret.
    pub(crate) as_wanted: Vec<(NodePath, Found, bool)>,
    /// The seeded files that are, or are about to be, as the plan says.
    pub(crate) seeded: BTreeMap<NodePath, Sha256Digest>,
    groups: BTreeMap<NodePath, (View, bool)>,
}

/// Whether a file needs no write. A seeded one that someone else has replaced needs none.
pub(crate) fn is_in_place(
    context: &Context<'_>,
    state: &State,
    path: &NodePath,
    file: &File,
    digest: Sha256Digest,
) -> bool {
    match context.root.inspect(path) {
        Ok(Some(found)) => {
            matches!(found, Found::File { digest: has, .. } if has == digest)
                || (file.upkeep == Upkeep::Seed && !is_as_seeded(state, path, &found))
        }
        _ => false,
    }
}

fn is_as_seeded(state: &State, path: &NodePath, found: &Found) -> bool {
    let Some((record, Found::File { digest, .. })) = state.files.get(path).zip(Some(found)) else { return false };
    // One that we wrote as an ordinary file is ours whatever it holds.
    record.seeded.is_none_or(|seeded| seeded == *digest)
}

impl Survey {
    pub(crate) fn take(
        context: &Context<'_>,
        state: &State,
        membership: &Membership,
        owners: Owners,
    ) -> Result<Self, Error> {
        let mut accounts = Accounts::read(context.root);
        for (name, account) in &context.plan.accounts {
            if accounts.lacks(name, account)? {
                accounts.expect(name, account);
            }
        }
        let mut wishes = wants::gather(context, state, membership, &accounts, owners)?;
        shared::amend(context, state, &accounts, &mut wishes)?;
        spegel::amend(context, &mut wishes);
        let held =
            wishes.iter().filter(|(_, wish)| wish.holder == Holder::Plan).map(|(path, _)| path.clone()).collect();
        let mut survey =
            Self { edits: Vec::new(), held, as_wanted: Vec::new(), seeded: BTreeMap::new(), groups: BTreeMap::new() };
        for (path, wish) in wishes {
            let found = match wish.want {
                Want::Untouched => continue,
                Want::Directory(access) if context.root.is_directory(&path) => {
                    let (edit, group) = (access_edit(context, &accounts, path, access, wish.view), wish.group);
                    survey.edits.extend(edit.map(|edit| Edit { group: group.map(|(group, _)| group), ..edit }));
                    continue;
                }
                _ => context.root.inspect(&path)?,
            };
            let was_seed = state.files.get(&path).is_some_and(|record| record.seeded.is_some());
            let is_seed = wish.is_seed || (was_seed && wish.holder == Holder::Others);
            let differs = difference(&wish.want, found.as_ref()).or_else(|| match &wish.want {
                Want::File(WantedFile { attributes, .. }) if !attributes.is_empty() => {
                    context.root.attributes(&path).is_ok_and(|has| has != *attributes).then_some(false)
                }
                _ => None,
            });
            if let Some(found) = found.as_ref().filter(|_| differs.is_none() && wish.holder == Holder::Plan) {
                survey.as_wanted.push((path.clone(), found.clone(), wish.want.is_secret()));
            }
            let is_taken_over = is_seed && found.as_ref().is_some_and(|found| !is_as_seeded(state, &path, found));
            if let (true, Want::File(WantedFile { data, .. })) = (wish.is_seed, &wish.want) {
                let is_ours = !is_taken_over || differs.is_none();
                survey.seeded.extend(data.digest().filter(|_| is_ours).map(|digest| (path.clone(), digest)));
            }
            if let Some((group, view)) = &wish.group {
                survey.groups.entry(group.clone()).or_insert((view.clone(), false)).1 |=
                    found.is_some() && !is_taken_over;
            }
            let Some(rewrites) = differs.filter(|_| !is_taken_over) else { continue };
            let before = found.as_ref().map(|found| view_of(context, state, &accounts, &path, found, &wish.want));
            let change = Change { path, before, after: wish.view, rewrites };
            let group = wish.group.map(|(group, _)| group);
            survey.edits.push(Edit { want: wish.want, holder: wish.holder, found, change, group });
        }
        // The kubelet starts a pod as soon as it sees the manifest, so what the pod mounts is written first.
        survey.edits.sort_by_key(|edit| edit.change.path.is_manifest());
        Ok(survey)
    }

    /// For staging or writing some of the paths ahead of the rest.
    pub(crate) fn only(mut self, keeps: impl Fn(&NodePath) -> bool) -> Self {
        self.edits.retain(|edit| keeps(&edit.change.path));
        self
    }

    pub(crate) fn removals(&self) -> BTreeSet<&NodePath> {
        self.edits.iter().filter(|edit| matches!(edit.want, Want::Absent)).map(|edit| &edit.change.path).collect()
    }

    /// As they are reported. The members of an archive are one change, as they must be before it is fetched.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let changes = self.edits.iter().map(|edit| self.reported(edit)).map(|change| (change.path.clone(), change));
        changes.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    pub(crate) fn reported(&self, edit: &Edit) -> Change {
        let Some((path, (view, existed))) = edit.group.as_ref().and_then(|group| self.groups.get_key_value(group))
        else {
            return edit.change.clone();
        };
        let mut before = view.clone();
        if let View::File { body, .. } = &mut before {
            *body = Body::Summary("the files that are there".into());
        }
        Change { path: path.clone(), before: existed.then_some(before), after: Some(view.clone()), rewrites: true }
    }
}

/// For a directory that is there, and whose mode or owner is not as wanted.
fn access_edit(
    context: &Context<'_>,
    accounts: &Accounts,
    path: NodePath,
    access: Option<(Mode, Option<Owner>)>,
    after: Option<View>,
) -> Option<Edit> {
    let ((wanted_mode, wanted_owner), (mode, owner)) = access.zip(context.root.access(&path))?;
    if wanted_mode == mode && wanted_owner.is_none_or(|wanted| wanted == owner) {
        return None;
    }
    let (owner, group) = accounts.names(owner);
    let before = Some(View::OwnedDirectory(Access { mode, owner, group }));
    let change = Change { path, before, after, rewrites: false };
    Some(Edit { want: Want::Directory(access), holder: Holder::Plan, found: None, change, group: None })
}

/// None if the path is as wanted; else whether its content has to change.
fn difference(want: &Want, found: Option<&Found>) -> Option<bool> {
    match (want, found) {
        (Want::Absent, None | Some(Found::Directory)) => None,
        (Want::Link(target), Some(Found::Link(has))) if target == has => None,
        (Want::File(file), Some(Found::File { digest, mode, owner, .. })) if file.data.digest() == Some(*digest) => {
            (file.mode != *mode || file.owner.is_some_and(|wanted| wanted != *owner)).then_some(false)
        }
        _ => Some(true),
    }
}

fn view_of(
    context: &Context<'_>,
    state: &State,
    accounts: &Accounts,
    path: &NodePath,
    found: &Found,
    want: &Want,
) -> View {
    let file = |mode: Mode, owner: Owner, body| {
        let (owner, group) = accounts.names(if Accounts::can_set_owners() { owner } else { Owner::ROOT });
        View::File { mode, owner, group, body }
    };
    match found {
        Found::Link(target) => View::Link(target.clone()),
        Found::Directory => View::Directory,
        Found::Special => file(Mode::from_bits(0), Owner::ROOT, Body::Summary("a special file".into())),
        Found::File { digest, size, mode, owner } => {
            // A file that we did not write may hold anything, unless anyone can read it.
            let is_hidden = || context.root.is_hidden(path).unwrap_or(mode.hides());
            let is_secret = state.files.get(path).map_or_else(is_hidden, |record| record.is_secret);
            let body = if is_secret || want.is_secret() {
                masked_earlier(context, state, path).unwrap_or(Body::Secret)
            } else if *size > LARGEST_SHOWN {
                Body::Summary(format!("sha256:{digest}"))
            } else {
                let earlier = state.generation.as_ref().and_then(|plan| plan.files.get(path));
                let bytes = context.root.read(path).ok().flatten().unwrap_or_default();
                Body::of_file(&bytes, earlier.is_some_and(|file| file.shows_whole))
            };
            file(*mode, *owner, body)
        }
    }
}

/// A file that has or gets a secret among its lines is compared as it was last planned, and not as it is.
fn masked_earlier(context: &Context<'_>, state: &State, path: &NodePath) -> Option<Body> {
    let earlier = state.generation.as_ref().filter(|_| state.files.contains_key(path))?;
    let (was, is) = (&earlier.files.get(path)?.content, context.plan.files.get(path).map(|file| &file.content));
    let has_template = matches!(was, Content::Template(_)) || matches!(is, Some(Content::Template(_)));
    has_template.then(|| earlier.body(was))
}
