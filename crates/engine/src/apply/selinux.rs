//! SELinux labels. A staged file takes its directory's, which need not be what the policy has for its path.

use nodeup_host::kernel::has_selinux;
use nodeup_host::program::{Program, SHORT_TIMEOUT};
use nodeup_types::NodePath;

use crate::{Context, Error};

/// Well within the limit of a command line.
const AT_ONCE: usize = 200;

/// The caller saves the state before it writes these paths.
pub(super) fn require_labels<'a>(context: &mut Context<'_>, paths: impl Iterator<Item = &'a NodePath>) {
    if context.root.is_machine() && has_selinux() {
        for path in paths {
            let made = path.ancestors().filter(|directory| !context.root.exists(directory));
            context.state.require_selinux_labels(made.chain([path.clone()]));
        }
    }
}

/// A failure is a warning, and the labels stay pending.
pub(crate) async fn restore_selinux_labels(context: &mut Context<'_>) -> Result<(), Error> {
    if context.state.effects.unlabelled.is_empty() {
        return Ok(());
    }
    let paths: Vec<&str> = context.state.effects.unlabelled.iter().map(NodePath::as_str).collect();
    // A new label counts as a change to the file, though its content stays.
    let hashes: Vec<_> = context
        .state
        .effects
        .unlabelled
        .iter()
        .filter_map(|path| Some((path, context.root.known_hash(path)?)))
        .collect();
    for some in paths.chunks(AT_ONCE).filter(|_| has_selinux()) {
        let ran = Program::new("restorecon", ["-i"].iter().chain(some)).run(SHORT_TIMEOUT).await;
        if let Err(cause) = ran.map_err(|error| error.to_string()).and_then(|ran| ran.success().map(drop)) {
            context.report.warn(format!("the new files may lack their SELinux labels: {cause}"));
            return Ok(());
        }
    }
    hashes.into_iter().for_each(|(path, digest)| context.root.record_hash(path, digest));
    context.state.finish_selinux_labels();
    context.save()
}
