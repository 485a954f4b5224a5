//! How each type of value is read.

use std::net::IpAddr;
use std::num::NonZeroU16;

use derive_more::Display;
use nodeup_plan::{Canary, Cloud, Hours, Stage, Taint, TimeZoneName, Weekday, When};
use nodeup_render::settings::{OneOrMore, Pairs, ProxyUser};
use nodeup_render::{Os, suggest};
use nodeup_types::{
    Date, GoDuration, Invalid, Located, Mode, NodePath, Origin, Sha256Digest, UnitName, Version, has_only,
};

use crate::field::{Field, expected, pairs, read_at};
use crate::findings::Findings;
use crate::shape::Shape;
use crate::yaml::{Node, Value};

/// A scalar as it was written, so `1.10` and `no` stay what they look like.
impl Field for String {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let remedy = "write one value, in quotes if it holds `: ` or starts with a bracket";
        match node.text() {
            Some(text) if text.contains('\0') => {
                problems.refuse(origin, Invalid::new("text cannot hold a NUL", "remove it"))
            }
            Some(text) => Some(text.to_owned()),
            None => problems.refuse(origin, expected("text", node, remedy)),
        }
    }

    fn shape() -> Shape {
        Shape::Text("text")
    }
}

impl Field for bool {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        node.boolean().or_else(|| problems.refuse(origin, expected("true or false", node, "write `true` or `false`")))
    }

    fn shape() -> Shape {
        Shape::Boolean
    }
}

/// Reads a type from text with the given function.
macro_rules! parsed {
    ($($type:ty: $shape:expr, $parse:expr;)*) => {$(
        impl Field for $type {
            fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
                let text = String::read(node, origin, problems)?;
                problems.check(origin, $parse(&text))
            }

            fn shape() -> Shape {
                $shape
            }
        }
    )*};
}

/// Each layer's is checked before the layers are merged.
pub(crate) struct ApiVersion;
pub(crate) struct Kind;

parsed! {
    ApiVersion: Shape::Choice(names(&["nodeup/v1"])), |_| Ok(ApiVersion);
    Kind: Shape::Choice(names(&["NodeConfig"])), |_| Ok(Kind);
    CanaryCount: Shape::Text("count"), canary_count;
    Date: Shape::Text("date"), str::parse;
    DrainWhen: Shape::Choice(names(&DRAIN_WHENS)), |text| one_of(&DRAIN_WHENS, text);
    Hours: Shape::Text("hours"), str::parse;
    TimeZoneName: Shape::Text("time zone"), str::parse;
    Weekday: Shape::Text("day"), str::parse;
    Exclusion: Shape::Text("text"), exclusion;
    GoDuration: Shape::Text("duration"), str::parse;
    IpAddr: Shape::Text("IP address"), ip_address;
    JoinBy: Shape::Choice(names(&WAYS_TO_JOIN)), |text| one_of(&WAYS_TO_JOIN, text);
    nodeup_plan::Limit: Shape::Text("count or percentage"), str::parse;
    Network: Shape::Text("CIDR"), network;
    Option<Cloud>: Shape::Choice([names(&["none"]), names(&Cloud::ALL)].concat()), cloud;
    NodePath: Shape::Text("path"), str::parse;
    NonZeroU16: Shape::Text("port"), port;
    Os: Shape::Choice(names(&Os::NAMES)), str::parse;
    ProxyUser: Shape::Choice(names(&ProxyUser::ALL)), proxy_user;
    Sha256Digest: Shape::Text("SHA-256"), str::parse;
    Stage: Shape::Choice(names(&STAGES)), |text| one_of(&STAGES, text);
    When: Shape::Choice(names(&WHENS)), |text| one_of(&WHENS, text);
    Taint: Shape::Text("taint"), str::parse;
    UnitName: Shape::Text("unit name"), UnitName::or_service;
    Version: Shape::Text("version"), str::parse;
}

fn ip_address(text: &str) -> Result<IpAddr, Invalid> {
    text.parse()
        .map_err(|_| Invalid::new(format!("`{text}` is not an IP address"), "write one such as 10.96.0.10 or fd00::a"))
}

