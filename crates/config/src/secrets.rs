//! Which values of a merged document are secrets.

use std::rc::Rc;

use nodeup_types::{
    Mode, PLACEHOLDER, Position, find_password_arguments, holds_credential, is_secret_after, is_secret_argument,
    is_secret_variable, mask_credentials, names_a_secret, redact_url,
};

use crate::layers::flatten;
use crate::source::decode_base64;
use crate::yaml::{Node, Pair, Style, Value};

/// The keys whose values are secrets.
pub(crate) fn secret_keys(document: &Node) -> Vec<String> {
    conceal(document).1
}

/// The document with a placeholder for each secret.
pub(crate) fn conceal_for_digest(document: &Node) -> Node {
    conceal(document).0
}

/// Also hides what may give a secret away: the hash of a secret download, and a command's arguments.
pub(crate) fn conceal_for_display(document: &Node) -> Node {
    hide_hashes_and_arguments(&conceal(document).0, false)
}

fn conceal(document: &Node) -> (Node, Vec<String>) {
    let mut keys = Vec::new();
    let concealed = walk(&flatten(document), &[], "", false, &mut keys);
    (concealed, keys)
}

fn hidden(node: &Node) -> Node {
    node.with(Value::Scalar(PLACEHOLDER.into(), Style::Quoted))
}

fn hide_hashes_and_arguments(node: &Node, is_secret: bool) -> Node {
    let is_secret = is_secret || node.get("secret").and_then(Node::boolean) == Some(true);
    match &node.value {
        Value::List(items) => {
            let items = items.iter().map(|item| hide_hashes_and_arguments(item, is_secret));
            node.with(Value::List(Rc::new(items.collect())))
        }
        Value::Map(_) => node.map_values(|Pair { key, node, .. }| match (&**key, node.items()) {
            ("sha256", _) if is_secret => hidden(node),
            ("exec", [program, _, ..]) => node.with(Value::List(Rc::new(vec![program.clone(), hidden(program)]))),
            ("bootstrapToken" | "kubeconfig" | "password" | "key" | "certificateKey" | "caFiles", _) => {
                hide_hashes_and_arguments(node, true)
            }
            _ => hide_hashes_and_arguments(node, is_secret),
        }),
        _ => node.clone(),
    }
}

/// The `content` keys of the files that are no secret.
pub(crate) fn public_contents(document: &Node) -> impl Iterator<Item = Position> {
    let is_public = |file: &&Node| {
        let is_unmarked = file.get("secret").is_none_or(|secret| secret.boolean() == Some(false));
        let is_suspect = file.get("content").and_then(Node::text).and_then(mask_credentials).is_some();
        file.get("path").is_some() && is_unmarked && !is_secret_file(file) && !is_suspect
    };
    let files = document.get("files").map_or(&[][..], Node::items);
    files.iter().filter(is_public).filter_map(|file| Some(file.pair("content")?.at))
}

/// Whether an entry of `files` has `secret: true` or, lacking that key, holds a credential or has a private mode.
fn is_secret_file(file: &Node) -> bool {
    let content = file.get("content");
    let plain = content.and_then(Node::text).map(|text| text.as_bytes().to_vec());
    let encoded = content.and_then(|content| content.get("base64")?.text());
    let decoded = encoded.and_then(|text| decode_base64(text).ok());
    let mode = file.get("mode").and_then(|mode| mode.text()?.parse::<Mode>().ok());
    let is_secret =
        || mode.is_some_and(Mode::hides_from_others) || plain.or(decoded).is_some_and(|it| holds_credential(&it));
    file.get("secret").and_then(Node::boolean).unwrap_or_else(is_secret)
}

