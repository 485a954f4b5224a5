//! The kubelet's command line, which its unit takes from one variable. systemd splits that and removes its quotes.

use std::collections::BTreeMap;

use nodeup_plan::{Content, File, Plan, Taint, environment_variables, split_words};
use nodeup_render::parts::Identity;
use nodeup_render::quote::environment_line;
use nodeup_render::settings::Settings;
use nodeup_types::{Located, Problems, is_secret_variable};

use super::config::{CONFIG, DROP_INS, TAINTS};
use super::kubeconfig::{BOOTSTRAP_KUBECONFIG, KUBECONFIG};
use crate::files::Files;
use crate::node::{Node, implied};

pub(super) const ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
const VARIABLE: &str = "NODEADM_KUBELET_ARGS";
const LABELS_FLAG: &str = "node-labels";
const TAINTS_FLAG: &str = "register-with-taints";

/// Each flag without its dashes, and its value. A flag that is followed by no value is a boolean.
fn parse(line: &str) -> Option<Vec<(String, String)>> {
    let (mut words, mut flags) = (split_words(line)?.into_iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (&*word, words.next_if(|next| !next.starts_with('-')).unwrap_or("true".into())),
        };
        flags.push((name.trim_start_matches('-').replace('_', "-"), value));
    }
    Some(flags)
}

fn labels(value: &str) -> impl Iterator<Item = (String, String)> {
    let pairs = value.split(',').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()))
}

/// A line break would end the variable.
fn one_line(flag: &str) -> String {
    flag.trim().replace(['\n', '\r'], " ")
}

/// Gives the shared checks the NodeConfig's flags, as the settings that they stand for.
pub(super) fn lower(node: Node<'_>, settings: &mut Settings, problems: &mut Problems) {
    let (mut flags, mut stated_labels, mut rest) = (BTreeMap::new(), Vec::new(), node.spec.kubelet_flags.iter());
    while let Some(Located { value, origin }) = rest.next() {
        // A flag's value may be the next item.
        let next = rest.clone().next().filter(|next| !next.trim_start().starts_with('-')).and_then(|_| rest.next());
        let line = format!("{} {}", one_line(value), next.map(|next| one_line(next)).unwrap_or_default());
        let Some(pairs) = parse(&line).filter(|_| !line.trim_end().ends_with('\\')) else {
            problems.error(origin, "a quote or a `\\` here would swallow the flags after it", "close or remove it");
            continue;
        };
        for (name, value) in pairs {
            let located = |value| Located { value, origin: origin.clone() };
            match name.as_str() {
                LABELS_FLAG => stated_labels.extend(labels(&value).map(located)),
                _ => _ = flags.insert(name.clone(), located((name, value))),
            }
        }
    }
    if let Some(flag) = flags.get(TAINTS_FLAG).filter(|_| node.spec.kubelet_config.contains_key(TAINTS)) {
        let cause = format!("this replaces the taints of `{TAINTS}`, such as Karpenter's");
        problems.warn(&flag.origin, cause, format!("move these to `{TAINTS}`, or to a native layer's `node.taints`"));
    }
    for flag in &node.native.kubelet.flags {
        flags.insert(flag.0.trim_start_matches('-').replace('_', "-"), flag.clone());
    }
    if !settings.kubelet.config.is_empty() {
        flags.entry("config-dir".into()).or_insert(implied("kubelet.flags", ("config-dir".into(), DROP_INS.into())));
    }
    if let Some(flag) = flags.get("root-dir").filter(|_| settings.kubelet.root_dir.is_none()) {
        settings.kubelet.root_dir = flag.1.parse().ok();
    }
    settings.kubelet.flags = flags.into_values().collect();
    settings.node.labels.splice(..0, stated_labels);
}

