//! The command lines of `Exec*=`, which look like a shell's and are not.

use nodeup_plan::split_words;
use nodeup_types::{Invalid, Problems, Severity};

use super::source::Location;

const SPECIFIERS: &str = "aAbBcCdDEfgGhHiIjJlLmMnNopPqrRsStTuUvVwWyY";
const PREFIXES: [char; 6] = ['-', '@', ':', '+', '!', '|'];
const SHELL_OPERATORS: [&str; 4] = ["|", "||", "&", "&&"];
const SHELL_OPENINGS: [&str; 7] = [">", "<", "1>", "2>", "&>", "$(", "`"];

pub(super) fn check(line: &str, location: Location<'_>, problems: &mut Problems) {
    let Some(words) = written_words(line) else {
        let invalid = Invalid::new("a quote in this command is not closed", "close it, or write `\\'` or `\\\"`");
        return location.report(severity(line), invalid, problems);
    };
    for command in commands(&words) {
        if let Some(invalid) = problem_with(command) {
            location.report(severity(command[0]), invalid, problems);
        } else if let Some(invalid) = warning_for(command) {
            location.report(Severity::Warning, invalid, problems);
        }
    }
}

/// Counts the commands of a line, which a lone `;` separates.
pub(super) fn count(line: &str) -> usize {
    written_words(line).map_or(1, |words| commands(&words).count())
}

pub(super) fn has_unknown_specifier(text: &str) -> bool {
    specifiers(text).any(|letter| letter.is_ascii_alphanumeric() && !SPECIFIERS.contains(letter))
}

/// What follows each `%`, other than a second one.
fn specifiers(text: &str) -> impl Iterator<Item = char> {
    text.split("%%").flat_map(|part| part.split('%').skip(1)).filter_map(|after| after.chars().next())
}

fn commands<'a>(words: &'a [&'a str]) -> impl Iterator<Item = &'a [&'a str]> {
    words.split(|word| *word == ";").filter(|command| !command.is_empty())
}

/// If a command starts with `-`, systemd drops it when it is invalid and still loads the unit.
fn severity(command: &str) -> Severity {
    let mut prefixes = command.trim_start_matches(['"', '\'']).chars().take_while(|letter| PREFIXES.contains(letter));
    if prefixes.any(|prefix| prefix == '-') { Severity::Warning } else { Severity::Error }
}

/// The prefixes and the program of a command's first word.
fn program(word: &str) -> (String, String) {
    let mut prefixes = split_words(word).unwrap_or_default().concat();
    let program = prefixes.split_off(prefixes.len() - prefixes.trim_start_matches(PREFIXES).len());
    (prefixes, program)
}

fn problem_with(command: &[&str]) -> Option<Invalid> {
    let (prefixes, program) = program(command[0]);
    let is_relative = program.contains('/') && !program.starts_with(['/', '%']);
    let (cause, remedy) = if command.iter().any(|word| has_unknown_specifier(word)) {
        ("a `%` in this command is followed by no specifier that systemd knows", "write `%%` for a percent sign")
    } else if prefixes.contains('|') {
        return None;
    } else if is_relative || program.ends_with('/') || matches!(program.as_str(), "" | "." | "..") {
        ("systemd cannot run this program", "give its absolute path or its bare name, with no variable in it")
    } else if prefixes.contains('@') && command.len() < 2 {
        ("with `@`, the name to run the program under has to follow it", "add the name, or remove the `@`")
    } else {
        return None;
    };
    Some(Invalid::new(cause, remedy))
}

fn warning_for(command: &[&str]) -> Option<Invalid> {
    let (prefixes, program) = program(command[0]);
    let is_shell = |word: &&str| SHELL_OPERATORS.contains(word) || SHELL_OPENINGS.iter().any(|s| word.starts_with(s));
    if !prefixes.contains('|') && (command.iter().any(is_shell) || program.contains(['$', '='])) {
        let cause = "no shell reads this command, so its pipes, redirections and other shell syntax are plain text";
        return Some(Invalid::new(cause, "write it as /bin/sh -c '…'"));
    }
    // Most letters of a date's format are specifiers too, so systemd silently replaces them.
    let line = command.join(" ");
    let format = line.split_once("date ").and_then(|(_, rest)| rest.split_once('+')).map(|(_, format)| format);
    let format = format.and_then(|format| format.split([' ', ')', '`']).next()).unwrap_or_default();
    specifiers(format).any(|letter| SPECIFIERS.contains(letter)).then(|| {
        Invalid::new(
            "systemd replaces the `%` letters of this date format with its own values",
            "write `%%` for each `%`",
        )
    })
}

/// The words with their quotes and escapes still in them. None if a quote is left open.
fn written_words(line: &str) -> Option<Vec<&str>> {
    let (mut quote, mut is_escaped) = (None, false);
    let ends_word = |letter: char| {
        match letter {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            _ if quote == Some(letter) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(letter),
            _ => return quote.is_none() && matches!(letter, ' ' | '\t'),
        }
        false
    };
    let words = line.split(ends_word).filter(|word| !word.is_empty()).collect();
    quote.is_none().then_some(words)
}
