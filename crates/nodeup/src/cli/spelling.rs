//! Go's way of spelling flags, and flags on either side of the command, put into the form that clap reads.

use std::ffi::OsString;

use clap::Command;

const DEFAULT_COMMAND: &str = "apply";

/// A flag with its value, or a bare word, as it was typed.
#[derive(Debug)]
pub(super) struct Typed {
    /// Without its dashes. A bare word has none.
    pub(super) name: String,
    pub(super) words: Vec<OsString>,
}

pub(super) fn by_flag(program: &Command, arguments: Vec<OsString>) -> Vec<Typed> {
    let (mut words, mut typed) = (arguments.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let flag = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default();
        let name = flag.split('=').next().unwrap_or_default().to_owned();
        let value = if name == flag && takes_value(program, &name) { words.next() } else { None };
        typed.push(Typed { name, words: [word].into_iter().chain(value).collect() });
    }
    typed
}

/// Moves the command to the front, or puts the default there, and gives each long flag two dashes.
pub(super) fn normalize(program: &Command, typed: &[Typed]) -> Vec<OsString> {
    let (mut command, mut normal) = (None, Vec::new());
    for Typed { name, words } in typed {
        let mut words = words.clone();
        if command.is_none() && (words[0] == "help" || program.find_subcommand(&words[0]).is_some()) {
            command = words.pop();
        } else if (name.len() > 1 || name == "v") && !words[0].as_encoded_bytes().starts_with(b"--") {
            words[0] = ["-".as_ref(), words[0].as_os_str()].into_iter().collect();
        }
        normal.extend(words);
    }
    let is_about_the_program =
        |argument: &OsString| ["-h", "--help", "-V", "--version"].iter().any(|flag| argument == flag);
    // With a bare word first, clap suggests the command that was meant.
    let starts_with_flag = normal.first().is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"));
    let default = (starts_with_flag && !normal.iter().any(is_about_the_program)).then(|| DEFAULT_COMMAND.into());
    command.or(default).into_iter().chain(normal).collect()
}

fn takes_value(program: &Command, name: &str) -> bool {
    let is_named = |flag: &&clap::Arg| {
        flag.get_long() == Some(name) || flag.get_short().is_some_and(|short| name == short.to_string())
    };
    let flags = program.get_arguments().chain(program.get_subcommands().flat_map(Command::get_arguments));
    flags.filter(is_named).any(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::Invocation;

    #[test]
    fn flags_may_be_spelled_as_in_go_and_stand_anywhere() {
        for (typed, normal) in [
            ("-conf=a --conf b -dryrun -v 8", "apply --conf=a --conf b --dryrun --v 8"),
            ("--conf a render --conf b", "render --conf a --conf b"),
            ("--conf render -o json", "apply --conf render -o json"),
            ("--dry-run install -conf -", "install --dry-run --conf -"),
            ("-help", "--help"),
            ("rendre --conf a", "rendre --conf a"),
        ] {
            let program = Invocation::command();
            let typed = by_flag(&program, typed.split(' ').map(OsString::from).collect());
            assert_eq!(normalize(&program, &typed).join(" ".as_ref()), normal);
        }
    }
}
