//! Colour in the output.

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Colour {
    Bold,
    Red,
    Green,
    Yellow,
    Cyan,
}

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

    pub(crate) fn apply(self, colour: Colour, text: &str) -> String {
        let style = match colour {
            _ if !self.has_colour => Style::new(),
            Colour::Bold => Style::new().bold(),
            Colour::Red => AnsiColor::Red.on_default(),
            Colour::Green => AnsiColor::Green.on_default(),
            Colour::Yellow => AnsiColor::Yellow.on_default(),
            Colour::Cyan => AnsiColor::Cyan.on_default(),
        };
        format!("{style}{text}{style:#}")
    }
}
