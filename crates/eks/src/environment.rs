//! `instance.environment` and `instance.network`: the variables of services, and the machine's resolver.

use std::fmt::Write;

use nodeup_plan::{CONTAINERD_UNIT, Command, File, KUBELET_UNIT};
use nodeup_render::quote::check_variable_name;
use nodeup_types::{Invalid, NodePath, UNIT_DIRECTORY, UnitName, is_secret_variable};

use crate::files::Files;
use crate::node::Node;
use crate::spec::{Spec, Variables};

pub(crate) const EVERY_SERVICE: &str = "default";
const DEFAULTS: &str = "/etc/systemd/system.conf.d/environment.conf";
const RESOLVER: &str = "/run/systemd/resolved.conf.d/40-eks.conf";

/// The variables of these services, in their order.
pub(crate) fn variables(spec: &Spec, services: &[&str]) -> impl Iterator<Item = (String, String)> {
    let maps = services.iter().filter_map(|service| spec.environment.get(*service));
    maps.flat_map(|variables| &variables.value).map(|(name, value)| (name.clone(), value.value.clone()))
}

pub(crate) fn write(node: Node<'_>, files: &mut Files<'_>) {
    for (service, variables) in node.spec.environment.iter().filter(|(_, variables)| !variables.is_empty()) {
        if service == EVERY_SERVICE {
            let file = file("[Manager]", "DefaultEnvironment", variables, files);
            let restarts = [CONTAINERD_UNIT, KUBELET_UNIT].map(UnitName::fixed).into();
            files.add_editable(NodePath::fixed(DEFAULTS), File { restarts, ..file });
        } else if let Some(unit) =
            files.problems.check(&variables.origin, format!("{service}.service").parse::<UnitName>())
        {
            if service.ends_with(".service") {
                files.problems.warn(&variables.origin, format!("this is for {unit}"), "leave out `.service`");
            }
            let file = file("[Service]", "Environment", variables, files);
            files.add_editable(NodePath::fixed(UNIT_DIRECTORY).join(format!("{unit}.d/environment.conf")), file);
        }
    }
    write_resolver(node, files);
}

/// systemd has to read it at once, so that cloud-init's scripts get the variables too.
fn file(section: &str, key: &str, variables: &Variables, files: &mut Files<'_>) -> File {
    let mut text = format!("{section}\n");
    for (name, value) in variables {
        match check_variable_name(name) {
            Ok(()) => _ = writeln!(text, "{key}=\"{name}={}\"", escape(value)),
            Err(Invalid { cause, remedy }) => files.problems.warn(&value.origin, cause + ", and is left out", remedy),
        }
    }
    let is_secret = variables.iter().any(|(name, value)| is_secret_variable(name, value));
    if is_secret { File::secret(text) } else { File::text(text) }.on_change(Command::words("systemctl daemon-reload"))
}

fn escape(value: &str) -> String {
    let escaped = |letter: char| match letter {
        '%' => "%%".into(),
        '"' | '\\' | '\n' | '\r' | '\t' => letter.escape_default().to_string(),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", letter as u8),
        _ => letter.to_string(),
    };
    value.chars().map(escaped).collect()
}

fn write_resolver(Node { spec, facts, .. }: Node<'_>, files: &mut Files<'_>) {
    let Some(first) = spec.nameservers.iter().chain(&spec.domains).next() else { return };
    if !facts.systemd_resolved {
        let remedy = "use an image that runs it, or remove `instance.network`";
        files.problems.error(&first.origin, "this needs systemd-resolved, which this machine does not use", remedy);
    }
    let mut text = "[Resolve]\n".to_owned();
    for (key, values) in [("DNS", &spec.nameservers), ("Domains", &spec.domains)] {
        for value in values.iter().filter(|value| value.trim().contains(|it: char| it.is_control() || it == '\\')) {
            files.problems.error(&value.origin, "this is not an address or a domain", "write one in each item");
        }
        if !values.is_empty() {
            _ = writeln!(text, "{key}={}", Vec::from_iter(values.iter().map(|value| value.trim())).join(" "));
        }
    }
    let restart = Command::words("systemctl try-restart systemd-resolved.service");
    files.add_editable(NodePath::fixed(RESOLVER), File::text(text).on_change(restart));
}
