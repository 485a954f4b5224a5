//! Changes one value of a YAML or JSON file, and leaves every other byte as it is.
//!
//! YAML has too many forms to get each right by construction. So each change is read back, and refused unless the
//! file then means what it did before but for that one value.

mod new_value;
mod splice;

use std::mem::discriminant;

use nodeup_types::{Invalid, Problems};

pub(crate) use self::new_value::NewValue;
use self::splice::{SavedText, Splice};
use super::{Budget, Node, Pair, Repeats, parse};
use crate::text::normalize;

pub(crate) struct Editor {
    pub(crate) text: String,
    documents: Vec<Node>,
}

impl Editor {
    pub(crate) fn new(text: String) -> Option<Self> {
        let mut problems = Problems::default();
        let documents = parse(Repeats::Refused, &normalize(&text), 0, &mut Budget::default(), &mut problems)?.documents;
        (!problems.has_errors()).then_some(Self { text, documents })
    }

    /// Makes the maps that lead to the value. A new key follows the last of `order` that precedes it there;
    /// one that is not in `order` comes last.
    pub(crate) fn set(
        &mut self,
        document: usize,
        path: &[&str],
        value: NewValue,
        order: &[&str],
    ) -> Result<(), Invalid> {
        let (map, depth) = self.deepest_map(document, path)?;
        let (key, saved) = (path[depth], SavedText::new(&self.text, &self.documents[document]));
        let value = value.beneath(&path[depth + 1..]);
        let splices = match map.pair(key) {
            Some(pair) if value.equals(&pair.node) => return Ok(()),
            Some(pair) if !is_own(map, pair) => return Err(comes_from_anchor(&path[..=depth])),
            Some(pair) => saved.replace(map, pair, &value),
            None => {
                let earlier = order.iter().position(|name| *name == key).map(|at| &order[..at]);
                let mut own = map.pairs().iter().filter(|pair| pair.at >= map.start);
                let after = own.rfind(|pair| earlier.is_none_or(|earlier| earlier.contains(&&*pair.key)));
                saved.insert(map, after, key, &value)
            }
        };
        self.commit(splices, document, &path[..=depth], Some(&value))
    }

    pub(crate) fn remove(&mut self, document: usize, path: &[&str]) -> Result<(), Invalid> {
        let (map, depth) = self.deepest_map(document, path)?;
        let Some(pair) = map.pair(path[depth]) else { return Ok(()) };
        if depth + 1 < path.len() {
            return Ok(());
        }
        if !is_own(map, pair) {
            return Err(comes_from_anchor(path));
        }
        let splices = SavedText::new(&self.text, &self.documents[document]).remove(map, pair);
        self.commit(splices, document, path, None)
    }

    /// The last map on the way to a key, and how many keys lead to it.
    fn deepest_map(&self, document: usize, path: &[&str]) -> Result<(&Node, usize), Invalid> {
        let mut map = self.documents.get(document).ok_or_else(|| cannot_write(path))?;
        for (depth, key) in path[..path.len() - 1].iter().enumerate() {
            match map.pair(key).filter(|pair| matches!(pair.node.value, super::Value::Map(_))) {
                Some(pair) if is_own(map, pair) => map = &pair.node,
                Some(_) => return Err(comes_from_anchor(&path[..=depth])),
                None => return Ok((map, depth)),
            }
        }
        Ok((map, path.len() - 1))
    }

    fn commit(
        &mut self,
        splices: Vec<Splice>,
        document: usize,
        path: &[&str],
        value: Option<&NewValue>,
    ) -> Result<(), Invalid> {
        let (mut text, mut copied) = (String::new(), 0);
        for (range, new) in splices {
            text.extend([self.text.get(copied..range.start).ok_or_else(|| cannot_write(path))?, &new]);
            copied = range.end;
        }
        let edited = Self::new(text + &self.text[copied..]).ok_or_else(|| cannot_write(path))?;
        let written = edited.documents.get(document).and_then(|top| path.iter().try_fold(top, |map, key| map.get(key)));
        let has_value = value.map_or(written.is_none(), |value| written.is_some_and(|node| value.equals(node)));
        let mut both = self.documents.iter().zip(&edited.documents).enumerate();
        let keeps_the_rest = self.documents.len() == edited.documents.len()
            && both.all(|(at, (old, new))| is_same(old, new, if at == document { path } else { &[] }));
        if !has_value || !keeps_the_rest {
            return Err(cannot_write(path));
        }
        *self = edited;
        Ok(())
    }
}

/// A pair that `<<` brought in, and a value that is an alias, have their text further up.
fn is_own(map: &Node, pair: &Pair) -> bool {
    pair.at >= map.start && pair.node.start >= pair.at
}

/// Whether two trees mean the same, but for the value at a path.
fn is_same(old: &Node, new: &Node, except: &[&str]) -> bool {
    fn others<'a>(node: &'a Node, except: &[&str]) -> Vec<&'a Pair> {
        node.pairs().iter().filter(|pair| except != [&*pair.key]).collect()
    }
    let (old_pairs, new_pairs) = (others(old, except), others(new, except));
    discriminant(&old.value) == discriminant(&new.value)
        && (old.text(), old.is_plain()) == (new.text(), new.is_plain())
        && (old.items().len(), old_pairs.len()) == (new.items().len(), new_pairs.len())
        && old.items().iter().zip(new.items()).all(|(old, new)| is_same(old, new, &[]))
        && old_pairs.iter().zip(new_pairs).all(|(old, new)| {
            old.key == new.key && is_same(&old.node, &new.node, except.strip_prefix(&[&*old.key]).unwrap_or_default())
        })
}

fn comes_from_anchor(path: &[&str]) -> Invalid {
    Invalid::new(
        format!("`{}` comes from a YAML anchor, which others may share", path.join(".")),
        "write it out in full",
    )
}

fn cannot_write(path: &[&str]) -> Invalid {
    let cause = format!("`{}` cannot be written without changing what the rest means", path.join("."));
    Invalid::new(cause, "write that section as plain `key: value` lines, with no anchor")
}