/// EKS' own flags, then the NodeConfig's as they were written, and then what the native layers add.
pub(super) fn file(node: Node<'_>, files: &mut Files<'_>, identity: &Identity) -> File {
    let (native, has_drop_in) = (node.native, !files.settings.kubelet.config.is_empty());
    let mut own = vec![
        ("config", CONFIG),
        ("kubeconfig", KUBECONFIG),
        ("cloud-provider", "external"),
        ("hostname-override", &identity.name),
        ("runtime-cgroups", "/runtime.slice/containerd.service"),
    ];
    own.extend(has_drop_in.then_some(("config-dir", DROP_INS)));
    own.extend(node.spec.is_on_outpost.then_some(("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG)));
    own.extend(identity.address.as_deref().map(|address| ("node-ip", address)));
    if let Some(providers) = &files.plan.credential_providers {
        own.push(("image-credential-provider-bin-dir", providers.directory.as_str()));
        own.push(("image-credential-provider-config", providers.config.as_str()));
    }
    let has_gpu_label = node.facts.instance.gpu && node.release >= (1, 35);
    own.extend(has_gpu_label.then_some((LABELS_FLAG, "nvidia.com/gpu.present=true")));

    let stated = Vec::from_iter(node.spec.kubelet_flags.iter().map(|flag| one_line(flag))).join(" ");
    let added = added_by_native(node, files.settings, identity, &stated);
    let own = own.into_iter().map(|(name, value)| word(name, value));
    let words = own.chain([stated]).chain(added.iter().map(|(name, value)| word(name, value)));
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");

    let mut text = format!("{VARIABLE}={line}\n");
    if has_drop_in && node.release < (1, 30) {
        text += "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n";
    }
    let variables = &native.kubelet.environment;
    text.extend(variables.iter().filter_map(|it| files.problems.check(&it.origin, environment_line(&it.0, &it.1))));
    // Of the kubelet's flags, only one is for a credential. A URL in any other may hold a login.
    let holds_secret =
        |(name, value): &(String, String)| name == "manifest-url-header" || is_secret_variable("", value);
    let is_secret = variables.iter().any(|it| is_secret_variable(&it.0, &it.1))
        || parse(&line).is_none_or(|flags| flags.iter().any(holds_secret));
    if is_secret { File::secret(text) } else { File::text(text) }
}

fn added_by_native(node: Node<'_>, settings: &Settings, identity: &Identity, stated: &str) -> Vec<(String, String)> {
    let (native, stated, mut added) = (node.native, parse(stated).unwrap_or_default(), Vec::new());
    let states = |wanted: &str| stated.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.clone());
    let is_native = |key: &str| key == nodeup_plan::POOL_LABEL || native.node.labels.iter().any(|label| label.0 == key);
    let labels = identity.labels.iter().filter(|(key, _)| is_native(key));
    added.push((LABELS_FLAG, Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",")));

    // The last of these flags replaces the others, and the field.
    let has_field = settings.kubelet.config.get(TAINTS).is_some_and(|field| field.items().is_some());
    if !identity.taints.is_empty() && (states(TAINTS_FLAG).is_some() || !has_field) {
        let earlier = taints(&states(TAINTS_FLAG).unwrap_or_default());
        let is_replaced =
            |old: &Taint| identity.taints.iter().any(|new| (&new.key, &new.effect) == (&old.key, &old.effect));
        let all = earlier.iter().filter(|old| !is_replaced(old)).chain(&identity.taints);
        added.push((TAINTS_FLAG, Vec::from_iter(all.map(Taint::to_string)).join(",")));
    }
    added.extend(
        native
            .node
            .name
            .as_ref()
            .and(states("hostname-override"))
            .map(|_| ("hostname-override", identity.name.clone())),
    );
    added.extend(
        native.node.address.as_ref().and(states("node-ip")).and(identity.address.clone()).map(|it| ("node-ip", it)),
    );
    added.extend(native.kubelet.root_dir.as_ref().map(|directory| ("root-dir", directory.to_string())));
    let added = added.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.to_owned(), value));
    added
        .chain(native.kubelet.flags.iter().map(|flag| (flag.0.trim_start_matches('-').to_owned(), flag.1.clone())))
        .collect()
}

/// One flag, as it survives both the reading of the file and the splitting of the variable.
fn word(name: &str, value: &str) -> String {
    if !value.contains(|letter: char| letter.is_whitespace() || "\"'\\".contains(letter)) {
        return format!("--{name}={value}");
    }
    let escaped = one_line(value).replace('\\', r"\\\\").replace('"', r#"\\""#);
    format!("--{name}=\"{escaped}\"")
}

fn taints(value: &str) -> Vec<Taint> {
    value.split(',').filter_map(|taint| taint.parse().ok()).collect()
}

/// Makes what the plan expects of the Node follow from the kubelet's command line, which a script may have edited.
pub fn follow_arguments(plan: &mut Plan) {
    let text = match plan.files.get(ENVIRONMENT).map(|file| &file.content) {
        Some(Content::Text(text)) => text.clone(),
        Some(Content::Secret(secret)) => String::from_utf8_lossy(secret.expose()).into_owned(),
        _ => return,
    };
    let flags = environment_variables(&text).get(VARIABLE).and_then(|line| parse(line));
    let Some((join, flags)) = plan.join.as_mut().zip(flags) else { return };
    join.labels.clear();
    for (name, value) in flags {
        match name.as_str() {
            LABELS_FLAG => join.labels.extend(labels(&value)),
            TAINTS_FLAG => join.taints = taints(&value),
            "hostname-override" => join.node_name = value.trim().to_ascii_lowercase(),
            "kubeconfig" => join.kubeconfig = value.parse().unwrap_or(join.kubeconfig.clone()),
            "root-dir" => plan.kubelet_directory = value.parse().ok(),
            _ => {}
        }
    }
    // An edit may have changed the policies that these were worked out from.
    if !plan.edited.is_empty() {
        plan.checkpoints.clear();
    }
}
