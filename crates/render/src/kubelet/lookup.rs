//! Looks on the machine for the files that the kubelet's settings name.

use std::collections::BTreeMap;

use nodeup_plan::walk;
use nodeup_types::{NodePath, Problems};

use super::flag_fields::FlagFields;
use super::version::release;
use super::{drop_ins, named_files};
use crate::settings::Settings;

/// Makes [`nodeup_plan::Facts::looked_up`]. `list` gives the paths in a directory, and nothing for anything else.
pub fn look_up(
    settings: &Settings,
    exists: &dyn Fn(&NodePath) -> bool,
    list: &dyn Fn(&NodePath) -> Vec<NodePath>,
) -> BTreeMap<NodePath, bool> {
    let flags = FlagFields::of(&settings.kubelet, release(settings), &mut Problems::default());
    let mut config = settings.kubelet.config.clone();
    flags.merge_into(&mut config);
    let mut paths = Vec::from_iter(drop_ins::directory(settings));
    paths.extend(paths.first().map(|directory| walk(directory, list)).unwrap_or_default());
    paths.extend(named_files::of(&settings.kubelet, &config, &flags).into_iter().map(|named| named.path));
    paths.into_iter().map(|path| (path.clone(), exists(&path))).collect()
}
