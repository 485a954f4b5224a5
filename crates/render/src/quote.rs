//! Quotes text for systemd units, environment files and the shell.

use std::fmt::Write;

use nodeup_types::{Invalid, has_only};

/// One argument of an `Exec*=` line, which reaches the program unchanged.
pub fn exec_argument(text: &str) -> String {
    expanding_exec_argument(&text.replace('%', "%%").replace('$', "$$"))
}

/// One argument of an `Exec*=` line in which systemd still expands `$NAME` and `%n`.
pub fn expanding_exec_argument(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_graphic() && !"\"'\\;#".contains(letter);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => quoted.extend(['\\', char::from(byte)]),
            b' '..=b'~' => quoted.push(char::from(byte)),
            _ => _ = write!(quoted, "\\x{byte:02x}"),
        }
    }
    quoted + "\""
}

/// One line of a file that `EnvironmentFile=` names.
pub fn environment_line(name: &str, value: &str) -> Result<String, Invalid> {
    check_variable_name(name)?;
    if value.chars().any(|letter| letter.is_control() && !matches!(letter, '\t' | '\n')) {
        return Err(Invalid::new(format!("the value of {name} holds a control character"), "remove it"));
    }
    // systemd takes these for bad UTF-8, and then cannot read the file at all.
    if value.chars().any(|letter| matches!(letter, '\u{fdd0}'..='\u{fdef}') || u32::from(letter) & 0xfffe == 0xfffe) {
        return Err(Invalid::new(format!("the value of {name} holds a Unicode noncharacter"), "remove it"));
    }
    let mut line = format!("{name}=\"");
    for letter in value.chars() {
        if "\"\\$`".contains(letter) {
            line.push('\\');
        }
        line.push(letter);
    }
    Ok(line + "\"\n")
}

pub fn check_variable_name(name: &str) -> Result<(), Invalid> {
    let starts_well = name.starts_with(|letter: char| !letter.is_ascii_digit());
    if starts_well && has_only(name, "_") {
        return Ok(());
    }
    let remedy = "use letters, digits and `_`, and do not start with a digit";
    Err(Invalid::new(format!("{name:?} is not the name of an environment variable"), remedy))
}

/// One word of a POSIX shell command.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && has_only(text, "/._-:@%+,") {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
