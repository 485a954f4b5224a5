//! Finds where a parsed file has the values of keys that hold secrets.
//!
//! A file that has errors may be valid YAML and still have a secret outside its key: under a misspelt key, or after a
//! line that is wrongly indented. So unknown keys beside a secret are treated as part of it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use nodeup_render::nearest;
use nodeup_types::{Position, ends_like_a_secret};

use super::grid::Grid;
use crate::document::KEY_NAMES;
use crate::yaml::{Node, Pair, Value};

/// These hold a secret even when they are misspelt.
const SECRET_KEYS: [&str; 4] = ["base64", "bootstrapToken", "content", "kubeconfig"];
/// These hold one only by their exact names, since other programs have many keys that resemble them.
const EXACT_SECRET_KEYS: [&str; 3] = ["client", "headers", "value"];
/// These only resemble the keys of secrets. `authorization` is a section of the kubelet's config.
const PUBLIC_KEYS: [&str; 4] = ["authorization", "nodeConfig", "NodeConfig", "secret"];
/// The keys of a source that say where a secret is, and hold none.
const REFERENCES: [&str; 5] = ["env", "exec", "file", "sha256", "urls"];
/// Beside a secret, an unknown key of this length is taken for a part of the secret.
const LONG_KEY: usize = 20;

#[derive(Default)]
pub(super) struct SecretValues {
    /// For each offset in the grid, whether it is part of a secret.
    pub(super) is_secret: Vec<bool>,
    /// Where each scalar ends, by its own start and by the start of its key.
    pub(super) ends: HashMap<usize, usize>,
    /// Where the values of the dialect's own `secret` key start, if they are short enough for a boolean.
    pub(super) flags: HashSet<usize>,
}

struct Search<'a> {
    found: SecretValues,
    grid: &'a Grid,
    public_contents: &'a HashSet<Position>,
    is_handwritten: bool,
    keys: HashSet<usize>,
    /// The start of the last secret, if it spans lines or is empty and no known key has come since.
    unfinished: Option<Position>,
    document_start: Position,
}

impl SecretValues {
    pub(super) fn find(
        grid: &Grid,
        documents: &[Node],
        public_contents: &HashSet<Position>,
        is_handwritten: bool,
    ) -> Self {
        let mut search = Search {
            found: Self { is_secret: vec![false; grid.ascii.len()], ..Self::default() },
            grid,
            public_contents,
            is_handwritten,
            keys: HashSet::new(),
            unfinished: None,
            document_start: Position::default(),
        };
        for document in documents {
            search.document_start = document.start;
            search.visit(document, false);
        }
        search.visit_keys_in_text();
        search.found
    }
}