fn port(text: &str) -> Result<NonZeroU16, Invalid> {
    text.parse().map_err(|_| Invalid::new(format!("`{text}` is not a port"), "write 1 to 65535"))
}

const STAGES: [Stage; 5] =
    [Stage::BeforeInstall, Stage::BeforeKubelet, Stage::AfterReady, Stage::BeforeReset, Stage::AfterReset];
const WHENS: [When; 3] = [When::Once, When::EveryBoot, When::OnChange];
const WAYS_TO_JOIN: [JoinBy; 3] = [JoinBy::Bootstrap, JoinBy::Kubeconfig, JoinBy::Kubeadm];

#[derive(Clone, Copy, Default, Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum JoinBy {
    #[default]
    Bootstrap,
    Kubeconfig,
    Kubeadm,
}

const DRAIN_WHENS: [DrainWhen; 2] = [DrainWhen::Needed, DrainWhen::Always];

#[derive(Clone, Copy, PartialEq, Eq, Display)]
#[display(rename_all = "lowercase")]
pub(crate) enum DrainWhen {
    Needed,
    Always,
}

pub(crate) struct CanaryCount(pub(crate) usize);

fn canary_count(text: &str) -> Result<CanaryCount, Invalid> {
    let count = text.parse().ok().filter(|count| *count <= Canary::MOST).map(CanaryCount);
    count.ok_or_else(|| {
        Invalid::new(format!("`{text}` is not a number of nodes"), format!("write 0 to {}", Canary::MOST))
    })
}

fn names(choices: &[impl ToString]) -> Vec<String> {
    choices.iter().map(ToString::to_string).collect()
}

fn one_of<T: Copy + ToString>(choices: &[T], text: &str) -> Result<T, Invalid> {
    choices.iter().copied().find(|choice| choice.to_string() == text).ok_or_else(|| {
        let names = names(choices);
        let remedy = suggest(text, names.iter().map(String::as_str), &format!("use one of {}", names.join(", ")));
        Invalid::new(format!("`{text}` is not one of the choices"), remedy)
    })
}

fn cloud(text: &str) -> Result<Option<Cloud>, Invalid> {
    if matches!(text, "none" | "metal") { Ok(None) } else { text.parse().map(Some) }
}

pub(crate) struct Network(pub(crate) String);

fn network(text: &str) -> Result<Network, Invalid> {
    let fits = |(address, length): (&str, &str)| {
        Some(length.parse::<u8>().ok()? <= if address.parse::<IpAddr>().ok()?.is_ipv4() { 32 } else { 128 })
    };
    match text.split_once('/').and_then(fits) {
        Some(true) => Ok(Network(text.to_owned())),
        _ => Err(Invalid::new(
            format!("`{text}` is not a network"),
            "write an address and a length, such as 10.96.0.0/12",
        )),
    }
}

/// An entry of `NO_PROXY`, in a form that Go, curl and nodeup all read.
pub(crate) struct Exclusion(pub(crate) String);

fn exclusion(text: &str) -> Result<Exclusion, Invalid> {
    let domain = text.strip_prefix('*').filter(|rest| rest.starts_with('.')).unwrap_or(text);
    let is_name = has_only(domain, "-._");
    if (is_name && !domain.trim_matches('.').is_empty()) || ip_address(text).is_ok() || network(text).is_ok() {
        return Ok(Exclusion(domain.to_ascii_lowercase()));
    }
    let remedy = "write one for each entry, with no scheme or port: .example.com, 10.0.0.1 or 10.0.0.0/8";
    Err(Invalid::new("this is not a domain, an address or a network", remedy))
}

fn proxy_user(text: &str) -> Result<ProxyUser, Invalid> {
    let remedy = format!("use {}", names(&ProxyUser::ALL).join(", "));
    one_of(&ProxyUser::ALL, text).map_err(|_| Invalid::new(format!("`{text}` cannot be given the proxy"), remedy))
}

