//! The parser's errors, as a cause and a remedy.

use nodeup_types::Invalid;
use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::limits::too_deep;

pub(super) fn no_break_space() -> Invalid {
    Invalid::new("a no-break space stands for a space, as in text from a web page", "type it again as a space")
}

pub(super) fn explain(error: &ScanError, text: &str) -> Invalid {
    let index = error.marker().line().saturating_sub(1);
    let mut lines = text.lines().skip(index.saturating_sub(1));
    let before = if index > 0 { lines.next().unwrap_or_default() } else { "" };
    let line = lines.next().unwrap_or_default();
    if line[..line.len() - line.trim_start().len()].contains('\t') {
        return Invalid::new("this line is indented with a tab, which YAML forbids", "indent with spaces");
    }
    for line in [line, before].map(|line| line.trim_start_matches(' ')) {
        if line.starts_with('\u{a0}') || line.contains(":\u{a0}") {
            return no_break_space();
        } else if line.starts_with("```") {
            return Invalid::new("this is a Markdown code fence", "remove the lines of backticks");
        } else if line.starts_with("//") {
            return Invalid::new("`//` starts no comment in YAML or JSON", "write `#`, or remove the line");
        }
    }
    let remedy = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(),
        ErrorKind::UnknownAnchor => {
            "define the anchor above, in the same document; or quote a value that starts with `*`"
        }
        ErrorKind::MappingValueNotAllowed => "check the indentation, and quote any value that holds `: `",
        ErrorKind::UnclosedQuotedScalar | ErrorKind::UnclosedFlowCollection { .. } => "close it",
        _ => "check the indentation, brackets and quotes of this line and the one before",
    };
    Invalid::new(format!("this is not valid YAML: {}", error.info()), remedy)
}
