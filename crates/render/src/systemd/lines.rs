//! Checks each line of a unit file or a drop-in by itself.

use std::sync::LazyLock;

use nodeup_plan::{Directive, split_words};
use nodeup_types::{Invalid, Problems, Severity, UnitName, systemd_boolean};

use super::command::{self, has_unknown_specifier};
use super::source::{Location, Source};
use crate::quote::check_variable_name;
use crate::schema::{Cursor, Entry, nearest, suggest};

pub(super) static TABLE: LazyLock<Entry> = LazyLock::new(|| Entry::parse(include_str!("keys.txt")));
const TIME_UNITS: &str = "us usec µs μs ms msec s sec second seconds m min minute minutes h hr hour hours \
                          d day days w week weeks M month months y year years";

/// `kind` is the unit's suffix.
pub(super) fn check(source: &Source, kind: &str, problems: &mut Problems) {
    let (file, table) = (&source.file, Cursor::top(&TABLE, (0, 0)));
    let own = kind[..1].to_ascii_uppercase() + &kind[1..];
    let sections = [own.as_str(), "Unit", "Install"];
    for &line in &file.broken_headers {
        let cause = "systemd gives up on a file at a line that starts with `[` and does not end with `]`";
        source.at(line).error(cause, "put the section's header on a line of its own, with no comment", problems);
    }
    for (line, name) in &file.headers {
        if !sections.contains(&name.as_str()) && !name.starts_with("X-") {
            let remedy = suggest(name, sections, &format!("use [Unit], [{own}] or [Install]"));
            source.at(*line).warn(format!("systemd ignores this section in a {kind}"), remedy, problems);
        }
    }
    for &line in &file.stray_lines {
        let header = file.headers[..file.headers.partition_point(|(at, _)| *at < line)].last();
        if header.is_none_or(|(_, name)| sections.contains(&name.as_str())) {
            let remedy = "write Key=value; if it continues the line above, end that one with `\\`";
            source.at(line).warn("systemd ignores this line, which is no assignment", remedy, problems);
        }
    }
    for directive in file.directives.iter().filter(|directive| !directive.key.starts_with("X-")) {
        let (location, section) = (source.at(directive.line), directive.section.as_str());
        if section.is_empty() {
            let remedy = format!("put a header such as [{own}] above it");
            location.warn("systemd ignores an assignment outside a section", remedy, problems);
        } else if sections.contains(&section) {
            match table.key(section).and_then(|keys| keys.key(&directive.key)) {
                Ok(key) => value(key.entry(), directive, location, problems),
                Err(_) => {
                    location.report(Severity::Warning, unknown_key(directive, &sections, &table, source), problems)
                }
            }
        }
    }
}

fn unknown_key(
    Directive { section, key, .. }: &Directive,
    sections: &[&str],
    table: &Cursor,
    source: &Source,
) -> Invalid {
    let has_key = |section: &&&str| table.key(section).is_ok_and(|keys| keys.key(key).is_ok());
    if let Some(home) = sections.iter().find(has_key) {
        let remedy = match (source.is_service_body(), key.as_str()) {
            (true, "After" | "Requires") => {
                "name the unit in the hook's `requires`, or move this below a [Unit] line".into()
            }
            (true, "Before") => "name the unit in the hook's `before`".into(),
            _ => format!("move it below a [{home}] line"),
        };
        return Invalid::new(format!("systemd ignores {key}= in [{section}]; it belongs in [{home}]"), remedy);
    }
    match table.key(section).ok().and_then(|keys| nearest(key, keys.names())) {
        Some(meant) => {
            Invalid::new(format!("systemd ignores {key}= in [{section}]"), format!("did you mean `{meant}`?"))
        }
        None => Invalid::new(
            format!("this is not a known key of [{section}], and systemd may ignore it"),
            "check its spelling; if it continues the line above, end that one with `\\`",
        ),
    }
}

fn value(entry: &Entry, Directive { key, value, .. }: &Directive, location: Location<'_>, problems: &mut Problems) {
    let is_absolute = value.trim_start_matches('-').starts_with(['/', '%']);
    let remedy = match entry.kind {
        _ if value.is_empty() => return,
        "command" => return command::check(value, location, problems),
        "directory" if !is_absolute && !value.starts_with('-') && value != "~" => {
            return location.error(format!("systemd refuses a relative {key}="), "start it with `/`", problems);
        }
        "file" if !is_absolute => "give an absolute path, without quotes".into(),
        "bool" if systemd_boolean(value).is_none() => "write yes or no, with no comment after it".into(),
        "span" if !is_time_span(value) => "write a time such as 30s or 5min, or infinity".into(),
        "choice" => match entry.check_choice(value, "systemd") {
            Ok(()) => return,
            Err(invalid) => invalid.remedy,
        },
        "units" if !value.split_whitespace().all(|name| name.contains('%') || name.parse::<UnitName>().is_ok()) => {
            "give whole names such as docker.service, with spaces between them".into()
        }
        "variables" if has_unknown_specifier(value) => "write `%%` for a percent sign".into(),
        "variables" if !split_words(value).is_some_and(|words| words.iter().all(|word| is_variable(word))) => {
            "write each variable as \"NAME=value\", with the quotes".into()
        }
        _ => return,
    };
    location.warn(
        format!("systemd cannot read this value of {key}=, and ignores what it cannot read"),
        remedy,
        problems,
    );
}

fn is_variable(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| name.contains('%') || check_variable_name(name).is_ok())
}

fn is_time_span(text: &str) -> bool {
    let is_numeric = |letter: char| letter.is_ascii_digit() || matches!(letter, '.' | '+' | ' ');
    let is_unit = |word: &str| word.is_empty() || TIME_UNITS.split(' ').any(|unit| unit == word);
    text == "infinity" || (text.starts_with(is_numeric) && text.split(is_numeric).all(is_unit))
}
