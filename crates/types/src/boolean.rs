//! Booleans, as each program spells them.

/// Reads a boolean as Go's `strconv.ParseBool` does, which is how Go programs read a flag.
pub fn go_boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("write true or false"),
    }
}

/// YAML 1.1's booleans, as Kubernetes reads them.
pub fn yaml_boolean(text: &str) -> Option<bool> {
    boolean_among(text, &["true", "yes", "y", "on"], &["false", "no", "n", "off"])
}

pub fn systemd_boolean(text: &str) -> Option<bool> {
    yaml_boolean(text).or(boolean_among(text, &["1", "t"], &["0", "f"]))
}

fn boolean_among(text: &str, for_true: &[&str], for_false: &[&str]) -> Option<bool> {
    let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_among(for_true) { Some(true) } else { is_among(for_false).then_some(false) }
}
