//! The parts of a config that belong to another program.

use nodeup_render::settings::{Data, Fields};
use nodeup_types::{Located, Origin};

use crate::field::{Field, origin_of, pairs};
use crate::findings::Findings;
use crate::shape::Shape;
use crate::yaml::{Node, Value};

/// A document of another program's, typed as Kubernetes' YAML reader would type it.
impl Field for Fields {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        pairs(node, origin, problems).map(|_| fields(node, origin))
    }

    fn shape() -> Shape {
        Shape::Map(Box::new(Shape::Any))
    }
}

fn fields(node: &Node, parent: &Origin) -> Fields {
    let written = node.pairs().iter().filter(|pair| !matches!(pair.node.value, Value::Empty));
    written.map(|pair| (pair.key.to_string(), data(&pair.node, pair.origin(parent)))).collect()
}

pub(crate) fn data(node: &Node, origin: Origin) -> Located<Data> {
    let value = match &node.value {
        Value::Empty | Value::Null => Data::Null,
        Value::Scalar(text, _) => {
            let typed = if node.is_plain() { node.boolean().map(Into::into).or_else(|| number(text)) } else { None };
            Data::Scalar { text: text.to_string(), value: typed.unwrap_or_else(|| (**text).into()) }
        }
        Value::List(items) | Value::Fragments(items) => {
            let item = |(index, item)| data(item, origin_of(item, format!("{}[{index}]", origin.key)));
            Data::List(items.iter().enumerate().map(item).collect())
        }
        Value::Map(_) => Data::Map(fields(node, &origin)),
    };
    Located { value, origin }
}

fn number(text: &str) -> Option<serde_json::Value> {
    let text =
        Some(text).filter(|text| text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)))?;
    let text = text.replace('_', "");
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.as_str()), |digits| (-1, digits));
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let integer =
        prefixes.iter().find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    let unsigned = || text.parse::<u64>().ok().map(Into::into);
    let float = || serde_json::Number::from_f64(text.parse().ok()?).map(Into::into);
    integer.and_then(|integer| integer.checked_mul(sign)).map(Into::into).or_else(unsigned).or_else(float)
}
