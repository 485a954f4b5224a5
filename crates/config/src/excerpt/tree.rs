//! What a file's tree says of its secrets.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use nodeup_types::Position;

use super::spelling::{is_our_key, is_secret_key, is_word};
use crate::yaml::{Node, Value};

/// The keys of a source that say where a secret is, and hold none.
const REFERENCES: [&str; 5] = ["env", "exec", "file", "sha256", "urls"];

/// Empty for a file that could not be parsed.
#[derive(Default)]
pub(super) struct Survey {
    secrets: Vec<Range<Position>>,
    /// Those that are one word.
    keys: HashSet<Position>,
    /// Keys that are named like a secret's, or lie beneath one, but hold none.
    harmless_keys: HashSet<Position>,
    /// For each scalar of several lines, by its start.
    last_lines: HashMap<Position, u32>,
    /// For each scalar of one line, the column after it, by its start and by that of its key.
    ends: HashMap<Position, u32>,
}

impl Survey {
    pub(super) fn new(documents: &[Node], public_contents: &HashSet<Position>) -> Self {
        let mut survey = Self { harmless_keys: public_contents.clone(), ..Self::default() };
        documents.iter().for_each(|document| survey.walk(document, false));
        survey
    }

    fn walk(&mut self, node: &Node, is_secret: bool) {
        if node.text().is_some() {
            self.secrets.extend(is_secret.then_some(node.start..node.end));
            self.last_lines.extend((node.end.line > node.start.line).then_some((node.start, node.end.line)));
            self.ends.extend((node.end.line == node.start.line).then_some((node.start, node.end.column)));
        }
        node.items().iter().for_each(|item| self.walk(item, is_secret));
        let mut secret_line = None;
        for pair in node.pairs() {
            if pair.key.chars().all(is_word) {
                self.keys.insert(pair.at);
            } else {
                self.last_lines.insert(pair.at, pair.end.line.min(pair.node.start.line).max(pair.at.line));
            }
            let is_reference = is_secret && REFERENCES.contains(&&*pair.key);
            self.harmless_keys.extend(is_reference.then_some(pair.at));
            let holds_secret = !self.harmless_keys.contains(&pair.at) && (is_secret || is_secret_key(&pair.key));
            // In braces, a comma splits an unquoted secret, and its other half becomes a key.
            let is_stray = (is_secret || secret_line == Some(pair.at.line)) && !is_our_key(&pair.key);
            if is_stray && (matches!(pair.node.value, Value::Empty) || !pair.key.chars().all(is_word)) {
                self.secrets.push(pair.at..pair.end);
            }
            if holds_secret {
                secret_line = Some(pair.end.line);
            }
            self.walk(&pair.node, holds_secret || is_stray);
            let end = self.ends.get(&pair.node.start).filter(|_| pair.node.start.line == pair.at.line);
            self.ends.extend(end.map(|end| (pair.at, *end)));
        }
    }

    pub(super) fn is_key(&self, at: Position) -> bool {
        self.keys.contains(&at)
    }

    pub(super) fn is_harmless_key(&self, at: Position) -> bool {
        self.harmless_keys.contains(&at)
    }

    pub(super) fn last_line_of(&self, at: Position) -> u32 {
        self.last_lines.get(&at).copied().unwrap_or(at.line)
    }

    /// The columns, from 0, of the one-line value at a position, with its key if it starts there.
    pub(super) fn extent_of(&self, at: Position) -> Option<Range<usize>> {
        Some(at.column as usize - 1..*self.ends.get(&at)? as usize - 1)
    }

    /// The columns of a line, from 0, that secrets cover.
    pub(super) fn masks(&self, line: u32) -> impl Iterator<Item = Range<usize>> {
        let column = move |at: Position, other| if at.line == line { at.column as usize - 1 } else { other };
        let covering = self.secrets.iter().filter(move |span| (span.start.line..=span.end.line).contains(&line));
        covering.map(move |span| column(span.start, 0)..column(span.end, usize::MAX))
    }
}
