//! Where in a file's text a change goes, and what it looks like there.

use std::ops::Range;

use nodeup_types::Position;

use super::new_value::{Layout, NewValue};
use crate::text::BYTE_ORDER_MARK;
use crate::yaml::emit::quoted;
use crate::yaml::{Node, Pair, Value};

/// Bytes, and the text to put in their place.
pub(super) type Splice = (Range<usize>, String);

/// A file as it was saved, whose positions are those of its normalized text.
pub(super) struct SavedText<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    layout: Layout<'a>,
}

impl<'a> SavedText<'a> {
    pub(super) fn new(text: &'a str, document: &Node) -> Self {
        let ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let starts = [0].into_iter().chain(ends.map(|(at, _)| at + 1));
        let line_starts = starts.map(|at| text.len() - text[at..].trim_start_matches(BYTE_ORDER_MARK).len()).collect();
        let first_end = text.find(['\n', '\r']).map_or("", |at| &text[at..]);
        let newline = ["\r\n", "\r"].into_iter().find(|end| first_end.starts_with(end)).unwrap_or("\n");
        let mut saved = Self { text, line_starts, layout: Layout { is_json: false, newline, step: "  " } };

        let first_key = document.pairs().first().map(|pair| saved.rest(pair.at));
        saved.layout.is_json = saved.is_flow(document) && first_key.is_some_and(|key| key.starts_with('"'));
        let step = |pair: &Pair| saved.indent(pair.node.pairs().first()?.at)?.strip_prefix(saved.indent(pair.at)?);
        saved.layout.step = document.pairs().iter().filter_map(step).find(|step| !step.is_empty()).unwrap_or("  ");
        saved
    }

    fn line_start(&self, at: Position) -> usize {
        self.line_starts.get(at.line as usize - 1).copied().unwrap_or(self.text.len())
    }

    fn offset(&self, at: Position) -> usize {
        let start = self.line_start(at);
        self.text[start..].char_indices().nth(at.column as usize - 1).map_or(self.text.len(), |(at, _)| start + at)
    }

    /// From a position to the end of its line.
    fn rest(&self, at: Position) -> &'a str {
        self.text[self.offset(at)..].split(['\n', '\r']).next().unwrap_or_default()
    }

    fn line_end(&self, at: Position) -> usize {
        self.offset(at) + self.rest(at).len()
    }

    /// What comes before a position in its line, if that is only indentation.
    fn indent(&self, at: Position) -> Option<&'a str> {
        Some(&self.text[self.line_start(at)..self.offset(at)]).filter(|before| before.trim().is_empty())
    }

    pub(super) fn is_flow(&self, map: &Node) -> bool {
        self.rest(map.start).starts_with('{')
    }

    /// Adds a pair to a map: after one of its pairs, or else as its first.
    pub(super) fn insert(&self, map: &Node, after: Option<&Pair>, key: &str, value: &NewValue) -> Vec<Splice> {
        let newline = self.layout.newline;
        if !self.is_flow(map) {
            let indent = " ".repeat(map.start.column as usize - 1);
            let pair = format!("{indent}{key}:{}", self.layout.block(value, &indent));
            return vec![match after.map(|after| after.end) {
                // A `|` block ends at the start of the next line.
                Some(end) if self.indent(end).is_some() => put(self.line_start(end), pair + newline),
                Some(end) => put(self.line_end(end), format!("{newline}{pair}")),
                None => put(self.line_start(self.above_comments(map.start)), pair + newline),
            }];
        }
        let neighbour = after.or(map.pairs().first());
        let indent = neighbour.and_then(|pair| self.indent(pair.at));
        let pair = self.layout.flow_pair(key, value, indent);
        let gap = indent.map_or(" ".into(), |indent| format!("{newline}{indent}"));
        let Some(after) = after else {
            return vec![match neighbour {
                Some(first) => put(self.offset(first.at), format!("{pair},{gap}")),
                None => put(self.offset(map.start) + 1, pair),
            }];
        };
        let end = self.offset(after.end);
        // A comment stays on the line of the pair that it is about.
        let rest = self.rest(after.end).trim_start();
        match rest.strip_prefix(',') {
            _ if indent.is_none() || !rest.trim_start_matches([',', ' ']).starts_with('#') => {
                vec![put(end, format!(",{gap}{pair}"))]
            }
            Some(_) => vec![put(self.line_end(after.end), format!("{gap}{pair},"))],
            None => vec![put(end, ",".into()), put(self.line_end(after.end), gap + &pair)],
        }
    }

    fn above_comments(&self, at: Position) -> Position {
        let lines = (1..at.line).rev().map(|line| Position { line, column: 1, ..at });
        lines.take_while(|line| self.rest(*line).trim_start().starts_with('#')).last().unwrap_or(at)
    }

    /// Gives a new value to a pair that has a scalar, or none.
    pub(super) fn replace(&self, map: &Node, pair: &Pair, value: &NewValue) -> Vec<Splice> {
        let end = self.offset(pair.end);
        let old = match pair.node.value {
            Value::Empty => {
                let colon = end + self.rest(pair.end).find(':').map_or(0, |at| at + 1);
                colon..colon
            }
            _ => self.offset(pair.node.start)..end,
        };
        let space = if old.is_empty() { " " } else { "" };
        let text = match (value, self.text[old.clone()].chars().next()) {
            (NewValue::Text(text), Some('"')) => quoted(text),
            (NewValue::Text(text), Some('\'')) => format!("'{}'", text.replace('\'', "''")),
            (NewValue::Map(_), _) if !self.is_flow(map) => {
                let lines = self.layout.block(value, &" ".repeat(map.start.column as usize - 1));
                let start = self.text[..old.start].trim_end_matches(' ').len();
                return vec![(start..old.end, String::new()), put(self.line_end(pair.end), lines)];
            }
            _ => self.layout.flow(value, self.indent(pair.at)),
        };
        vec![(old, format!("{space}{text}"))]
    }

    /// Takes a pair out of a map that has others.
    pub(super) fn remove(&self, map: &Node, pair: &Pair) -> Vec<Splice> {
        let (start, end) = (self.offset(pair.at), self.offset(pair.end));
        let rest = self.rest(pair.end);
        let comma = if self.is_flow(map) { rest.trim_start().strip_prefix(',') } else { None };
        let rest = comma.unwrap_or(rest).trim_start();
        let mut splices = Vec::new();
        if self.is_flow(map) && comma.is_none() {
            let before = map.pairs().iter().take_while(|other| other.at < pair.at).last();
            let comma = before.and_then(|before| Some(self.offset(before.end) + self.rest(before.end).find(',')?));
            splices.extend(comma.map(|at| (at..at + 1, String::new())));
        }
        let range = match self.indent(pair.at) {
            Some(_) if rest.is_empty() => self.text[..start].trim_end().len()..self.line_end(pair.end),
            None if comma.is_none() => self.text[..start].trim_end().len()..end,
            _ => start..self.line_end(pair.end) - rest.len(),
        };
        splices.push((range, String::new()));
        splices
    }
}

fn put(at: usize, text: String) -> Splice {
    (at..at, text)
}
