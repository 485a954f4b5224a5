//! Builds the tree from the parser's events, within the limits on size and nesting.

use std::collections::HashMap;
use std::rc::Rc;

use nodeup_types::{Invalid, Origin, Position, Problems, Severity};
use serde_saphyr::granit_parser::{self as granit, Event, Marker, Parser, ScalarStyle, Span, Tag};

use super::explain::{explain, no_break_space};
use super::limits::{Budget, DEEPEST};
use super::{Node, Pair, Style, Value};

/// YAML's own limit for a key in a block. Each problem beneath a key holds a copy of it.
const LONGEST_KEY: usize = 1024;

type SyntaxError = (Position, Invalid);

/// A node with what one more copy of it would cost.
#[derive(Clone)]
struct Anchored {
    node: Node,
    cost: Budget,
    depth: usize,
}

struct Child {
    node: Node,
    /// Where its own text ends, which for an alias is not where the node does. None if nothing was written.
    end: Option<Position>,
}

struct Collection {
    is_map: bool,
    anchor: usize,
    start: Position,
    /// A map's keys and values alternate.
    children: Vec<Child>,
    spent_before: Budget,
    depth: usize,
}

/// What becomes of a key that a map has twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeats {
    Refused,
    /// Both pairs are kept, for a reader to whom the last one counts.
    Kept,
}

struct Builder<'a> {
    file: u32,
    repeats: Repeats,
    budget: &'a mut Budget,
    problems: &'a mut Problems,
    anchors: HashMap<usize, Anchored>,
    open: Vec<Collection>,
    documents: Vec<Node>,
    /// Reported only if the whole file parses, since until then a key may be a piece of a secret.
    repeated: Vec<(Position, Rc<str>, u32)>,
}

pub(crate) struct Parsed {
    pub(crate) documents: Vec<Node>,
    /// The keys that were refused because their map already had them.
    pub(crate) repeated_keys: Vec<Rc<str>>,
}

/// Returns None, with the error recorded, if the text is not YAML or is past a limit.
pub(crate) fn parse(
    repeats: Repeats,
    text: &str,
    file: u32,
    budget: &mut Budget,
    problems: &mut Problems,
) -> Option<Parsed> {
    let mut builder = Builder {
        file,
        repeats,
        budget,
        problems,
        anchors: HashMap::new(),
        open: Vec::new(),
        documents: Vec::new(),
        repeated: Vec::new(),
    };
    let options =
        granit::options! { emit_comments: false, flow_nesting_limit: DEEPEST, block_nesting_limit: DEEPEST + 1 };
    let outcome = Parser::new_from_str_with_options(text, options).try_for_each(|next| match next {
        Ok((event, span)) => builder.accept(event, span),
        Err(error) => Err((builder.position(error.marker()), explain(&error, text))),
    });
    if let Err((position, invalid)) = outcome {
        builder.problems.add(Severity::Error, &Origin::at(position), invalid);
        return None;
    }
    for (position, key, line) in &builder.repeated {
        let cause = format!("the key `{key}` is repeated; it is also on line {line}");
        builder.problems.error(&Origin::at(*position), cause, "keep one, or start a new layer with `---`");
    }
    let repeated_keys = builder.repeated.into_iter().map(|(_, key, _)| key).collect();
    Some(Parsed { documents: builder.documents, repeated_keys })
}

