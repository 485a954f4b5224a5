//! Takes user data apart: base64, gzip, and then one document or MIME parts.

mod mime;

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use nodeup_config::{Input, decode_text};
use nodeup_types::Invalid;

use crate::spec::GROUP;

/// EC2 takes 16 KB, which gzip may have made of some hundreds.
pub const LARGEST_USER_DATA: usize = 1 << 20;
const MOST_PARTS: usize = 64;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const NODE_CONFIG_TYPE: &str = "application/node.eks.aws";
const NATIVE_TYPE: &str = "application/x-nodeup";

/// The documents of a config by dialect, each in the order to merge them.
#[derive(Clone, Default)]
pub struct Layers {
    pub node_configs: Vec<Input>,
    pub native: Vec<Input>,
    /// What looks like a config and is not read, each as a sentence.
    pub passed_over: Vec<String>,
}

impl Layers {
    /// Adds a file. Unless it is MIME or a NodeConfig, it is a native layer.
    pub fn add_file(&mut self, input: Input) -> Result<(), Invalid> {
        // What cannot be unpacked is left for the native reader to report.
        match unpack(&input.name, &input.bytes) {
            Ok(text) if mime::is_message(&text) => self.add_parts(&input.name, &text)?,
            Ok(text) if api_group(&text) == Some(GROUP) => self.node_configs.push(document(input.name, text)?),
            Err(invalid) if from_base64(&input.bytes).is_some_and(|it| it.starts_with(GZIP_MAGIC)) => {
                return Err(invalid);
            }
            _ => self.native.push(input),
        }
        Ok(())
    }

    /// Adds an instance's user data, which may as well be a script, or a config of cloud-init's or Ignition's.
    pub fn add_user_data(&mut self, Input { name, bytes }: Input) -> Result<(), Invalid> {
        let text = unpack(&name, &bytes)?;
        if mime::is_message(&text) {
            return self.add_parts(&name, &text);
        }
        let is_for_another = ["#!", "#cloud-", "#include", "## template"].iter().any(|it| text.starts_with(it));
        let is_for_another = is_for_another || (text.starts_with('{') && text.contains("\"ignition\""));
        match api_group(&text) {
            _ if is_for_another => {}
            Some("nodeup") => self.native.push(document(name, text)?),
            None if !text.contains("NodeConfig") => {}
            _ => self.node_configs.push(document(name, text)?),
        }
        Ok(())
    }

    fn add_parts(&mut self, name: &str, text: &str) -> Result<(), Invalid> {
        check_size(name, text.len())?;
        let mut count = 0;
        for part in mime::parts(name, text)? {
            let layers = match part.media_type.as_str() {
                NODE_CONFIG_TYPE => &mut self.node_configs,
                NATIVE_TYPE => &mut self.native,
                other => {
                    let is_script = other.starts_with("text/x-shellscript") || other.starts_with("text/cloud-");
                    if !is_script && (part.text.contains(NODE_CONFIG_TYPE) || api_group(part.text) == Some(GROUP)) {
                        self.passed_over.push(format!(
                            "{}: this part's NodeConfig is not read; give it a part of its own at the top level, \
                             with `Content-Type: {NODE_CONFIG_TYPE}`",
                            part.place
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
            let text = unpack(&part.place, &body)?;
            // With the lines before it, a plain part's problems name the lines of the whole.
            layers.push(match first_line.filter(|_| text.as_bytes() == body) {
                Some(line) => Input { name: name.into(), bytes: ("\n".repeat(line - 1) + &text).into() },
                None => document(format!("{} (decoded)", part.place), text)?,
            });
        }
        Ok(())
    }
}

fn document(name: String, text: String) -> Result<Input, Invalid> {
    check_size(&name, text.len())?;
    Ok(Input { name, bytes: text.into() })
}

fn check_size(place: &str, size: usize) -> Result<(), Invalid> {
    if size <= LARGEST_USER_DATA {
        return Ok(());
    }
    let cause = format!("{place} is over the limit of {} MiB for user data", LARGEST_USER_DATA >> 20);
    Err(Invalid::new(cause, "keep large files out of it, and download them"))
}

/// Undoes base64 if that is what it is, and then gzip.
fn unpack(place: &str, bytes: &[u8]) -> Result<String, Invalid> {
    let mut bytes = from_base64(bytes).unwrap_or_else(|| bytes.to_vec());
    if bytes.starts_with(GZIP_MAGIC) {
        let mut inflated = Vec::new();
        let read = MultiGzDecoder::new(&*bytes).take(LARGEST_USER_DATA as u64 + 1).read_to_end(&mut inflated);
        read.map_err(|error| Invalid::new(format!("{place}: its gzip data is damaged: {error}"), "compress it again"))?;
        check_size(place, inflated.len())?;
        bytes = inflated;
    }
    // A script may be in any encoding, and only a config has to be text.
    Ok(decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).replace("\r\n", "\n")))
}

fn from_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = decode_text(bytes).ok()?;
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}

/// The group in a document's least indented `apiVersion`. It is found without a parser, so that a broken document
/// still gets the errors of its own dialect.
fn api_group(text: &str) -> Option<&str> {
    let group_in = |line: &'_ str| -> Option<(usize, usize)> {
        let (before, after) = line.split_once("apiVersion")?;
        let value = after.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?.trim_start_matches(['"', '\'', ' ']);
        (!before.trim_start().starts_with('#'))
            .then_some((line.len() - line.trim_start().len(), line.len() - value.len()))
    };
    let found = text.lines().filter_map(|line| group_in(line).map(|(indent, start)| (indent, &line[start..])));
    let (indent, value) = found.min_by_key(|(indent, _)| *indent)?;
    let is_json = text.trim_start().starts_with('{');
    // In JSON on one line, the kubelet's `apiVersion` may come first.
    if is_json && text.contains(&format!("\"{GROUP}/")) && !text.contains("\"nodeup/v1\"") {
        return Some(GROUP);
    }
    let outermost = text.lines().filter(|line| !matches!(line.trim_start().chars().next(), None | Some('#' | '-')));
    let is_outermost = is_json || outermost.map(|line| line.len() - line.trim_start().len()).min() == Some(indent);
    value.split('/').next().filter(|_| is_outermost)
}