/// `path` has the keys alone; `key` also has the indexes of lists.
fn walk(node: &Node, path: &[&str], key: &str, is_marked: bool, keys: &mut Vec<String>) -> Node {
    match &node.value {
        Value::Scalar(text, _) => {
            let Some(shown) = replacement(text, path, is_marked) else { return node.clone() };
            keys.push(key.strip_suffix(".base64").unwrap_or(key).to_owned());
            node.with(Value::Scalar(shown.into(), Style::Quoted))
        }
        Value::List(items) => {
            let words: Vec<&str> = items.iter().map(|item| item.text().unwrap_or_default()).collect();
            let passwords = find_password_arguments(&words);
            let item = |(index, item): (usize, &Node)| {
                let key = format!("{key}[{index}]");
                let follows_flag = index > 0 && item.text().is_some_and(|word| is_secret_after(words[index - 1], word));
                if follows_flag || passwords.binary_search(&index).is_ok() {
                    keys.push(key);
                    return hidden(item);
                }
                walk(item, path, &key, is_marked, keys)
            };
            node.with(Value::List(Rc::new(items.iter().enumerate().map(item).collect())))
        }
        Value::Map(_) => {
            let is_marked = is_marked || (path == ["files"] && is_secret_file(node));
            let has_secret_name = || node.get("name").and_then(Node::text).is_some_and(names_a_secret);
            let is_marked = is_marked || (matches!(path, [.., "env" | "extraEnvs"]) && has_secret_name());
            let dot = if key.is_empty() { "" } else { "." };
            let shows_whole = path == ["files"] && node.get("secret").and_then(Node::boolean) == Some(false);
            node.map_values(|pair| {
                let is_inline = pair.node.text().is_some() || pair.node.get("base64").is_some();
                if shows_whole && &*pair.key == "content" && is_inline {
                    return pair.node.clone();
                }
                // No secret lies deeper, and a config of long keys must not cost their square.
                let key = if path.len() < 6 { format!("{key}{dot}{}", pair.key) } else { key.to_owned() };
                walk(&pair.node, &[path, &[&pair.key]].concat(), &key, is_marked, keys)
            })
        }
        _ => node.clone(),
    }
}

fn replacement(text: &str, path: &[&str], is_marked: bool) -> Option<String> {
    let is_encoded = path.ends_with(&["base64"]);
    match path.strip_suffix(&["base64"]).unwrap_or(path) {
        path if is_wholly_secret(text, path, is_marked) => Some(PLACEHOLDER.into()),
        ["files", "content"] => match decode_base64(text) {
            Ok(bytes) if is_encoded => mask_credentials(&String::from_utf8_lossy(&bytes)).map(|_| PLACEHOLDER.into()),
            _ => mask_credentials(text),
        },
        ["proxy", "url"] if is_encoded => Some(PLACEHOLDER.into()),
        [.., "urls"] | ["proxy", "url"] | ["containerd", "registryMirrors", ..] => {
            Some(redact_url(text)).filter(|shown| shown != text)
        }
        _ if holds_credential(text.as_bytes()) => Some(PLACEHOLDER.into()),
        _ => mask_credentials(text),
    }
}

fn is_wholly_secret(text: &str, path: &[&str], is_marked: bool) -> bool {
    match path {
        ["cluster", "bootstrapToken" | "kubeconfig"] | ["rollout", "kubeconfig"] => true,
        ["controlPlane", "certificateKey"] => true,
        ["controlPlane", "patches", _] => nodeup_render::patch_holds_secret(text),
        ["controlPlane", .., "extraEnvs", "value"] => is_marked,
        ["controlPlane", "caFiles", name] => name.ends_with(".key"),
        ["containerd", "registries", _, "auth", "password"] | ["containerd", "registries", _, "client", "key"] => true,
        ["files", "content"] | ["kubelet", "credentialProviders", "env", "value"] => is_marked,
        ["kubelet" | "hooks", "environment", name] => is_secret_variable(name, text),
        ["hooks", "execContainer", "environment", name] => is_secret_variable(name, text),
        ["kubelet", "credentialProviders", "args"] => is_secret_argument(text),
        ["hooks", "manifest"] => text.lines().any(nodeup_render::sets_a_secret),
        ["containerd", "registries", _, "headers", name] => names_a_secret(name),
        ["kubelet", "config", "staticPodURLHeader", name] => names_a_secret(name),
        ["containerd", "config"] => nodeup_render::has_registry_login(text),
        _ => false,
    }
}
