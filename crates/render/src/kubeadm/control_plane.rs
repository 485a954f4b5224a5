//! The `controlPlane` section: its version, its ClusterConfiguration and its patches.

use nodeup_plan::{
    Bootstrap, ClusterConfiguration, ControlPlane, File, Founding, Inherited, KUBEADM_API, KUBEADM_PATCHES,
};
use nodeup_types::{Located, Mode, NodePath, Problems, Sha256Digest, Version, names_a_secret};

use super::configuration;
use crate::component::Component;
use crate::kubelet::{node_address, to_json};
use crate::renderer::{BANNER, Renderer};
use crate::schema::Release;
use crate::settings::{self, Data, Fields, Settings};

/// Older ones have other phases.
const OLDEST: Release = (1, 33);
/// It shows the configuration to people and to diffs. kubeadm gets a private copy, with the node's own settings.
const CONFIGURATION: &str = "/etc/kubernetes/nodeup/cluster-configuration.yaml";
const PATCH_TARGETS: [&str; 5] =
    ["corednsdeployment", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// What the cluster gives its kubelets, as far as the config tells before that cluster can be asked.
pub(crate) fn expected_settings(settings: &Settings) -> Option<Inherited> {
    let version = Component::Kubeadm.stated_version(settings)?;
    Some(cluster_configuration(settings.control_plane.as_ref()?, version, &mut Problems::default())?.inherited(version))
}

/// None if the config lacks a key that has been reported as missing.
pub(super) fn render(
    renderer: &mut Renderer<'_>,
    settings: &Located<settings::ControlPlane>,
    kubeadm: NodePath,
) -> Option<ControlPlane> {
    let version = Component::Kubeadm.stated_version(renderer.settings)?;
    check_version(renderer, version);
    let endpoint = match &renderer.settings.cluster.bootstrap {
        Some(Bootstrap::Token { server, .. } | Bootstrap::Founder { server }) => url::Url::parse(server).ok(),
        _ => None,
    };
    let endpoint = endpoint.and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    let configuration = cluster_configuration(settings, version, renderer.problems);
    if let Some(fields) = &settings.configuration {
        check_fields_of_other_keys(fields, version, endpoint.as_deref(), renderer.problems);
    }
    if let Some(configuration) = &configuration {
        let text = serde_saphyr::to_string(&configuration.document(version, endpoint.as_deref())).unwrap_or_default();
        let text = BANNER.to_owned() + &text;
        if configuration.holds_secret() {
            let cause =
                "kubeadm publishes `extraEnvs` in kubeadm-config, which every node and bootstrap token can read";
            renderer.problems.warn(&settings.origin, cause, "give a secret variable in `controlPlane.patches`");
        }
        renderer.file(CONFIGURATION, if configuration.holds_secret() { File::secret(text) } else { File::text(text) });
    }
    let founding = endpoint.filter(|_| settings.init).map(|endpoint| Founding {
        endpoint,
        until: settings.init_until,
        token: settings.token.clone(),
        token_lifetime: settings.token_lifetime,
        kube_proxy: settings.kube_proxy.clone().map(|fields| to_json(&Data::Map(fields))),
    });
    let discarded = renderer.settings.discarded.iter().map(|key| key.value.clone());
    Some(ControlPlane {
        version: version.value.clone(),
        kubeadm,
        founding,
        configuration: configuration.filter(|_| settings.configuration.is_some()),
        discarded_edits: discarded.filter(|key| key.starts_with("manifests")).collect(),
        patches: patches(renderer, settings),
        certificate_key: settings.certificate_key.clone(),
        ca_files: settings.ca_files.clone(),
        address: node_address(renderer.settings, renderer.facts),
        port: settings.port,
        ignored_preflight_errors: settings.ignored_preflight_errors.clone(),
    })
}

/// A founder that states none starts with kubeadm's defaults.
fn cluster_configuration(
    settings: &settings::ControlPlane,
    version: &Version,
    problems: &mut Problems,
) -> Option<ClusterConfiguration> {
    let typed = settings.configuration.as_ref().map(|fields| configuration::typed(fields, version.line(), problems));
    typed.map(ClusterConfiguration::new).or(settings.init.then(ClusterConfiguration::default))
}

fn check_version(renderer: &mut Renderer<'_>, version: &Located<Version>) {
    if version.line() < OLDEST {
        let cause = format!("nodeup cannot drive kubeadm {}", version.value);
        renderer.problems.error(&version.origin, cause, format!("use {}.{} or later", OLDEST.0, OLDEST.1));
    } else if !(version.line().1 - 3..=version.line().1).contains(&renderer.release.1) {
        renderer.problems.error(
            &version.origin,
            "the kubelet has to be of this minor version, or at most three behind",
            "remove this, and the control plane follows `kubelet.version`",
        );
    }
}

/// A pasted ClusterConfiguration has these. They may stay as long as they say what nodeup would.
fn check_fields_of_other_keys(fields: &Fields, version: &Version, endpoint: Option<&str>, problems: &mut Problems) {
    let version = version.to_string();
    let expected = [
        ("apiVersion", Some(KUBEADM_API), "convert it with `kubeadm config migrate`"),
        ("kind", Some("ClusterConfiguration"), "give only that document"),
        ("certificatesDir", Some("/etc/kubernetes/pki"), "remove it, and link that directory if need be"),
        ("kubernetesVersion", Some(version.as_str()), "remove it, and set `kubelet.version`"),
        ("controlPlaneEndpoint", endpoint, "remove it, and set `cluster.apiServer`"),
    ];
    for (name, expected, remedy) in expected {
        if let Some((field, expected)) = fields.get(name).zip(expected)
            && field.text().is_some_and(|text| text != expected && text.strip_prefix('v') != Some(expected))
        {
            problems.error(&field.origin, format!("here this has to be {expected}"), remedy);
        }
    }
}

fn patches(renderer: &mut Renderer<'_>, settings: &settings::ControlPlane) -> Option<Sha256Digest> {
    for Located { value: (name, text), origin } in &settings.patches {
        let stem = name.strip_suffix(".yaml").or(name.strip_suffix(".json")).unwrap_or_default();
        let (target, kind) = stem.split_once('+').unwrap_or((stem, "strategic"));
        let is_target = PATCH_TARGETS.iter().any(|known| target.starts_with(known)) && !target.contains('/');
        if is_target && ["strategic", "merge", "json"].contains(&kind) {
            let file = if patch_holds_secret(text) { File::secret(text.as_str()) } else { File::text(text) };
            renderer.plan.files.insert(NodePath::fixed(KUBEADM_PATCHES).join(name), file.mode(Mode::PRIVATE));
        } else {
            let remedy = format!("write TARGET[SUFFIX][+merge|+json].yaml, for one of {}", PATCH_TARGETS.join(", "));
            renderer.problems.error(origin, "kubeadm would apply no patch of this name here", remedy);
        }
    }
    let patches = Vec::from_iter(settings.patches.iter().map(|patch| &patch.value));
    (!patches.is_empty()).then(|| Sha256Digest::of(serde_json::json!(patches).to_string()))
}

/// Whether it has a variable that is named like a secret, whatever its value looks like.
pub fn patch_holds_secret(text: &str) -> bool {
    let mut words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.any(|word| !word.contains(char::is_lowercase) && names_a_secret(word))
}
