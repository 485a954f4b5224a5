//! Colour in the output.

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

/// Colours text for a terminal, and leaves it plain for a pipe or with `NO_COLOR`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Paint {
    pub(super) has_colour: bool,
}

impl Paint {
    pub(crate) const PLAIN: Self = Self { has_colour: false };

    pub(crate) fn stdout() -> Self {
        Self { has_colour: AutoStream::choice(&std::io::stdout()) != ColorChoice::Never }
    }

    pub(crate) fn stderr() -> Self {
        Self { has_colour: AutoStream::choice(&std::io::stderr()) != ColorChoice::Never }
    }

    pub(crate) fn apply(self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}
