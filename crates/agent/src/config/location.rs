//! From what `--conf` says to the bytes of each layer.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nodeup_config::{Input, LARGEST_CONFIG};
use nodeup_fetch::{Fault, Fetcher};
use nodeup_types::{Invalid, Scheme, Sha256Digest, redact_url};

use super::last_fetched;
use crate::{Failure, Status};

pub(super) const LAYERS: [&str; 3] = ["json", "yaml", "yml"];
/// The location of an EC2 instance's user data.
pub const USER_DATA: &str = "imds://user-data";
/// A layer's signature has its name and this.
pub const SIGNATURE: &str = ".minisig";
const PIN: &str = "#sha256=";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Stdin,
    Path(PathBuf),
    Url(String),
}

#[derive(Clone, Debug)]
pub struct Location {
    pub place: Place,
    pub pin: Option<Sha256Digest>,
}

impl Location {
    /// `@FILE` is the location that the file holds, which keeps a URL's secret off the command line.
    pub(crate) fn parse(text: &str) -> Result<Self, Invalid> {
        let Some(file) = text.strip_prefix('@') else { return Self::parse_direct(text) };
        let content = read_whole(Path::new(file))
            .map_err(|error| Invalid::new(format!("cannot read {file}: {error}"), "check the path"))?;
        Self::parse_direct(String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').trim())
    }

    pub fn parse_all(texts: &[String]) -> Result<Vec<Self>, Invalid> {
        let locations = texts.iter().map(|text| Self::parse(text)).collect::<Result<Vec<_>, _>>()?;
        if locations.iter().filter(|location| location.place == Place::Stdin).count() > 1 {
            return Err(Invalid::new("standard input can be read only once", "separate its layers with `---`"));
        }
        Ok(locations)
    }

    fn parse_direct(text: &str) -> Result<Self, Invalid> {
        let (text, pin) = match text.rsplit_once(PIN) {
            Some((text, pin)) => (text, Some(pin.parse()?)),
            None => (text, None),
        };
        let refuse =
            |cause: &str, remedy: &str| Err(Invalid::new(format!("the config {} {cause}", redact_url(text)), remedy));
        let place = match text.split_once("://").map(|_| url::Url::parse(text)) {
            None if text.is_empty() => return Err(Invalid::new("--conf is empty", "give a path, `-` or a URL")),
            None if text == "-" => Place::Stdin,
            None => Place::Path(text.into()),
            Some(Err(error)) => return refuse(&format!("is not a URL: {error}"), "write https://HOST/PATH"),
            Some(Ok(_)) if text == USER_DATA && pin.is_none() => Place::Url(text.to_owned()),
            Some(Ok(url)) if url.fragment().is_some() => {
                return refuse("has a `#` that is no pin", "write #sha256=HASH");
            }
            Some(Ok(url)) => match (Scheme::of_file(text), url.to_file_path()) {
                (Err(invalid), _) => return refuse(&format!("cannot be read: {}", invalid.cause), &invalid.remedy),
                (Ok(Scheme::File), Ok(path)) => Place::Path(path),
                (Ok(Scheme::Http), _) if pin.is_none() => {
                    return refuse(
                        "runs as root, and plain http does not protect it",
                        "use https, or add #sha256=HASH",
                    );
                }
                _ => Place::Url(text.to_owned()),
            },
        };
        Ok(Self { place, pin })
    }

    pub(super) fn directory(&self) -> Option<&Path> {
        let Place::Path(path) = &self.place else { return None };
        (self.pin.is_none() && path.is_dir()).then_some(path)
    }

    /// As `--conf` takes it, at another place.
    pub fn spelled_at(&self, place: &str) -> String {
        self.pin.map_or_else(|| place.to_owned(), |pin| format!("{place}{PIN}{pin}"))
    }

    /// The layers of a path or of stdin. A URL has none here.
    pub fn read_local(&self) -> Result<Vec<Input>, Failure> {
        let inputs = match &self.place {
            Place::Url(_) => return Ok(Vec::new()),
            Place::Stdin => vec![unless_blank(read_stdin()?)?],
            Place::Path(path) if path.is_dir() => {
                layers_in(path)?.iter().map(|path| read_file(path)).collect::<Result<_, _>>()?
            }
            Place::Path(path) => vec![read_file(path)?],
        };
        match (self.pin, inputs.as_slice()) {
            (None, _) => Ok(inputs),
            (Some(expected), [input]) => match Sha256Digest::of(&input.bytes) {
                actual if actual == expected => Ok(inputs),
                actual => Err(unusable(format!("{}: {}", input.name, Fault::Mismatch { expected, actual }))),
            },
            (Some(_), _) => Err(Failure::Refused("a pin is for one file; name each layer with its own --conf".into())),
        }
    }

    /// With `follows`, a URL is asked only whether it has changed since the last run.
    pub(crate) async fn read(&self, fetcher: &Fetcher, follows: bool) -> Result<Vec<Input>, Failure> {
        let Place::Url(url) = &self.place else { return self.read_local() };
        let last = if follows { last_fetched::recall(url) } else { None };
        let document = fetcher.latest(url, self.pin, LARGEST_CONFIG, last).await.map_err(|error| {
            let is_bad = error.faults().any(|fault| matches!(fault, Fault::Mismatch { .. } | Fault::TooLarge(_)));
            let status = if is_bad { Status::Refused } else { Status::Failed };
            Failure::Unavailable(status, format!("cannot load the config {error}"))
        })?;
        if follows {
            last_fetched::keep(url, &document);
        }
        Ok(vec![unless_blank(Input { name: redact_url(url), bytes: document.bytes })?])
    }
}

/// In byte order, whatever the locale.
pub(super) fn files_in(directory: &Path) -> Result<Vec<PathBuf>, Failure> {
    let entries = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| unreadable(&directory.display().to_string(), &error))?;
    paths.retain(|path| !path.is_dir());
    paths.sort();
    Ok(paths)
}

