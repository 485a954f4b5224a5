use std::fmt::Write as _;
use std::io::Write as _;

use nodeup_config::{Diagnostic, Diagnostics, Place};
use nodeup_types::Severity;

use super::{Colour, Paint};

/// To stderr, in the manner of a compiler.
pub(crate) fn diagnostics(diagnostics: &Diagnostics) {
    let mut text: String = diagnostics.shown.iter().map(|diagnostic| one(diagnostic, Paint::stderr())).collect();
    let hidden = diagnostics.errors + diagnostics.warnings - diagnostics.shown.len();
    if hidden > 0 {
        _ = writeln!(text, "… and {hidden} more\n");
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}

fn one(diagnostic: &Diagnostic, paint: Paint) -> String {
    let (colour, word) = match diagnostic.severity {
        Severity::Error => (Colour::Red, "error:"),
        Severity::Warning => (Colour::Yellow, "warning:"),
    };
    let key = if diagnostic.key.is_empty() { String::new() } else { format!("{}: ", diagnostic.key) };
    let mut text =
        format!("{} {}\n", paint.apply(colour, word), paint.apply(Colour::Bold, &(key + &diagnostic.message)));
    let margin = " ".repeat(diagnostic.place.as_ref().map_or(1, |place| place.line.to_string().len()));
    if let Some(Place { file, line, column, source, caret }) = &diagnostic.place {
        _ = writeln!(text, "{margin}--> {file}:{line}:{column}");
        if let Some(source) = source {
            _ = writeln!(text, "{line} | {source}\n{margin} | {}{}", " ".repeat(*caret), paint.apply(colour, "^"));
        }
    }
    text + &format!("{margin} = {}\n\n", diagnostic.remedy)
}
