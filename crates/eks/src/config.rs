//! NodeConfigs and the native layers that add to them, merged and checked.

use nodeup_config::{Diagnostics, Documents};
use nodeup_plan::{Facts, Plan};
use nodeup_render::settings::{Data, Settings};
use nodeup_types::{
    Origin, PLACEHOLDER, Problem, Problems, Severity, Sha256Digest, Version, is_secret_variable, mask_credentials,
};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::node::Node;
use crate::spec::{API_VERSION, KIND, Spec};
use crate::{Layers, environment, machine};

pub struct Config {
    spec: Spec,
    /// None if it has errors.
    cluster: Option<Cluster>,
    /// What the native layers say.
    native: Settings,
    native_digest: Option<Sha256Digest>,
    native_text: String,
    documents: Documents,
    /// Those of single documents, and then those of the whole too.
    in_documents: Problems,
    problems: Problems,
}

/// What a node has to find out for this config, beside the facts that are always read.
pub struct Needs<'a> {
    /// The variables for nodeup's own requests.
    pub environment: Vec<(String, String)>,
    pub private_dns_name: bool,
    pub ipv6: bool,
    /// The host whose addresses go in `/etc/hosts`.
    pub api_server_host: Option<&'a str>,
}

impl Config {
    pub fn read(layers: &Layers) -> Self {
        let native = nodeup_config::Config::read_additions(&layers.native);
        let (native_digest, native_text) = (native.digest(), native.merged());
        let (native, mut documents, mut problems) = native.into_parts();
        let mut spec = Spec::default();
        for input in &layers.node_configs {
            let Some(mut found) = documents.read_all(input, &mut problems).map(Vec::into_iter) else { continue };
            match found.find(|document| !matches!(document.value, Data::Null)) {
                Some(document) => spec.add(&document, &mut problems),
                None => problems.error(&documents.start_of_last(), "this NodeConfig is empty", "remove it"),
            }
            for ignored in found.filter(|document| !matches!(document.value, Data::Null)) {
                let cause = "only the first document of a NodeConfig counts, so this one has no effect";
                problems.warn(&ignored.origin, cause, "give it a MIME part, or a file, of its own");
            }
        }
        for invalid in &layers.passed_over {
            problems.add(Severity::Warning, &Origin::default(), invalid.clone());
        }
        let in_documents = problems.clone();
        // A document that could not be read may have what seems to be missing.
        let cluster = if problems.has_errors() { None } else { Cluster::of(&spec, &mut problems) };
        crate::cluster::check_native(&native, &mut problems);
        if let Some(download) = &native.agent.download {
            let cause = "nodeup does not replace itself on a node that has a NodeConfig";
            problems.error(&download.origin, cause, "put the new nodeup in the machine image");
        }
        Self { spec, cluster, native, native_digest, native_text, documents, in_documents, problems }
    }

    /// What the native layers say.
    pub fn native_settings(&self) -> &Settings {
        &self.native
    }

    /// The settings for such a machine. None if the config has errors.
    pub fn settings(&self, facts: &Facts) -> Option<Settings> {
        let cluster = self.cluster.as_ref()?;
        Some(Node::new(&self.spec, cluster, &self.native, facts).settings(&mut Problems::default()))
    }

    pub fn needs(&self) -> Needs<'_> {
        Needs {
            environment: environment::variables(&self.spec, &[environment::EVERY_SERVICE]).collect(),
            private_dns_name: !self.spec.has_gate("InstanceIdNodeName"),
            ipv6: self.cluster.as_ref().is_some_and(|cluster| cluster.dns.is_ipv6()),
            api_server_host: self.cluster.as_ref().and_then(|cluster| cluster.outpost_host.as_deref()),
        }
    }

    /// What is wrong with these documents, whatever others may add to them.
    pub fn check_documents(&self) -> Diagnostics {
        self.documents.diagnostics(&self.in_documents)
    }

    /// What is wrong with the config on any machine.
    pub fn check(&self) -> Diagnostics {
        self.documents.diagnostics(&self.problems)
    }

    /// The plan, unless there is an error, and everything that is wrong.
    pub fn render(&self, facts: &Facts) -> (Option<Plan>, Diagnostics) {
        let mut problems = self.problems.clone();
        let plan = self.cluster.as_ref().map(|cluster| {
            let node = Node::new(&self.spec, cluster, &self.native, facts);
            let (mut settings, mut shared) = (node.settings(&mut problems), Problems::default());
            self.name_for_pool(&mut settings);
            let plan = nodeup_render::render(&settings, facts, &mut shared);
            shared.iter().for_each(|problem| problems.push(as_nodeadm_would(problem)));
            let digest = Sha256Digest::of(json!([self.spec.to_json(), self.native_digest]).to_string());
            Plan { config_digest: Some(digest), ..node.complete(plan, &settings, &mut problems) }
        });
        (plan.filter(|_| !problems.has_errors()), self.documents.diagnostics(&problems))
    }

    /// The merged NodeConfig, secrets included.
    pub fn to_json(&self) -> Value {
        json!({"kind": KIND, "apiVersion": API_VERSION, "metadata": {}, "spec": self.spec.to_json()})
    }

    /// The merged NodeConfig and then the merged native layers, with placeholders for secrets.
    pub fn merged(&self) -> String {
        let mut document = self.to_json();
        conceal("", &mut document);
        let native = if self.native_digest.is_some() { format!("---\n{}", self.native_text) } else { String::new() };
        format!("{document:#}\n{native}")
    }

    pub fn holds_secret(&self) -> bool {
        let mut public = self.to_json();
        conceal("", &mut public);
        public != self.to_json()
    }

    pub(crate) fn kubelet_version(&self, facts: &Facts) -> Option<Version> {
        machine::kubelet_version(&self.native, facts)
    }

    /// A pool knows a config by a name that covers no secret. The native layers have given it theirs.
    fn name_for_pool(&self, settings: &mut Settings) {
        let Some(rollout) = settings.rollout.as_mut().map(|rollout| &mut rollout.value) else { return };
        let (whole, mut public) = (self.spec.to_json(), self.spec.to_json());
        conceal("", &mut public);
        if public != whole || rollout.secrets.is_some() {
            rollout.secrets = Some(Sha256Digest::of(json!([whole, rollout.config, rollout.secrets]).to_string()));
        }
        rollout.config = Sha256Digest::of(json!([public, rollout.config]).to_string()).to_string()[..12].to_owned();
    }
}

/// nodeadm hands a NodeConfig's settings on unchecked, and a script may mend them before the kubelet starts. So what
/// the shared checks find in them is a warning. A node that they break fails its verification.
fn as_nodeadm_would(problem: &Problem) -> Problem {
    let key = &problem.origin.key;
    // A problem without a place is with a default, on this machine.
    let is_of_default = problem.origin == Origin::key(key) && (key.starts_with("kubelet.config") || key == "node.swap");
    let severity = if key.starts_with("spec.") || is_of_default { Severity::Warning } else { problem.severity };
    Problem { severity, ..problem.clone() }
}

fn conceal(key: &str, value: &mut Value) {
    match value {
        Value::Object(entries) => entries.iter_mut().for_each(|(key, value)| conceal(key, value)),
        Value::Array(items) => items.iter_mut().for_each(|item| conceal("", item)),
        Value::String(text) if key != "certificateAuthority" => {
            let is_login = key == "config" && nodeup_render::has_registry_login(text);
            if is_login || is_secret_variable(key, text) || mask_credentials(text).is_some() {
                *text = PLACEHOLDER.into();
            }
        }
        _ => {}
    }
}