impl Field for Mode {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let text = String::read(node, origin, problems)?;
        let mode = match text.parse::<u32>() {
            Ok(number) if node.is_plain() && !text.starts_with('0') => {
                let readings = [format!("0{text}"), format!("0{number:03o}")].into_iter();
                let readings: Vec<String> =
                    readings.filter_map(|text| Some(format!("\"{}\"", text.parse::<Mode>().ok()?))).collect();
                let remedy = if readings.is_empty() { "\"0644\"".into() } else { readings.join(" or ") };
                Err(Invalid::new(
                    format!("{text} is ambiguous: YAML reads it as decimal, not octal"),
                    format!("write {remedy}"),
                ))
            }
            _ => text.parse(),
        };
        problems.check(origin, mode)
    }

    fn shape() -> Shape {
        Shape::Text("mode")
    }
}

impl<T: Field> Field for Located<T> {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        read_at(node, origin.key.clone(), problems)
    }

    fn shape() -> Shape {
        T::shape()
    }
}

impl<T: Field> Field for Option<T> {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        T::read(node, origin, problems).map(Some)
    }

    fn shape() -> Shape {
        T::shape()
    }
}

/// Invalid items are left out.
impl<T: Field> Field for Vec<T> {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let Value::List(items) = &node.value else {
            let remedy = "put it in [brackets], or start each entry with `- `";
            return problems.refuse(origin, expected("a list", node, remedy));
        };
        let read = |(index, item)| read_at(item, format!("{}[{index}]", origin.key), problems).map(|item| item.value);
        let values: Vec<T> = items.iter().enumerate().filter_map(read).collect();
        (items.is_empty() || !values.is_empty()).then_some(values)
    }

    fn shape() -> Shape {
        Shape::List(Box::new(T::shape()))
    }
}

pub(crate) fn non_empty<T>(values: Vec<T>) -> Result<Vec<T>, Invalid> {
    if values.is_empty() { Err(Invalid::new("the list is empty", "add a value")) } else { Ok(values) }
}

impl<T: Field> Field for OneOrMore<T> {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        match &node.value {
            Value::List(_) => {
                let values = Vec::read(node, origin, problems)?;
                problems.check(origin, non_empty(values)).map(Self)
            }
            _ => T::read(node, origin, problems).map(|value| Self(vec![value])),
        }
    }

    fn shape() -> Shape {
        Shape::Either(vec![T::shape(), Vec::<T>::shape()])
    }
}

/// A map whose keys are the user's own, in the order written.
#[derive(Default)]
pub(crate) struct Named<T>(pub(crate) Vec<(Located<String>, T)>);

impl<T: Field + Default> Field for Named<T> {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let present = pairs(node, origin, problems)?.iter().filter(|pair| !matches!(pair.node.value, Value::Null));
        let entries = present.filter_map(|pair| {
            let name = Located { value: pair.key.to_string(), origin: pair.origin(origin) };
            let value = match pair.node.value {
                Value::Empty => T::default(),
                _ => read_at(&pair.node, name.origin.key.clone(), problems)?.value,
            };
            Some((name, value))
        });
        Some(Self(entries.collect()))
    }

    fn shape() -> Shape {
        Shape::Map(Box::new(T::shape()))
    }
}

/// Sorted by name, so that the order of a map's keys changes no file.
impl Field for Pairs {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let pairs = Named::read(node, origin, problems)?.sorted().into_iter();
        Some(pairs.map(|(name, value)| name.map(|name| (name, value))).collect())
    }

    fn shape() -> Shape {
        Named::<String>::shape()
    }
}

impl<T> Named<T> {
    pub(crate) fn sorted(mut self) -> Vec<(Located<String>, T)> {
        self.0.sort_by(|(left, _), (right, _)| left.value.cmp(&right.value));
        self.0
    }
}

/// The TOML of each layer that has some.
#[derive(Default)]
pub(crate) struct Toml(pub(crate) Vec<Located<String>>);

impl Field for Toml {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let fragments = match &node.value {
            Value::Fragments(fragments) => fragments.as_slice(),
            Value::Scalar(..) => std::slice::from_ref(node),
            _ => {
                let remedy = "write `config: |`, and the TOML indented beneath it";
                return problems.refuse(origin, expected("TOML", node, remedy));
            }
        };
        Some(Self(fragments.iter().filter_map(|fragment| read_at(fragment, origin.key.clone(), problems)).collect()))
    }

    fn shape() -> Shape {
        Shape::Text("TOML")
    }
}
