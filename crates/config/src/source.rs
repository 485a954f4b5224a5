//! A *source*: the one type for content and secrets, wherever they are needed. No error here quotes a value.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD_INDIFFERENT};
use nodeup_plan::{Architecture, Source};
use nodeup_render::expand_url;
use nodeup_render::quote::check_variable_name;
use nodeup_render::settings::PinnedDownload;
use nodeup_types::{Invalid, Located, NodePath, Origin, PLACEHOLDER, Secret};

use crate::download::{Hashes, Url};
use crate::field::{Field, KeyValue, expected};
use crate::findings::Findings;
use crate::section::sections;
use crate::shape::Shape;
use crate::values::non_empty;
use crate::yaml::{Node, Value};

const BASE64: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, PAD_INDIFFERENT);

sections! {
    Reference {
        /// The content, in base64.
        "base64" base64: String,
        /// A file on the node.
        "file" file: NodePath,
        /// An environment variable. One that is not set is read from `/etc/nodeup/env`.
        "env" env: String,
        /// A command and its arguments, run on the node with no shell. Its output is the content, and a secret.
        "exec" exec: Vec<String>,
        /// Addresses to fetch, tried in order. In `files` and `images`, `%p` is the architecture and `%%` a percent sign.
        "urls" urls: Vec<Located<Url>>,
        /// The hash of what `urls` give. In `files` and `images` there may be one for each architecture.
        "sha256" sha256: Hashes,
    }
}

/// A source whose URLs and hash may depend on the architecture.
pub(crate) enum Content {
    Local(Source),
    Fetched(PinnedDownload),
}

impl Field for Source {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let download = match Content::read(node, origin, problems)? {
            Content::Local(source) => return Some(source),
            Content::Fetched(download) => download,
        };
        let [one, other] = Architecture::ALL.map(|architecture| {
            let urls = download.urls.iter().map(|url| expand_url(url, None, architecture));
            let urls = urls.collect::<Result<Vec<_>, _>>()?;
            Ok(download.sha256.get(&architecture).map(|&sha256| Self::Urls { urls, sha256 }))
        });
        let is_same = one == other;
        match problems.check(origin, one)? {
            Some(source) if is_same => Some(source),
            _ => {
                problems.error(origin, "this cannot depend on the architecture", "give one hash, and URLs without %p");
                None
            }
        }
    }

    fn shape() -> Shape {
        Content::shape()
    }
}

impl Field for Content {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        if node.text().or(node.get("base64").and_then(Node::text)) == Some(PLACEHOLDER) {
            problems.error(origin, "this is what `render --merged` prints in place of a secret", "put the value back");
            return None;
        }
        match &node.value {
            Value::Scalar(text, _) => return Some(Self::Local(Source::Inline(Secret::new(text.as_bytes())))),
            Value::Map(_) => {}
            _ => {
                let remedy = "give the content itself, or write {file: PATH}";
                return problems.refuse(origin, expected("text or a map", node, remedy));
            }
        }
        let before = problems.len();
        let Reference { base64, file, env, exec, urls, sha256 } = Reference::read(node, origin, problems)?;
        let absent = [base64.is_absent(), file.is_absent(), env.is_absent(), exec.is_absent(), urls.is_absent()];
        let given = absent.iter().filter(|absent| !**absent).count();
        if given == 0 && problems.len() > before {
            return None;
        } else if given != 1 {
            problems.error(origin, "a source has exactly one of base64, file, env, exec and urls", "give one of them");
            return None;
        }
        if urls.is_absent()
            && let Some(origin) = sha256.origin()
        {
            problems.error(origin, "only `urls` take a hash", "remove it");
        }
        let (origin, source) = match (base64, file, env, exec, urls) {
            (KeyValue::Given(text), ..) => {
                (text.origin.clone(), decode_base64(&text).map(|bytes| Source::Inline(Secret::new(bytes))))
            }
            (_, KeyValue::Given(path), ..) => (path.origin, Ok(Source::File(path.value))),
            (_, _, KeyValue::Given(name), ..) => {
                (name.origin.clone(), check_variable_name(&name).map(|()| Source::Env(name.value)))
            }
            (.., KeyValue::Given(command), _) => (command.origin, non_empty(command.value).map(Source::Exec)),
            (.., KeyValue::Given(Located { value: urls, origin: at })) => {
                let sha256 = sha256.required("sha256", origin, "add the hash of the content", problems)?.value;
                if sha256.is_empty() {
                    problems.missing("sha256", origin, "add the hash of the content");
                }
                let urls = problems.check(&at, non_empty(urls))?.into_iter().map(|url| url.map(|url| url.0)).collect();
                return Some(Self::Fetched(PinnedDownload { urls, sha256, pinned_for: None }));
            }
            _ => return None,
        };
        problems.check(&origin, source.map(Self::Local))
    }

    fn shape() -> Shape {
        Shape::Named("source", Box::new(Shape::Either(vec![String::shape(), Reference::shape()])))
    }
}

/// Line breaks and missing padding are accepted.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, Invalid> {
    let compact: String = text.split_whitespace().collect();
    BASE64.decode(compact).map_err(|_| Invalid::new("this is not base64", "encode it again with `base64`"))
}
