//! A module for each command.

mod bundle;
mod doctor;
mod facts;
mod fleet;
mod help;
mod import;
mod install;
mod new;
mod node;
pub(crate) mod nodeadm;
mod pin;
mod render;
mod status;
mod userdata;
mod validate;

use nodeup_agent::{Failure, Status};

use crate::cli::{Command, Invocation, Output};
use crate::show;

pub(crate) async fn run(invocation: &Invocation) -> Result<Status, Failure> {
    let (output, is_dry_run) = (invocation.output, invocation.is_dry_run());
    let has_preview = match &invocation.command {
        Command::Apply(_) => !invocation.kops.install_systemd_unit,
        command => matches!(command, Command::Prepare(_) | Command::Rollback(_) | Command::Reset(_)),
    };
    if output == Output::Markdown && !(is_dry_run && has_preview) {
        return Err(Failure::Refused("only a dry run that previews a node has Markdown; use text or json".into()));
    }
    match &invocation.command {
        Command::Status(arguments) => Box::pin(status::run(invocation, arguments)).await,
        _ if output == Output::Prometheus => {
            Err(Failure::Refused("only `nodeup status` has metrics; use text or json".into()))
        }
        Command::Apply(arguments) if invocation.kops.install_systemd_unit => {
            install::run_for_kops(invocation, arguments).await
        }
        _ if invocation.kops.install_systemd_unit => {
            Err(Failure::Refused("--install-systemd-unit takes no command; remove one of them".into()))
        }
        Command::Apply(arguments) => node::apply(invocation, arguments).await,
        Command::New(arguments) => new::run(arguments, output),
        Command::Render(arguments) => render::run(arguments, output, is_dry_run).await,
        Command::Validate(arguments) => validate::run(arguments, output).await,
        Command::Userdata(arguments) => userdata::run(arguments, output),
        Command::Install(arguments) => install::run(invocation, arguments).await,
        Command::Import(arguments) => import::run(invocation, arguments).await,
        Command::Fleet(arguments) => fleet::run(invocation, arguments).await,
        Command::Facts(arguments) => facts::run(arguments, output).await,
        Command::Prepare(arguments) => node::prepare(invocation, arguments).await,
        Command::Bundle(arguments) => bundle::run(arguments, output, is_dry_run).await,
        Command::Rollback(arguments) => node::rollback(invocation, arguments).await,
        Command::Reset(arguments) => node::reset(invocation, arguments).await,
        Command::Doctor(arguments) => doctor::run(invocation, arguments).await,
        Command::Pin(arguments) => pin::run(arguments, output, is_dry_run).await,
        Command::Eks(command) => nodeadm::eks(command).await,
        Command::Schema => show::json(&nodeup_config::schema()).map(|()| Status::Done),
        Command::Completions { shell } => help::completions(*shell),
        Command::Man => help::man(),
    }
}