impl Search<'_> {
    fn span(&self, start: Position, end: Position) -> Range<usize> {
        self.grid.offset(start)..self.grid.offset(end.max(start))
    }

    fn mark(&mut self, range: Range<usize>) {
        self.found.is_secret[range].fill(true);
    }

    fn visit(&mut self, node: &Node, is_secret: bool) {
        if let Some(text) = node.text() {
            let span = self.span(node.start, node.end);
            self.found.ends.insert(span.start, span.end);
            if is_secret || self.unfinished.is_some() || (node.is_plain() && has_lost_its_colon(text)) {
                self.mark(span);
            } else {
                self.visit_login_tables(span);
            }
        }
        node.items().iter().for_each(|item| self.visit(item, is_secret));
        let is_file = self.is_handwritten && (node.get("path").is_some() || node.get("secret").is_some());
        let lacks_content = is_file && node.get("content").is_none();
        let (mut secret_line, mut valueless_key) = (None, "");
        for pair in node.pairs() {
            // In braces, a comma splits an unquoted secret or its key, and each half becomes a key.
            let is_split_key = !valueless_key.is_empty() && is_secret_key(&format!("{valueless_key}{}", pair.key));
            let is_beside_secret = is_secret || secret_line == Some(pair.at.line) || lacks_content;
            let is_stray = self.visit_key(pair, is_beside_secret);
            let is_public = self.public_contents.contains(&pair.at) || (is_secret && REFERENCES.contains(&&*pair.key));
            if is_stray || (!is_public && (is_secret || is_split_key || is_secret_key(&pair.key))) {
                secret_line = Some(pair.end.line);
                self.visit_secret(pair);
            } else {
                self.visit(&pair.node, false);
                if is_file && pair.node.text().is_some() && !is_public {
                    // A file's content that is cut off from its key reads as more of the value before it.
                    let span = self.span(pair.node.start, pair.node.end);
                    let is_cut = |letter: char| letter == '\n' || (lacks_content && letter == ' ');
                    self.mark(
                        self.grid.ascii[span.clone()].find(is_cut).map_or(span.end, |at| span.start + at)..span.end,
                    );
                }
            }
            valueless_key = if matches!(pair.node.value, Value::Empty) { &pair.key } else { "" };
        }
    }

    /// Returns whether the key is an unknown one that may be part of a secret.
    fn visit_key(&mut self, pair: &Pair, is_beside_secret: bool) -> bool {
        let (whole, value) = (self.span(pair.at, pair.end), self.grid.offset(pair.node.start));
        let is_empty = matches!(pair.node.value, Value::Empty);
        let key = if is_empty || !whole.contains(&value) { whole.clone() } else { whole.start..value };
        let is_word = pair.key.chars().all(is_word_letter);
        if is_word {
            self.keys.insert(whole.start + usize::from(self.grid.ascii[whole.clone()].starts_with(['"', '\''])));
        }
        self.found.ends.insert(whole.start, if pair.node.text().is_some() { whole.end } else { key.end });
        if &*pair.key == "secret" && pair.node.text().is_some_and(|text| text.len() <= "false".len()) {
            self.found.flags.insert(value);
        }
        let is_suspect = is_beside_secret || self.unfinished.is_some() || has_lost_its_colon(&pair.key);
        if !is_suspect || KEY_NAMES.contains(&*pair.key) || resembles(&pair.key, KEY_NAMES.iter().copied()) {
            self.unfinished = None;
            return false;
        }
        let follows_document_marker = self.unfinished.is_some_and(|start| start < self.document_start);
        if is_empty || !is_word || follows_document_marker || (self.is_handwritten && pair.key.len() >= LONG_KEY) {
            self.mark(key);
        }
        true
    }

    fn visit_secret(&mut self, pair: &Pair) {
        self.visit(&pair.node, true);
        if !self.is_handwritten || matches!(pair.node.value, Value::Map(_) | Value::List(_)) {
            return;
        }
        if pair.end.line > pair.at.line || matches!(pair.node.value, Value::Empty) {
            self.unfinished.get_or_insert(pair.at);
        }
        // An unquoted `#` turns the rest of a secret into a comment.
        let (text, mut end) = (&self.grid.ascii, self.grid.offset(pair.end));
        loop {
            let start = text.len() - text[end..].trim_start_matches([':', ' ', '\n']).len();
            if !text[start..].starts_with('#') || self.found.is_secret[start] {
                break;
            }
            end = self.grid.line_around(start).end;
            self.mark(start..end);
        }
    }

    /// In containerd's TOML, everything in an `auth` table is secret, however its keys are spelt.
    fn visit_login_tables(&mut self, scalar: Range<usize>) {
        let mut end = scalar.start;
        for (index, table) in self.grid.ascii[scalar].split_inclusive("[plugins.").enumerate() {
            end += table.len();
            let header = table.split_once(if index == 0 { ".auth]" } else { ".auth" });
            if let Some((_, keys)) = header {
                let keys = keys.strip_prefix(']').unwrap_or(keys);
                let start = end - keys.len();
                self.mark(start..start + keys.trim_end_matches("[plugins.").len());
            }
        }
    }

    /// A script, TOML or a comment has keys that the tree lacks.
    fn visit_keys_in_text(&mut self) {
        let text = &self.grid.ascii;
        // Between two quoted words, a space may be all that is left of the `=`.
        let is_assignment = |at: usize, byte: u8| {
            matches!(byte, b':' | b'=') || (byte == b' ' && text[..at].ends_with('"') && text[at..].starts_with(" \""))
        };
        for (at, _) in text.bytes().enumerate().filter(|(at, byte)| is_assignment(*at, *byte)) {
            let (before, key) = split_last_word(text[..at].trim_end_matches(['"', '\'', '\\', ' ', '\t']));
            if self.found.is_secret[at] || key.is_empty() || self.keys.contains(&before.len()) {
                continue;
            }
            let is_header = key == "authorization" && text[at..].starts_with('=');
            let first_half = split_last_word(&before[..before.len().saturating_sub(1)]).1;
            if is_header || is_secret_key(key) || "password".strip_suffix(key) == Some(first_half) {
                let end = self.end_of_value(before.len(), at + 1);
                self.mark(at + 1 + usize::from(text[at + 1..end].starts_with(' '))..end);
            }
        }
    }

    /// A value in a text ends with its line, unless it opens a block, a quote or a brace there.
    fn end_of_value(&self, key: usize, value: usize) -> usize {
        let (text, line) = (&self.grid.ascii, self.grid.line_around(key));
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '#', '-']).len();
        let (depth, rest) = (indent(&text[line.clone()]), text[value..line.end].trim());
        let is_open =
            rest.matches(['"', '\'']).count() % 2 == 1 || rest.matches('{').count() > rest.matches('}').count();
        let least_indent = match rest.trim_end_matches(['-', '+']) {
            _ if is_open && key <= line.start + depth + 1 => depth,
            "" | "|" | ">" | "{" | "[" => depth + 1,
            _ => return line.end,
        };
        let belongs = |next: &&str| next.trim().is_empty() || indent(next) >= least_indent;
        line.end + text[line.end..].split_inclusive('\n').take_while(belongs).map(str::len).sum::<usize>()
    }
}

fn split_last_word(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(is_word_letter).len())
}

fn is_secret_key(key: &str) -> bool {
    let is_misspelt = || !KEY_NAMES.contains(key) && resembles(key, SECRET_KEYS);
    !PUBLIC_KEYS.contains(&key)
        && (ends_like_a_secret(key) || SECRET_KEYS.contains(&key) || EXACT_SECRET_KEYS.contains(&key) || is_misspelt())
}

/// Whether a text is a secret's key and its value with no colon between them.
fn has_lost_its_colon(text: &str) -> bool {
    text.split_once([' ', '"', '\'']).is_some_and(|(first, _)| is_secret_key(first))
}

/// This may run for each line of a large file, so words with quite other letters are ruled out first.
fn resembles<'a>(word: &str, keys: impl IntoIterator<Item = &'a str>) -> bool {
    let letters = |word: &str| word.bytes().fold(0u32, |set, byte| set | 1 << (byte % 32));
    let is_close = |key: &&str| key.len().abs_diff(word.len()) <= 3 && (letters(key) ^ letters(word)).count_ones() <= 4;
    let mut close = keys.into_iter().filter(is_close).peekable();
    close.peek().is_some() && nearest(word, close).is_some()
}

fn is_word_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '-'
}
