//! Takes user data apart: base64, gzip, and then one document or MIME parts.

mod mime;

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use nodeup_config::{Documents, Input, decode_text};
use nodeup_types::{Invalid, Problems};

use crate::spec::{GROUP, KIND};

/// EC2 takes 16 KB, which gzip may have made of some hundreds.
pub const LARGEST_USER_DATA: usize = 1 << 20;
const MOST_PARTS: usize = 64;
const SHORTEST_BASE64: usize = 16;
const NATIVE_VERSION: &str = "nodeup/v1";
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const NODE_CONFIG_TYPE: &str = "application/node.eks.aws";
const NATIVE_TYPE: &str = "application/x-nodeup";

/// The documents of a config by dialect, each in the order to merge them.
#[derive(Clone, Default)]
pub struct Layers {
    pub node_configs: Vec<Input>,
    pub native: Vec<Input>,
    /// What looks like a config and is not read.
    pub passed_over: Vec<Invalid>,
}

impl Layers {
    /// Adds a file. Unless it is user data or a NodeConfig, it is a native layer.
    pub fn add_file(&mut self, input: Input) -> Result<(), Invalid> {
        let text = decode_text(&input.bytes).unwrap_or_else(|_| String::from_utf8_lossy(&input.bytes).into());
        if input.bytes.starts_with(GZIP_MAGIC) || looks_like_base64(&text) || mime::is_message(&text) {
            return self.add_user_data(input);
        }
        if has_api_version(&text, GROUP) && !has_api_version(&text, NATIVE_VERSION) {
            check_size(&input.name, input.bytes.len())?;
            self.node_configs.push(input);
        } else {
            self.native.push(input);
        }
        Ok(())
    }

    /// Adds an instance's user data, which may as well be a script, or a config of cloud-init's or Ignition's.
    pub fn add_user_data(&mut self, Input { name, bytes }: Input) -> Result<(), Invalid> {
        let bytes = unpack(&name, &bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let is_for_another = ["#!", "#cloud-", "#include", "## template"].iter().any(|it| text.starts_with(it));
        if is_for_another || (text.starts_with('{') && text.contains("\"ignition\"")) {
            return Ok(());
        }
        if mime::is_message(&text) {
            self.add_parts(&name, &bytes)?;
        } else if has_api_version(&text, NATIVE_VERSION) {
            self.native.push(Input { name, bytes });
        } else if text.contains(KIND) || text.contains(GROUP) {
            self.node_configs.push(Input { name, bytes });
        }
        Ok(())
    }

    fn add_parts(&mut self, name: &str, message: &[u8]) -> Result<(), Invalid> {
        let mut count = 0;
        for part in mime::parts(name, message)? {
            let layers = match part.media_type.as_str() {
                NODE_CONFIG_TYPE => &mut self.node_configs,
                NATIVE_TYPE => &mut self.native,
                other => {
                    let is_script = other.starts_with("text/x-shellscript") || other.starts_with("text/cloud-");
                    if !is_script && String::from_utf8_lossy(part.bytes).contains(GROUP) {
                        self.passed_over.push(Invalid::new(
                            format!("{}: this part's NodeConfig is not read", part.place),
                            format!(
                                "give it a part of its own at the top level, with `Content-Type: {NODE_CONFIG_TYPE}`"
                            ),
                        ));
                    }
                    continue;
                }
            };
            count += 1;
            if count > MOST_PARTS {
                let cause = format!("{}: the user data is over the limit of {MOST_PARTS} configs", part.place);
                return Err(Invalid::new(cause, "merge some of them"));
            }
            let (body, first_line) = part.body()?;
            // The line break before the boundary is no part of gzip's data, which ends in a NUL at these sizes.
            let bytes = unpack(&part.place, if body.starts_with(GZIP_MAGIC) { body.trim_ascii_end() } else { &body })?;
            // With the lines before it, a plain part's problems name the lines of the whole.
            layers.push(match first_line.filter(|_| bytes == body) {
                Some(line) => Input { name: name.into(), bytes: [vec![b'\n'; line - 1], bytes].concat() },
                None => Input { name: format!("{} (decoded)", part.place), bytes },
            });
            check_size(name, self.node_configs.iter().map(|input| input.bytes.trim_ascii_start().len()).sum())?;
        }
        Ok(())
    }
}

fn check_size(place: &str, size: usize) -> Result<(), Invalid> {
    if size <= LARGEST_USER_DATA {
        return Ok(());
    }
    let cause = format!("{place} is over the limit of {} MiB for user data", LARGEST_USER_DATA >> 20);
    Err(Invalid::new(cause, "keep large files out of it, and download them"))
}

/// Undoes base64 and then gzip, if it is in those. Text comes out as UTF-8 with Unix line ends.
fn unpack(place: &str, bytes: &[u8]) -> Result<Vec<u8>, Invalid> {
    let mut bytes = match decode_text(bytes).ok().filter(|text| looks_like_base64(text)) {
        Some(text) => BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| {
            Invalid::new(format!("{place}: its base64 is damaged, or was cut short"), "encode it again")
        })?,
        None => bytes.to_vec(),
    };
    if bytes.starts_with(GZIP_MAGIC) {
        let mut inflated = Vec::new();
        let read = MultiGzDecoder::new(&*bytes).take(LARGEST_USER_DATA as u64 + 1).read_to_end(&mut inflated);
        read.map_err(|error| Invalid::new(format!("{place}: its gzip data is damaged: {error}"), "compress it again"))?;
        bytes = inflated;
    }
    check_size(place, bytes.len())?;
    // A script may be in any encoding, and a part may be binary.
    Ok(decode_text(&bytes).map_or(bytes, String::into_bytes))
}

/// Any config is longer than a word, and has a colon.
fn looks_like_base64(text: &str) -> bool {
    let is_of_alphabet = |letter: char| letter.is_ascii_alphanumeric() || "+/=".contains(letter);
    text.len() >= SHORTEST_BASE64 && text.lines().all(|line| line.trim().chars().all(is_of_alphabet))
}

/// A document that cannot be parsed has any version that it mentions, so that it gets the errors of its own dialect.
fn has_api_version(text: &str, start: &str) -> bool {
    let is_stated = || {
        let input = Input { name: String::new(), bytes: text.into() };
        let documents = Documents::default().read_all(&input, &mut Problems::default())?;
        let version = documents.iter().find_map(|document| document.fields()?.get("apiVersion")?.text());
        Some(version.is_some_and(|version| version.starts_with(start)))
    };
    text.contains(start) && is_stated().unwrap_or(true)
}
