//! A *download*: where a program comes from, and its hashes.

use std::collections::BTreeMap;

use nodeup_plan::Architecture;
use nodeup_types::{Invalid, Located, Origin, Scheme, Sha256Digest, Version, redact_url};

use crate::field::{Field, read_at};
use crate::findings::Findings;
use crate::section::sections;
use crate::shape::{Key, Shape};
use crate::yaml::{Node, Value};

sections! {
    Download as "download" {
        /// URLs to try in order. `%v` is the version, `%p` the architecture and `%%` a percent sign.
        /// Default: the publisher's.
        "urls" urls: Vec<Located<Url>>,
        /// One hash, or one for each architecture. Required; `nodeup pin` writes it.
        "sha256" sha256: Hashes,
        /// The version that the hashes are for. Any other `version` is then an error.
        "pinnedFor" pinned_for: Version,
    }
}

/// An address that nodeup can fetch, as it was written.
pub(crate) struct Url(pub(crate) String);

impl Field for Url {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let text = String::read(node, origin, problems)?;
        // The placeholders may stand in the host, where `%` is not allowed.
        let sample = text.replace("%v", "1").replace("%p", "a");
        let checked = Scheme::of_file(&sample).and_then(|scheme| match url::Url::parse(&sample) {
            Err(error) if matches!(scheme, Scheme::Http | Scheme::Https) => {
                Err(Invalid::new(format!("`{}` is not a URL: {error}", redact_url(&text)), "write https://HOST/PATH"))
            }
            _ => Ok(Self(text)),
        });
        problems.check(origin, checked)
    }

    fn shape() -> Shape {
        Shape::Text("URL")
    }
}

/// One hash for every architecture, or one for each.
pub(crate) type Hashes = BTreeMap<Architecture, Sha256Digest>;

impl Field for Hashes {
    fn read(node: &Node, origin: &Origin, problems: &mut Findings) -> Option<Self> {
        let Value::Map(pairs) = &node.value else {
            let digest = Sha256Digest::read(node, origin, problems)?;
            return Some(Architecture::ALL.map(|architecture| (architecture, digest)).into());
        };
        let (mut hashes, before) = (BTreeMap::new(), problems.len());
        for pair in pairs.iter() {
            let origin = pair.origin(origin);
            let architecture: Option<Architecture> = problems.check(&origin, pair.key.parse());
            let given = Some(&pair.node).filter(|node| !node.is_absent());
            let digest = given.and_then(|node| read_at(node, origin.key.clone(), problems));
            if let Some((architecture, digest)) = architecture.zip(digest)
                && hashes.insert(architecture, digest.value).is_some()
            {
                problems.error(&origin, format!("{architecture} has two hashes"), "keep one");
            }
        }
        (problems.len() == before).then_some(hashes)
    }

    fn shape() -> Shape {
        let key = |(name, description)| Key { name, description, shape: Sha256Digest::shape() };
        let keys = [
            ("amd64", "The hash for 64-bit x86."),
            ("arm64", "The hash for 64-bit Arm."),
            ("x86_64", "Another name for `amd64`."),
            ("aarch64", "Another name for `arm64`."),
        ];
        Shape::Either(vec![Sha256Digest::shape(), Shape::Section(keys.map(key).into())])
    }
}
