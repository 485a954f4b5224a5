//! Gathers the secret values of a node, so that they can be masked in text that other programs wrote.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_host::program::quote;
use nodeup_host::systemd::failure_log;
use nodeup_plan::{AGENT_ENVIRONMENT, Content, ControlPlane, Plan, Source, Tree, UnitSource, environment_variables};
use nodeup_render::parts::BANNER;
use nodeup_types::{NodePath, Redactor, Sha256Digest, UnitName, is_secret_variable};

use crate::Context;
use crate::state::original_path;

/// Logins that a node may have and that no plan holds.
const LOGIN_FILES: [&str; 2] = ["/etc/environment", "/root/.docker/config.json"];

/// A unit's last lines in the journal, indented to follow a message.
pub(crate) async fn journal_tail(context: &Context<'_>, unit: &UnitName) -> String {
    quote_output(context, &failure_log(unit).await, "")
}

/// The last lines of a program's output, without the node's secrets and without this `secret`.
pub fn quote_output(context: &Context<'_>, output: &str, secret: &str) -> String {
    let mut redactor = redactor(&context.with_state(context.engine.state().unwrap_or_default()));
    redactor.add_secret_text(secret);
    quote(&redactor.redact(output))
}

/// Knows the secrets of the plan, and of every generation that the state keeps.
pub fn redactor(context: &Context<'_>) -> Redactor {
    let (state, mut redactor) = (&context.state, Redactor::default());
    let current = [context.plan].into_iter().chain(&state.plan).map(|plan| (plan, &state.sourced));
    let previous = state.history.previous.iter().map(|previous| (&previous.plan, &previous.sourced));
    let held = state.history.hold.iter().filter_map(|hold| Some((hold.plan.as_deref()?, &hold.sourced)));
    for (plan, sourced) in current.chain(previous).chain(held) {
        add_plan(&mut redactor, context, plan, sourced);
    }
    let text = |path| context.root.text(&NodePath::fixed(path)).unwrap_or_default();
    for (name, value) in environment_variables(&text(AGENT_ENVIRONMENT)) {
        if name.to_lowercase().ends_with("_proxy") {
            redactor.add_possible_credentials(&value);
        } else {
            redactor.add(&value);
        }
    }
    for path in LOGIN_FILES.iter().chain(context.engine.login_files) {
        redactor.add_possible_credentials(&text(path));
    }
    redactor
}

fn add_plan(redactor: &mut Redactor, context: &Context<'_>, plan: &Plan, sourced: &BTreeMap<NodePath, Sha256Digest>) {
    let root = context.root;
    for (path, file) in &plan.files {
        let texts = || {
            let inline = if let Content::Secret(secret) = &file.content { Some(secret.expose()) } else { None };
            let inline = inline.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            let copy = sourced.get(path).and_then(|digest| root.text(&original_path(*digest)));
            [context.planned().text(path), root.text(path), inline, copy]
                .into_iter()
                .flatten()
                .collect::<BTreeSet<_>>()
                .into_iter()
        };
        let is_private_copy = matches!(file.content, Content::Sourced { .. })
            && (context.planned().is_secret(path)
                || context.state.files.get(path).is_some_and(|record| record.is_secret));
        match &file.content {
            Content::Template(template) => {
                let masked = template.masked();
                redactor.add_credentials(&masked);
                for source in template.sources() {
                    if let Source::Inline(value) = source {
                        redactor.add(String::from_utf8_lossy(value.expose()).trim());
                    }
                }
                for text in texts() {
                    let filled = text.lines().filter(|line| !masked.lines().any(|shown| shown == *line));
                    filled.filter_map(last_string).for_each(|value| redactor.add(&value));
                }
            }
            Content::Text(text) | Content::AwaitingDns { text, .. } => redactor.add_possible_credentials(text),
            Content::Secret(_) if path.name().ends_with(".env") => {
                let variables = texts().flat_map(|text| environment_variables(&text));
                let secrets = variables.filter(|(name, value)| is_secret_variable(name, value));
                secrets.for_each(|(_, value)| redactor.add_secret_text(&value));
                texts().filter(|text| !text.starts_with(BANNER)).for_each(|text| redactor.add_secret_text(&text));
            }
            Content::Secret(_) | Content::Sourced { .. } | Content::Stored(_)
                if file.content.is_secret() || is_private_copy =>
            {
                texts().for_each(|text| redactor.add_secret_text(&text));
            }
            content if content.is_secret() => texts().for_each(|text| redactor.add_possible_credentials(&text)),
            _ => {}
        }
    }
    for unit in plan.units.values() {
        if let UnitSource::Text(text) = &unit.source {
            redactor.add_possible_credentials(text);
        }
    }
    let bootstrap = plan.join.iter().flat_map(|join| join.bootstrap.sources());
    for source in bootstrap.chain(plan.proxy.iter().map(|proxy| &proxy.url)) {
        let text = match source {
            Source::Inline(content) => Some(String::from_utf8_lossy(content.expose()).into_owned()),
            Source::File(path) => root.text(path),
            Source::Env(name) => std::env::var(name).ok(),
            Source::Exec(_) | Source::Urls { .. } => None,
        };
        redactor.add_possible_credentials(&text.unwrap_or_default());
    }
    if let Some(join) = plan.join.as_ref().filter(|join| join.is_direct()) {
        redactor.add_possible_credentials(&root.text(&join.kubeconfig).unwrap_or_default());
    }
    for source in plan.control_plane.iter().flat_map(ControlPlane::sources) {
        if let Source::Inline(content) = source {
            redactor.add_secret_text(&String::from_utf8_lossy(content.expose()));
        }
    }
    plan.downloads
        .values()
        .chain(&plan.agent)
        .flat_map(|download| &download.urls)
        .for_each(|url| redactor.add_possible_credentials(url));
}

/// The quoted value that a line of a template ends in.
fn last_string(line: &str) -> Option<String> {
    line.match_indices('"').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok())
}
