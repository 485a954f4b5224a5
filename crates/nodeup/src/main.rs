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

use nodeup_agent::Failure;

/// musl's own asks the kernel for memory, and gives it back, a thousand times in a run that changes nothing.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

fn main() -> ExitCode {
    let invocation = cli::parse(std::env::args_os());
    log::start(invocation.verbosity);
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let outcome = runtime.block_on(commands::run(&invocation));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
            outcome
        }
        Err(error) => Err(Failure::Failed(format!("cannot start: {error}"))),
    };
    let status = outcome.unwrap_or_else(|failure| {
        show::failure(&failure);
        failure.status()
    });
    ExitCode::from(status as u8)
}
