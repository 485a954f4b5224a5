use clap::CommandFactory;
use nodeup_agent::{Failure, Status};

use crate::cli::{Completions, Invocation};
use crate::show;

pub(super) fn run(arguments: &Completions) -> Result<Status, Failure> {
    let program = Invocation::command();
    // `apply` may be left out, so its flags complete with no command too.
    let apply = program.find_subcommand("apply").into_iter().flat_map(|apply| apply.get_arguments());
    let flags: Vec<_> = apply.map(|flag| flag.clone().required(false)).collect();
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut program.args(flags), "nodeup", &mut script);
    show::text(&String::from_utf8_lossy(&script)).map(|()| Status::Done)
}
