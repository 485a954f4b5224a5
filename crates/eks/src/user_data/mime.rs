//! The top-level parts of a MIME message. mailparse reads each part. The message is split here, since mailparse takes
//! one that was cut short for whole.

use mailparse::{MailHeader, MailHeaderMap, ParsedContentType, parse_content_type, parse_headers, parse_mail};
use nodeup_types::Invalid;

pub(super) struct Part<'a> {
    /// `FILE:LINE`, where its headers start.
    pub(super) place: String,
    pub(super) media_type: String,
    /// Its headers and its body.
    pub(super) bytes: &'a [u8],
    line: usize,
    body_start: usize,
}

impl Part<'_> {
    /// The body, and the line at which it starts unless a transfer encoding has changed it.
    pub(super) fn body(&self) -> Result<(Vec<u8>, Option<usize>), Invalid> {
        let body = parse_mail(self.bytes).and_then(|part| part.get_body_raw()).map_err(|error| {
            let cause = format!("{}: this part cannot be decoded: {error}", self.place);
            Invalid::new(cause, "check its Content-Transfer-Encoding, and that it is whole")
        })?;
        let (headers, written) = self.bytes.split_at(self.body_start);
        let line = (body == written).then(|| self.line + line_breaks(headers));
        Ok((body, line))
    }
}

/// Whether its first lines are headers, with one of MIME's among them.
pub(super) fn is_message(text: &str) -> bool {
    let mut headers = text.trim_start().lines().take_while(|line| !line.is_empty());
    let is_header = |line: &str, name: &str| line.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name));
    !text.starts_with('#') && headers.any(|line| is_header(line, "Content-Type:") || is_header(line, "MIME-Version:"))
}

pub(super) fn parts<'a>(name: &str, message: &'a [u8]) -> Result<Vec<Part<'a>>, Invalid> {
    let start = message.len() - message.trim_ascii_start().len();
    let whole = part(name, 1 + line_breaks(&message[..start]), &message[start..])?;
    if !whole.media_type.starts_with("multipart/") {
        return Ok(vec![whole]);
    }
    let (headers, _) = parse_headers(whole.bytes).unwrap_or_default();
    let boundary = content_type(&headers).params.remove("boundary").filter(|it| !it.is_empty()).ok_or_else(|| {
        Invalid::new(format!("{}: the Content-Type names no boundary", whole.place), "add `; boundary=\"//\"` to it")
    })?;

    let (mut parts, mut open, mut offset) = (Vec::new(), None::<(usize, usize)>, 0);
    for (number, line) in (1..).zip(message.split_inclusive(|byte| *byte == b'\n')) {
        let rest = line.trim_ascii_end().strip_prefix(b"--").and_then(|line| line.strip_prefix(boundary.as_bytes()));
        if let Some(rest @ (b"" | b"--")) = rest {
            parts.extend(open.map(|(line, start)| part(name, line, &message[start..offset])).transpose()?);
            if rest == b"--" {
                return Ok(parts);
            }
            open = Some((number + 1, offset + line.len()));
        }
        offset += line.len();
    }
    Err(match open {
        Some((line, _)) => Invalid::new(
            format!("{name}:{line}: this part has no end, so the user data may have been cut short"),
            format!("end the last part with the line `--{boundary}--`"),
        ),
        None => Invalid::new(
            format!("{}: no line of the message is its boundary", whole.place),
            format!("start each part with the line `--{boundary}`, not indented"),
        ),
    })
}

fn part<'a>(name: &str, line: usize, bytes: &'a [u8]) -> Result<Part<'a>, Invalid> {
    let place = format!("{name}:{line}");
    let remedy = "write `Name: value` lines, then an empty line, and then the body";
    let (headers, body_start) = parse_headers(bytes)
        .map_err(|error| Invalid::new(format!("{place}: the headers cannot be read: {error}"), remedy))?;
    // Without the empty line, a YAML body reads as more headers.
    if ["apiVersion", "kind", "spec", "---"].iter().any(|key| headers.get_first_header(key).is_some()) {
        return Err(Invalid::new(format!("{place}: no empty line follows the headers"), remedy));
    }
    Ok(Part { place, media_type: content_type(&headers).mimetype, bytes, line, body_start })
}

fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// The first one counts. eksctl writes two.
fn content_type(headers: &[MailHeader<'_>]) -> ParsedContentType {
    headers.get_first_value("Content-Type").map(|value| parse_content_type(&value)).unwrap_or_default()
}