fn layers_in(directory: &Path) -> Result<Vec<PathBuf>, Failure> {
    let mut paths = files_in(directory)?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.retain(|path| !path.to_string_lossy().ends_with(SIGNATURE));
    let is_layer = |path: &PathBuf| path.extension().is_some_and(|extension| LAYERS.iter().any(|it| extension == *it));
    for other in paths.extract_if(.., |path| !is_layer(path)) {
        tracing::info!("passing over {}, since only *.yaml, *.yml and *.json files are layers", other.display());
    }
    if paths.is_empty() {
        let cause = format!("the directory {} has no *.yaml, *.yml or *.json file", directory.display());
        return Err(unusable(format!("{cause}; name a config, or a directory of layers")));
    }
    Ok(paths)
}

pub(super) fn read_file(path: &Path) -> Result<Input, Failure> {
    let input = read(path.display().to_string(), fs::File::open(path))?;
    if path.is_file() { unless_blank(input) } else { Ok(input) }
}

/// A write that was cut short leaves such a file, and a command that failed such a pipe. Taking it for a layer would
/// remove all that the layer had added.
fn unless_blank(input: Input) -> Result<Input, Failure> {
    if String::from_utf8_lossy(&input.bytes).chars().all(|letter| letter.is_whitespace() || letter == '\u{feff}') {
        let message = format!("the config {} is empty; restore it, remove it, or write {{}} in it", input.name);
        return Err(unusable(message));
    }
    Ok(input)
}

fn read(name: String, source: std::io::Result<impl Read>) -> Result<Input, Failure> {
    Ok(Input { bytes: read_bounded(source).map_err(|error| unreadable(&name, &error))?, name })
}

/// Reads one byte past the limit, which is enough for the config to be refused.
pub(crate) fn read_bounded(source: std::io::Result<impl Read>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source?.take(LARGEST_CONFIG as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// For a file that is no config, and has the same limit.
pub(crate) fn read_whole(path: &Path) -> std::io::Result<Vec<u8>> {
    let bytes = read_bounded(fs::File::open(path))?;
    if bytes.len() > LARGEST_CONFIG {
        return Err(std::io::Error::other(format!("it is larger than the limit of {} MiB", LARGEST_CONFIG >> 20)));
    }
    Ok(bytes)
}

/// A run that is tried again needs it again.
fn read_stdin() -> Result<Input, Failure> {
    static READ: OnceLock<Input> = OnceLock::new();
    if let Some(input) = READ.get() {
        return Ok(input.clone());
    }
    let input = read("<stdin>".into(), Ok(std::io::stdin().lock()))?;
    Ok(READ.get_or_init(|| input).clone())
}

fn unreadable(name: &str, error: &std::io::Error) -> Failure {
    unusable(format!("cannot read the config {name}: {error}; check the path after --conf"))
}

fn unusable(message: String) -> Failure {
    Failure::Unavailable(Status::Refused, message)
}
