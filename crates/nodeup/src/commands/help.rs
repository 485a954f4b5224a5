//! The manual page and the completion scripts, both from the same text as `--help`.

use std::io;

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use nodeup_agent::{Failure, Status};

use crate::cli::Invocation;
use crate::show;

const SYNOPSIS: &str = r".SH SYNOPSIS
\fBnodeup\fR [\fICOMMAND\fR] [\fIOPTIONS\fR]
.SH DESCRIPTION
nodeup installs containerd and the kubelet as a config describes them, and joins the machine to a cluster.
With no command, it runs \fBapply\fR, which changes the machine that it runs on.
.PP
Options may stand before or after the command, and take one dash or two.
Results go to standard output, and logs to standard error.
";

const CLOSING: &str = r#".SH "EXIT STATUS"
.TP
.B 0
Done.
.TP
.B 1
Failed.
.TP
.B 2
Bad usage or a bad config. Trying again will not help.
.TP
.B 3
Differences were found, with \fB\-\-check\fR or \fB\-\-dry\-run \-\-exit\-code\fR.
.SH ENVIRONMENT
.TP
.BR HTTPS_PROXY ", " HTTP_PROXY ", " NO_PROXY
The proxy for downloads, and the hosts that are reached without it.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I /etc/nodeup/env
The variables for a config's \fBenv\fR sources.
.TP
.I /var/lib/nodeup
The node's state.
.TP
.I /var/cache/nodeup
Downloads.
.SH "SEE ALSO"
.BR containerd (8),
.BR systemd.unit (5)
"#;

pub(super) fn completions(shell: Shell) -> Result<Status, Failure> {
    let program = Invocation::command();
    // `apply` may be left out, so its flags complete with no command too.
    let apply = program.find_subcommand("apply").into_iter().flat_map(|apply| apply.get_arguments());
    let flags: Vec<_> = apply.map(|flag| flag.clone().required(false)).collect();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program.args(flags), "nodeup", &mut script);
    show::text(&String::from_utf8_lossy(&script)).map(|()| Status::Done)
}

/// One page for the program and all its commands.
pub(super) fn man() -> Result<Status, Failure> {
    let page = page().map_err(|error| Failure::Failed(format!("cannot make the manual page: {error}")))?;
    show::text(&page).map(|()| Status::Done)
}

fn page() -> io::Result<String> {
    let program = Invocation::command();
    let man = Man::new(program.clone());
    let mut page = section(|out| man.render_title(out))? + &section(|out| man.render_name_section(out))?;
    page += &format!("{SYNOPSIS}.SH OPTIONS\n{}.SH COMMANDS\n", options(&program)?);
    for command in program.get_subcommands() {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        page += &format!(".SS \"nodeup {}\"\n{}.\n", command.get_name(), escape(&about));
        page += &options(&command.clone().disable_help_flag(true))?;
        page += &format!(".PP\nExamples:\n{}", examples(command));
    }
    Ok(format!("{page}.SH EXAMPLES\n{}{CLOSING}", examples(&program)))
}

fn section(render: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> io::Result<String> {
    let mut roff = Vec::new();
    render(&mut roff)?;
    Ok(String::from_utf8_lossy(&roff).into_owned())
}

/// Without a heading, which would end the command's part of the page.
fn options(command: &Command) -> io::Result<String> {
    let roff = section(|out| Man::new(command.clone()).render_options_section(out))?;
    Ok(roff.lines().filter(|line| !line.starts_with(".SH")).flat_map(|line| [line, "\n"]).collect())
}

/// The indented lines that follow a command's help.
fn examples(command: &Command) -> String {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let lines = help.lines().filter_map(|line| line.strip_prefix("  ")).map(|line| escape(line) + "\n");
    format!(".PP\n.RS 4\n.nf\n{}.fi\n.RE\n", lines.collect::<String>())
}

/// Dashes, quotes and tildes stay ASCII, so that an example can be pasted.
fn escape(line: &str) -> String {
    format!(r"\&{}", line.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('~', r"\(ti"))
}
