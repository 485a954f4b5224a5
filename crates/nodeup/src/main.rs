//! The command line, and what it prints. The crates `agent` and `doctor` do the work.
//!
//! Results go to stdout and logs to stderr.

mod cli;
mod commands;
mod golden;
mod log;
mod show;
mod userdata;

use std::process::ExitCode;

use nodeup_agent::{Failure, Status};

/// musl's own asks the kernel for memory, and gives it back, a thousand times in a run that changes nothing.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os());
    if let Some(nodeadm) = cli::nodeadm::Nodeadm::parse_if_called(&arguments) {
        let status = run(nodeadm.verbosity(), commands::nodeadm::run(&nodeadm.command));
        return if status == Status::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let invocation = cli::parse(arguments.into_iter());
    ExitCode::from(run(invocation.verbosity, commands::run(&invocation)) as u8)
}

fn run(verbosity: u32, command: impl Future<Output = Result<Status, Failure>>) -> Status {
    log::start(verbosity);
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(command);
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
            outcome
        }
        Err(error) => Err(Failure::Failed(format!("cannot start: {error}"))),
    };
    outcome.unwrap_or_else(|failure| {
        show::failure(&failure);
        failure.status()
    })
}