impl Builder<'_> {
    fn position(&self, marker: &Marker) -> Position {
        Position { file: self.file, line: marker.line() as u32, column: marker.col() as u32 + 1 }
    }

    fn accept(&mut self, event: Event<'_>, span: Span) -> Result<(), SyntaxError> {
        let (start, end) = (self.position(&span.start), self.position(&span.end));
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = is_text_tag(tag.as_deref()).map_err(|invalid| (start, invalid))?;
                let cost = Budget { nodes: 1, bytes: value.len() };
                let value = match (style, &*value) {
                    (ScalarStyle::Plain { implicit: true, .. }, _) => Value::Empty,
                    (ScalarStyle::Plain { .. }, "null" | "Null" | "NULL" | "~") if !is_text => Value::Null,
                    (ScalarStyle::Plain { .. }, text) if !is_text => Value::Scalar(text.into(), Style::Plain),
                    (ScalarStyle::Literal { .. }, text) => Value::Scalar(text.into(), Style::Literal),
                    (_, text) => Value::Scalar(text.into(), Style::Quoted),
                };
                self.spend(cost, 0, start)?;
                let written = (!matches!(value, Value::Empty)).then_some(end);
                self.add(anchor_id, Anchored { node: Node { value, start, end }, cost, depth: 0 }, written);
            }
            Event::Alias { anchor_id, .. } => {
                let inside_itself = || (start, Invalid::new("this alias is inside its own anchor", "remove it"));
                let anchored = self.anchors.get(&anchor_id).cloned().ok_or_else(inside_itself)?;
                self.spend(anchored.cost, anchored.depth, start)?;
                self.add(0, anchored, Some(end));
            }
            Event::SequenceStart { anchor_id, tag, .. } | Event::MappingStart { anchor_id, tag, .. } => {
                is_text_tag(tag.as_deref()).map_err(|invalid| (start, invalid))?;
                let spent_before = *self.budget;
                self.spend(Budget { nodes: 1, bytes: 0 }, 1, start)?;
                self.open.push(Collection {
                    is_map,
                    anchor: anchor_id,
                    start,
                    children: Vec::new(),
                    spent_before,
                    depth: 1,
                });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Collection { is_map, anchor, start, children, spent_before, depth }) = self.open.pop() else {
                    return Ok(());
                };
                // The end of a block has no text of its own, and is reported at whatever follows it.
                let last_written = children.iter().rev().find_map(|child| child.end);
                let end = if span.is_empty() { last_written.unwrap_or(end) } else { end };
                let value = if is_map {
                    Value::Map(Rc::new(self.pairs(&children)?))
                } else {
                    Value::List(Rc::new(children.into_iter().map(|child| child.node).collect()))
                };
                let cost = Budget {
                    nodes: self.budget.nodes - spent_before.nodes,
                    bytes: self.budget.bytes - spent_before.bytes,
                };
                self.add(anchor, Anchored { node: Node { value, start, end }, cost, depth }, Some(end));
            }
            _ => {}
        }
        Ok(())
    }

    fn spend(&mut self, cost: Budget, depth: usize, at: Position) -> Result<(), SyntaxError> {
        self.budget.spend(cost, self.open.len() + depth).map_err(|invalid| (at, invalid))
    }

    fn add(&mut self, anchor: usize, anchored: Anchored, end: Option<Position>) {
        if anchor != 0 {
            self.anchors.insert(anchor, anchored.clone());
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(anchored.depth + 1);
                parent.children.push(Child { node: anchored.node, end });
            }
            None => self.documents.push(anchored.node),
        }
    }

    /// A map's own pairs, then those that `<<` brings in and it does not override.
    fn pairs(&mut self, children: &[Child]) -> Result<Vec<Pair>, SyntaxError> {
        let (mut pairs, mut inherited) = (Vec::new(), Vec::new());
        let mut lines: HashMap<Rc<str>, u32> = HashMap::new();
        for [Child { node: key, end: key_end }, Child { node, end }] in children.as_chunks::<2>().0 {
            let Value::Scalar(name, style) = &key.value else {
                let remedy = "quote a value that starts with `{{`, and fill in any template before nodeup reads it";
                return Err((key.start, Invalid::new(format!("a key is text, but this is {}", key.kind()), remedy)));
            };
            if name.starts_with('\u{a0}') && *style == Style::Plain {
                return Err((key.start, no_break_space()));
            }
            if name.len() > LONGEST_KEY {
                let cause = format!("this key is over the limit of {LONGEST_KEY} bytes");
                return Err((key.start, Invalid::new(cause, "check the quotes around it")));
            }
            if &**name == "<<" && *style == Style::Plain {
                let maps =
                    if let Value::List(maps) = &node.value { maps.as_slice() } else { std::slice::from_ref(node) };
                if !maps.iter().all(|map| matches!(map.value, Value::Map(_))) {
                    self.problems.error(&Origin::at(key.start), "`<<` merges only maps", "give it an alias of a map");
                }
                inherited.extend(maps.iter().flat_map(Node::pairs));
            } else if let Some(line) = lines.insert(name.clone(), key.start.line)
                && self.repeats == Repeats::Refused
            {
                self.repeated.push((key.start, name.clone(), line));
            } else {
                let end = end.or(*key_end).unwrap_or(key.end);
                pairs.push(Pair { key: name.clone(), at: key.start, end, node: node.clone() });
            }
        }
        pairs.extend(inherited.into_iter().filter(|pair| lines.insert(pair.key.clone(), 0).is_none()).cloned());
        Ok(pairs)
    }
}

/// Other tools give meaning to tags such as `!Ref`; dropping one in silence would change the value.
fn is_text_tag(tag: Option<&Tag>) -> Result<bool, Invalid> {
    let Some(tag) = tag else { return Ok(false) };
    match tag.core_suffix() {
        Some(suffix @ ("str" | "int" | "float" | "bool" | "null" | "map" | "seq")) => Ok(suffix == "str"),
        _ => Err(Invalid::new("nodeup reads no YAML tags", "remove the tag, or quote a value that starts with `!`")),
    }
}
