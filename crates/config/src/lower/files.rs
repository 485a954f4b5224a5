//! The `files` key.

use nodeup_plan::{self as plan, Content, Source};
use nodeup_render::settings::UserFile;
use nodeup_types::{Located, Mode, Secret, has_only, holds_credential, holds_private_key, mask_credentials};

use crate::document::File;
use crate::field::KeyValue;
use crate::findings::Findings;
use crate::source::Content::{Fetched, Local};

pub(super) fn lower(Located { value: file, origin }: Located<File>, problems: &mut Findings) -> Option<UserFile> {
    let path = file.path.required("path", &origin, "say where the file goes", problems);
    if file.remove.or_default() {
        return None;
    }
    let source = if let KeyValue::Given(content) = &file.content { Some(&content.value) } else { None };
    let is_output = matches!(source, Some(Local(Source::Exec(_))));
    let inline = if let Some(Local(Source::Inline(bytes))) = source { bytes.expose() } else { &[] };
    let (is_key, is_credential) = (holds_private_key(inline), holds_credential(inline));
    let is_variable = matches!(source, Some(Local(Source::Env(_))));
    let is_local = matches!(source, Some(Local(_)));
    let (secret, mode) = (file.secret.located(), file.mode.located());
    if let Some(secret) = secret.as_ref().filter(|secret| is_output && !secret.value) {
        problems.error(&secret.origin, "the output of a command is always a secret", "remove this");
    }
    let is_unmarked = secret.is_none();
    let shows_whole = secret.as_ref().is_some_and(|secret| !secret.value);
    let is_marked = is_output || secret.is_some_and(|secret| secret.value);
    let is_hidden = is_local && mode.as_ref().is_some_and(|mode| mode.hides_from_others());
    let is_secret = is_marked || (is_unmarked && (is_credential || is_variable || is_hidden));
    match &mode {
        Some(mode) if is_marked && !mode.is_private() => {
            problems.error(
                &mode.origin,
                format!("{} is too open for a secret", mode.value),
                "use \"0600\" or \"0400\"",
            );
        }
        Some(mode) if is_unmarked && is_key && !is_hidden => {
            let cause = format!("{} lets anyone read this private key", mode.value);
            problems.error(&mode.origin, cause, "remove `mode`, or add `secret: false` if that is meant");
        }
        None if is_unmarked && !is_secret && mask_credentials(&String::from_utf8_lossy(inline)).is_some() => {
            let cause = "this seems to hold a password or a token, and anyone on the node can read the file";
            problems.warn(&origin, cause, "add `secret: true`, or `secret: false` if that is meant");
        }
        _ => {}
    }
    let (owner, group) = (user_or_group(file.owner, problems), user_or_group(file.group, problems));

    let source = file.content.required("content", &origin, "add it; an empty file has `content: \"\"`", problems)?;
    let unpack = file.unpack.located().filter(|unpack| unpack.value);
    if let Some(unpack) = &unpack {
        if matches!(source.value, Local(_)) {
            let remedy = "give `urls` and `sha256`; an archive on the node is file:///PATH";
            problems.error(&unpack.origin, "only a download can be unpacked", remedy);
        } else if is_secret {
            problems.error(&unpack.origin, "a secret cannot be unpacked", "give each secret an entry of its own");
        }
    }
    if file.roles.is_invalid() {
        return None;
    }
    let Located { value: path, origin } = path?;
    let name = path.to_string();
    let (content, download) = match source.value {
        Local(source) => (Content::from_source(source, is_secret), None),
        // Rendering fills a secret in, once the architecture is known.
        Fetched(download) if is_secret => (Content::Secret(Secret::new("")), Some(download)),
        Fetched(download) if unpack.is_some() => (Content::Tree { name }, Some(download)),
        Fetched(download) => (Content::Download { name, member: None }, Some(download)),
    };
    let (path, default_mode) = match content {
        Content::Tree { .. } => (path.join("*"), Mode::EXECUTABLE),
        _ => (path, if is_secret { Mode::PRIVATE } else { Mode::PUBLIC }),
    };
    let is_copy = matches!(content, Content::Sourced { source: Source::File(_), .. });
    let follows_source = is_copy && is_unmarked && mode.is_none();
    let (mode, restarts) = (mode.map_or(default_mode, |mode| mode.value), file.restarts.or_default());
    let entry = plan::File { mode, owner, group, restarts, follows_source, shows_whole, ..plan::File::new(content) };
    let download = download.map(|value| Located { value, origin: source.origin });
    let reboot = file.reboot.located().filter(|reboot| reboot.value);
    if let Some(reboot) = reboot.as_ref().filter(|_| unpack.is_some()) {
        problems.refuse_beside(&reboot.origin, "unpack");
    }
    let (roles, is_read_at_boot) = (file.roles.or_default(), reboot.is_some());
    Some(UserFile { path, origin, roles, file: entry, is_read_at_boot, download })
}

fn user_or_group(name: KeyValue<String>, problems: &mut Findings) -> String {
    let Some(name) = name.located() else { return "root".into() };
    if name.is_empty() || name.starts_with('-') || !has_only(&name, "._-@$") {
        let cause = format!("{:?} is not the name of a user or a group", name.value);
        problems.error(&name.origin, cause, "give one name or number; `owner` and `group` are separate keys");
    }
    name.value
}
