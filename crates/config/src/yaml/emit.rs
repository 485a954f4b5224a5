//! Writes a tree back, keeping which scalars were quoted.

use std::fmt::Write;

use nodeup_types::has_only;

use super::{Node, Style, Value};

pub(crate) fn emit(node: &Node) -> String {
    let mut text = String::new();
    block(node, "", "", &mut text);
    text
}

/// Writes a collection whose first line starts with `first`, and the others with `indent`.
fn block(node: &Node, first: &str, indent: &str, out: &mut String) {
    let deeper = format!("{indent}  ");
    let starts = || [first].into_iter().chain(std::iter::repeat(indent));
    for (pair, start) in node.pairs().iter().zip(starts()) {
        let is_bare = pair.key.starts_with(char::is_alphabetic) && has_only(&pair.key, "._/-");
        let key =
            if is_bare && !pair.key.eq_ignore_ascii_case("null") { pair.key.to_string() } else { quoted(&pair.key) };
        match inline(&pair.node, &deeper) {
            Some(value) => _ = writeln!(out, "{start}{key}:{value}"),
            None => {
                _ = writeln!(out, "{start}{key}:");
                block(&pair.node, &deeper, &deeper, out);
            }
        }
    }
    for (item, start) in node.items().iter().zip(starts()) {
        match inline(item, &deeper) {
            Some(value) => _ = writeln!(out, "{start}-{value}"),
            None => block(item, &format!("{start}- "), &deeper, out),
        }
    }
}

/// What follows the `:` or the `-`, unless the node needs lines of its own.
fn inline(node: &Node, indent: &str) -> Option<String> {
    Some(match &node.value {
        Value::Empty => String::new(),
        Value::Null => " null".into(),
        Value::Scalar(text, Style::Plain) if !text.contains('\n') && !text.ends_with(':') => format!(" {text}"),
        Value::Scalar(text, _) if fits_a_block(text) => {
            let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{indent}{line}") };
            format!(" |{}", text.lines().map(indented).collect::<String>())
        }
        Value::Scalar(text, _) => format!(" {}", quoted(text)),
        Value::List(items) if items.is_empty() => " []".into(),
        Value::Map(pairs) if pairs.is_empty() => " {}".into(),
        _ => return None,
    })
}

fn needs_escape(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn fits_a_block(text: &str) -> bool {
    let ends_once = text.strip_suffix('\n').is_some_and(|body| !body.ends_with(char::is_whitespace));
    ends_once
        && !text.starts_with(char::is_whitespace)
        && !text.contains(|letter| letter != '\n' && needs_escape(letter))
}

pub(super) fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for letter in text.chars() {
        match letter {
            '"' | '\\' => quoted.extend(['\\', letter]),
            '\n' => quoted.push_str("\\n"),
            _ if needs_escape(letter) => _ = write!(quoted, "\\u{:04x}", u32::from(letter)),
            _ => quoted.push(letter),
        }
    }
    quoted + "\""
}
