//! A dry run as a pull request's comment.

/// The `details` are folded away, and `tally` stands for them.
pub(super) fn comment(title: &str, rows: &[(&str, String)], warnings: &[String], tally: &str, details: &str) -> String {
    let mut text = format!("**{}**\n\n", escape(title));
    if !rows.is_empty() {
        text += "| | |\n| --- | --- |\n";
        text.extend(rows.iter().map(|(name, value)| format!("| {name} | {} |\n", escape(value))).chain(["\n".into()]));
    }
    text.extend(warnings.iter().map(|warning| format!("> **Warning:** {}\n\n", escape(warning))));
    if details.is_empty() {
        return text + tally;
    }
    let longest = details.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    text + &format!(
        "<details><summary>{}</summary>\n\n{fence}diff\n{}\n{fence}\n\n</details>\n",
        tally.trim_end(),
        details.trim_end()
    )
}

/// An `@` would notify someone, and no escape prevents that.
fn escape(text: &str) -> String {
    let letter = |letter: char| match letter {
        '\n' | '\r' => " ".into(),
        '@' => "@\u{200b}".into(),
        _ if r"\`*_[]<>|~&$#!".contains(letter) => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    text.chars().map(letter).collect()
}
