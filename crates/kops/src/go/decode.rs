//! Decoding as `sigs.k8s.io/yaml` does it: names match in any case, null is the zero value, and a number or a
//! boolean may stand for text.

use std::collections::BTreeMap;

use nodeup_render::nearest;
use nodeup_render::settings::{Data, Fields};
use nodeup_types::{Located, Origin, Problems};
use serde_json::Value;

/// The remedy for a document that kOps cannot have written.
pub(crate) const AS_WRITTEN: &str = "use the file as kOps wrote it";

pub(crate) trait Decode: Default {
    /// Returns the zero value after an error, so that the other errors are found too.
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self;
}

/// Declares a struct with the name that each field has in a document.
/// What follows `ignores` are the fields that kOps has and a node does not use, or `..` for any.
macro_rules! go_struct {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $key:literal $field:ident: $type:ty,)* } $(ignores $ignored:literal)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        pub(crate) struct $name {
            $($(#[$note])* pub(crate) $field: $type,)*
        }

        impl $crate::go::Decode for $name {
            fn decode(
                data: &nodeup_types::Located<nodeup_render::settings::Data>,
                problems: &mut nodeup_types::Problems,
            ) -> Self {
                let mut decoded = Self::default();
                for (key, data) in $crate::go::fields(data, problems) {
                    match key {
                        $(_ if key.eq_ignore_ascii_case($key) => {
                            decoded.$field = $crate::go::Decode::decode(data, problems);
                        })*
                        _ => $crate::go::unknown_field(key, &data.origin, concat!($($key, " ",)* $($ignored)?), problems),
                    }
                }
                decoded
            }
        }
    };
}
pub(crate) use go_struct;

/// Warns, unless the key is among the words of `known`.
pub(crate) fn unknown_field(key: &str, origin: &Origin, known: &str, problems: &mut Problems) {
    if known.split_whitespace().any(|name| name == ".." || name.eq_ignore_ascii_case(key)) {
        return;
    }
    let remedy = nearest(key, known.split_whitespace())
        .map_or("if a newer kOps wrote it, look for a newer nodeup".into(), |meant| format!("did you mean {meant}?"));
    problems.warn(origin, "nodeup does not know this field, and ignores it", remedy);
}

pub(crate) fn fields<'a>(
    data: &'a Located<Data>,
    problems: &mut Problems,
) -> impl Iterator<Item = (&'a String, &'a Located<Data>)> + use<'a> {
    let fields: Option<&Fields> = match &data.value {
        Data::Map(fields) => Some(fields),
        _ => mismatch("a map", data, problems),
    };
    fields.into_iter().flatten()
}

pub(crate) fn field_named<'a>(data: &'a Located<Data>, name: &str) -> Option<&'a Located<Data>> {
    let Data::Map(fields) = &data.value else { return None };
    fields.iter().find_map(|(key, field)| key.eq_ignore_ascii_case(name).then_some(field))
}

pub(crate) fn to_json(data: &Data) -> Value {
    match data {
        Data::Null => Value::Null,
        Data::Scalar { value, .. } => value.clone(),
        Data::List(items) => items.iter().map(|item| to_json(item)).collect(),
        Data::Map(fields) => Value::Object(fields.iter().map(|(key, field)| (key.clone(), to_json(field))).collect()),
    }
}

fn mismatch<T: Default>(wanted: &str, data: &Located<Data>, problems: &mut Problems) -> T {
    let found = match &data.value {
        Data::Null => return T::default(),
        Data::Scalar { value: Value::Bool(_), .. } => "a boolean",
        Data::Scalar { value: Value::Number(_), .. } => "a number",
        Data::Scalar { .. } => "text",
        Data::List(_) => "a list",
        Data::Map(_) => "a map",
    };
    problems.error(&data.origin, format!("expected {wanted}, but this is {found}"), AS_WRITTEN);
    T::default()
}

impl Decode for String {
    /// A number that is not a small integer stays as written, where Go would round it: `1.30`, or a keypair's ID.
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        match &data.value {
            Data::Scalar { value, .. } if value.is_boolean() || value.is_i64() => value.to_string(),
            Data::Scalar { text, .. } => text.clone(),
            _ => mismatch("text", data, problems),
        }
    }
}

impl Decode for bool {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        match &data.value {
            Data::Scalar { value: Value::Bool(value), .. } => *value,
            _ => mismatch("true or false", data, problems),
        }
    }
}

impl Decode for i64 {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        let integer = if let Data::Scalar { value, .. } = &data.value { value.as_i64() } else { None };
        integer.unwrap_or_else(|| mismatch("a whole number", data, problems))
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        (!matches!(data.value, Data::Null)).then(|| T::decode(data, problems))
    }
}

impl<T: Decode> Decode for Located<T> {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        Self { value: T::decode(data, problems), origin: data.origin.clone() }
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        match &data.value {
            Data::List(items) => items.iter().map(|item| T::decode(item, problems)).collect(),
            _ => mismatch("a list", data, problems),
        }
    }
}

impl<T: Decode> Decode for BTreeMap<String, T> {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        fields(data, problems).map(|(key, field)| (key.clone(), T::decode(field, problems))).collect()
    }
}

/// A section whose content is not read. Only its presence matters.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignored;

impl Decode for Ignored {
    fn decode(_: &Located<Data>, _: &mut Problems) -> Self {
        Self
    }
}

/// Kubernetes' `IntOrString`, as kOps writes it to TOML: the texts `true` and `false` become booleans.
impl Decode for toml_edit::Item {
    fn decode(data: &Located<Data>, problems: &mut Problems) -> Self {
        match &data.value {
            Data::Scalar { value, .. } if !value.is_i64() => {
                let text = String::decode(data, problems);
                text.parse::<bool>().map_or_else(|_| text.into(), Self::from)
            }
            _ => i64::decode(data, problems).into(),
        }
    }
}
