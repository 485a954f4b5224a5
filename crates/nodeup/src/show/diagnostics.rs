//! Prints a config's errors and warnings as a compiler does.

use std::io::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use nodeup_config::{Diagnostic, Diagnostics, Place};
use nodeup_types::Severity;

use super::Paint;

/// An excerpt is already cut around its place, so the renderer gets room enough not to cut it again.
const WIDTH: usize = 1000;

/// Prints them to stderr.
pub(crate) fn diagnostics(diagnostics: &Diagnostics) {
    let renderer = if Paint::stderr().has_colour { Renderer::styled() } else { Renderer::plain() }.term_width(WIDTH);
    let mut text: String = diagnostics.shown.iter().map(|one| renderer.render(&report(one)) + "\n\n").collect();
    let hidden = diagnostics.errors + diagnostics.warnings - diagnostics.shown.len();
    if hidden > 0 {
        text += &format!("… and {hidden} more\n\n");
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}

fn report(Diagnostic { severity, place, key, message, remedy }: &Diagnostic) -> Vec<Group<'_>> {
    let level = match severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let title = if key.is_empty() { message.clone() } else { format!("{key}: {message}") };
    let (heading, remedy) =
        (Group::with_title(level.clone().primary_title(title)), Level::HELP.no_name().message(remedy));
    let Some(Place { file, line, column, source, caret }) = place else { return vec![heading.element(remedy)] };
    let origin = Origin::path(file).line(*line as usize).char_column(*column as usize);
    let Some(source) = source else { return vec![heading.element(origin).element(remedy)] };
    let at = source.char_indices().nth(*caret).map_or(source.len(), |(at, _)| at);
    let snippet = Snippet::source(source).line_start(*line as usize).annotation(AnnotationKind::Primary.span(at..at));
    if caret + 1 == *column as usize {
        vec![heading.element(snippet.path(file)).element(remedy)]
    } else {
        // A mask or a cut has moved the column, so the renderer must not take it from the excerpt.
        vec![heading.element(origin), Group::with_level(level).element(snippet).element(remedy)]
    }
}
