//! Reads unit files as systemd does (systemd.syntax(7)).

use std::time::Duration;

use nodeup_types::{UnitName, systemd_boolean};

/// One `Key=value` line, continuations joined.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// Empty before the first section header.
    pub section: String,
    pub key: String,
    pub value: String,
    /// Counted from 0.
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
pub struct UnitFile {
    pub directives: Vec<Directive>,
    /// Lines that are neither a header, a directive nor a comment, counted from 0.
    pub stray_lines: Vec<usize>,
    /// The line and the name of each section header.
    pub headers: Vec<(usize, String)>,
    /// Lines that open with `[` and do not close with `]`. systemd gives up on the file at the first.
    pub broken_headers: Vec<usize>,
}

impl UnitFile {
    pub fn parse(text: &str) -> Self {
        let mut file = Self::default();
        file.append(text);
        file
    }

    /// Reads a drop-in over what is already there.
    pub fn append(&mut self, text: &str) {
        let mut section = String::new();
        for (line, content) in logical_lines(text) {
            if let Some(name) = content.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                section = name.to_owned();
                self.headers.push((line, section.clone()));
            } else if content.starts_with('[') {
                self.broken_headers.push(line);
            } else if let Some((key, value)) = content.split_once('=').filter(|(key, _)| !key.is_empty()) {
                let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
                self.directives.push(Directive { section: section.clone(), key, value, line });
            } else {
                self.stray_lines.push(line);
            }
        }
    }

    fn assignments(&self, section: &str, key: &str) -> impl Iterator<Item = &str> {
        let matching = self.directives.iter().filter(move |line| line.section == section && line.key == key);
        matching.map(|line| line.value.as_str())
    }

    /// How long systemd lets the service take to start, if the file sets a limit.
    pub fn start_timeout(&self) -> Option<Duration> {
        let is_limit = |line: &&Directive| {
            line.section == "Service" && ["TimeoutStartSec", "TimeoutSec"].contains(&line.key.as_str())
        };
        let span = &self.directives.iter().rfind(is_limit)?.value;
        let unit = if span.ends_with(|letter: char| letter.is_ascii_digit()) { "s" } else { "" };
        humantime::parse_duration(&format!("{span}{unit}")).ok().filter(|limit| !limit.is_zero())
    }

    /// The value of a setting that has one: the last.
    pub fn value(&self, section: &str, key: &str) -> Option<&str> {
        self.assignments(section, key).last().filter(|value| !value.is_empty())
    }

    pub fn is_true(&self, section: &str, key: &str) -> bool {
        self.value(section, key).and_then(systemd_boolean) == Some(true)
    }

    /// The values of a setting that repeats; an empty one discards those before it.
    pub fn values(&self, section: &str, key: &str) -> Vec<&str> {
        let mut values = Vec::new();
        for value in self.assignments(section, key) {
            if value.is_empty() { values.clear() } else { values.push(value) }
        }
        values
    }

    /// The units that any of `keys` names. Dependencies cannot be discarded.
    pub fn units(&self, section: &str, keys: &[&str]) -> Vec<UnitName> {
        let values = keys.iter().flat_map(|key| self.assignments(section, key));
        values.flat_map(str::split_whitespace).filter_map(|name| name.parse().ok()).collect()
    }

    /// A service that is inactive again once it has succeeded.
    pub fn is_transient_oneshot(&self) -> bool {
        self.value("Service", "Type") == Some("oneshot") && !self.is_true("Service", "RemainAfterExit")
    }
}

/// Trimmed lines with their numbers, less comments and blanks. A trailing backslash joins a line to the next.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines = Vec::new();
    let mut open: Option<(usize, String)> = None;
    for (number, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        if line.trim_start().starts_with(['#', ';']) {
            continue;
        }
        let (start, mut content) = open.take().unwrap_or((number, String::new()));
        content.push_str(line);
        if line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            content.pop();
            content.push(' ');
            open = Some((start, content));
        } else {
            lines.push((start, content));
        }
    }
    lines.extend(open);
    let trimmed = lines.into_iter().map(|(number, content)| (number, content.trim().to_owned()));
    trimmed.filter(|(_, content)| !content.is_empty()).collect()
}

/// Splits a command line at spaces, with quotes and C escapes undone. None if a quote is left open.
pub fn split_words(line: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = line.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => unescape(&mut bytes, word.get_or_insert_default()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            b' ' | b'\t' if quote.is_none() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.extend(word);
    quote.is_none().then(|| words.iter().map(|word| String::from_utf8_lossy(word).into_owned()).collect())
}

fn unescape(bytes: &mut std::str::Bytes<'_>, word: &mut Vec<u8>) {
    match bytes.next() {
        Some(b'n') => word.push(b'\n'),
        Some(b'r') => word.push(b'\r'),
        Some(b't') => word.push(b'\t'),
        Some(b's') => word.push(b' '),
        Some(b'x') => {
            let digits: String = bytes.clone().take(2).map(char::from).collect();
            match u8::from_str_radix(&digits, 16) {
                Ok(byte) => {
                    word.push(byte);
                    bytes.nth(1);
                }
                Err(_) => word.extend(b"\\x"),
            }
        }
        Some(byte @ (b'\\' | b'"' | b'\'' | b';')) => word.push(byte),
        other => word.extend([b'\\'].into_iter().chain(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn continuations_join_across_comments() {
        let file = UnitFile::parse("[Service]\nExecStart=/bin/a \\\n# note\n  b\nType = oneshot\nwhat\n");
        assert_eq!(split_words(file.value("Service", "ExecStart").unwrap()).unwrap(), ["/bin/a", "b"]);
        assert_eq!(file.value("Service", "Type"), Some("oneshot"));
        assert_eq!(file.stray_lines, [5]);
    }

    #[test]
    fn a_drop_in_resets_a_list_but_not_a_dependency() {
        let mut file = UnitFile::parse("[Unit]\nAfter=a.service\n[Service]\nExecStart=/a\n");
        file.append("[Unit]\nAfter=\n[Service]\nExecStart=\nExecStart=/b\n");
        assert_eq!(file.values("Service", "ExecStart"), ["/b"]);
        assert_eq!(file.units("Unit", &["After"]), [UnitName::fixed("a.service")]);
    }

    #[test]
    fn words_lose_their_quotes_and_escapes() {
        assert_eq!(split_words(r#"a "b c" 'd"e' "" \x41\n"#).unwrap(), ["a", "b c", "d\"e", "", "A\n"]);
        assert_eq!(split_words("a \"b"), None);
    }
}
