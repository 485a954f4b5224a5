//! A piece of a config with the verdict that it should get. The tests against the real programs use these too.

use nodeup_plan::{Facts, File, Plan};
use nodeup_render::settings::{Container, Data, Fields, Hook, HookForm, Pairs, Settings, UserFile};
use nodeup_types::{Located, Origin, Problems, UnitName};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const KUBELET: &str = include_str!("cases/kubelet.yaml");
pub(crate) const KUBELET_START: &str = include_str!("cases/kubelet_start.yaml");
pub(crate) const KUBELET_PODS: &str = include_str!("cases/kubelet_pods.yaml");
pub(crate) const CONTAINERD: &str = include_str!("cases/containerd.yaml");
pub(crate) const SYSTEMD: &str = include_str!("cases/systemd.yaml");

pub(crate) const DROP_INS: &str = "/etc/kubelet.d";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    #[default]
    Ok,
    Warning,
    Error,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) is: Verdict,
    /// Words of the cause or the remedy.
    pub(crate) says: String,
    /// What the real program does, if not the same: it takes the config in silence, complains, or refuses it.
    pub(crate) really: Option<Verdict>,
    /// Words of the kubelet's log, the Node's resources or a pod's events that show why no pod runs.
    pub(crate) symptom: String,
    /// The one version that the case is for.
    pub(crate) kubelet: Option<String>,
    pub(crate) containerd: Option<String>,
    /// The case is only for a machine with cgroup v1.
    pub(crate) cgroup_v1: bool,
    pub(crate) config: Value,
    pub(crate) flags: Value,
    /// The fields of each of the kubelet's drop-ins.
    pub(crate) drop_ins: Vec<Value>,
    pub(crate) toml: String,
    pub(crate) hooks: Vec<Value>,
    pub(crate) files: Vec<Value>,
    pub(crate) sysctls: Value,
}

pub(crate) fn read(table: &str) -> Vec<Case> {
    serde_saphyr::from_str(table).unwrap()
}

impl Case {
    pub(crate) fn kubelet_version(&self) -> &str {
        self.kubelet.as_deref().unwrap_or("1.34.3")
    }

    pub(crate) fn all_flags(&self) -> Value {
        let mut flags = self.flags.clone();
        if !self.drop_ins.is_empty() {
            flags["config-dir"] = DROP_INS.into();
        }
        flags
    }

    pub(crate) fn all_files(&self) -> Vec<Value> {
        let drop_in = |(index, fields): (usize, &Value)| {
            let content = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n".to_owned();
            let lines = fields.as_object().into_iter().flatten().map(|(name, value)| format!("{name}: {value}\n"));
            json!({"path": format!("{DROP_INS}/{index}.conf"), "content": content + &lines.collect::<String>()})
        };
        self.files.iter().cloned().chain(self.drop_ins.iter().enumerate().map(drop_in)).collect()
    }

    pub(crate) fn facts(&self) -> Facts {
        Facts { cgroup_version: if self.cgroup_v1 { 1 } else { 2 }, ..Facts::default() }
    }

    /// The case for this containerd, unless it is for another.
    pub(crate) fn with_containerd(&self, version: &str) -> Self {
        let version = self.containerd.clone().unwrap_or(version.to_owned());
        let table = |part: &str| match version.starts_with("1.") {
            true => "plugins.'io.containerd.grpc.v1.cri'".to_owned(),
            false => format!("plugins.'io.containerd.cri.v1.{part}'"),
        };
        let toml = self.toml.replace("$IMAGES", &table("images")).replace("$RUNTIME", &table("runtime"));
        Self { toml, containerd: Some(version), ..self.clone() }
    }

    pub(crate) fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.kubelet.program.version = Some(located(self.kubelet_version().parse().unwrap()));
        settings.kubelet.config = fields(&self.config);
        settings.kubelet.flags = pairs(&self.all_flags());
        settings.containerd.program.version = self.containerd.as_ref().map(|version| located(version.parse().unwrap()));
        settings.containerd.config = vec![located(self.toml.clone())];
        settings.hooks = self.hooks.iter().map(hook).collect();
        settings.files = self.all_files().iter().enumerate().map(file).collect();
        settings.sysctls = pairs(&self.sysctls);
        settings
    }
}

/// There is a plan even when there are errors, which lets a test show it to the real program.
pub(crate) fn render(settings: &Settings) -> (Plan, Problems) {
    render_for(settings, &Facts::default())
}

pub(crate) fn render_for(settings: &Settings, facts: &Facts) -> (Plan, Problems) {
    let mut problems = Problems::default();
    (nodeup_render::render(settings, facts, &mut problems), problems)
}

pub(crate) fn located<T>(value: T) -> Located<T> {
    Located { value, origin: Origin::key("case") }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(text).collect()
}

fn pairs(map: &Value) -> Pairs {
    map.as_object().into_iter().flatten().map(|(name, value)| located((name.clone(), text(value)))).collect()
}

fn fields(map: &Value) -> Fields {
    map.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), data(value))).collect()
}

fn data(value: &Value) -> Located<Data> {
    located(match value {
        Value::Null => Data::Null,
        Value::Array(items) => Data::List(items.iter().map(data).collect()),
        Value::Object(_) => Data::Map(fields(value)),
        _ => Data::Scalar { text: text(value), value: value.clone() },
    })
}

fn hook(hook: &Value) -> Hook {
    let name = |name: &String| located(UnitName::or_service(name).unwrap());
    let units = |key: &str| texts(&hook[key]).iter().map(name).collect();
    let (manifest, container) = (located(text(&hook["manifest"])), &hook["execContainer"]);
    let form = if hook["masked"] == true {
        HookForm::Masked
    } else if hook["enabled"] == false {
        HookForm::Disabled
    } else if container.is_object() {
        let (image, command) = (located(text(&container["image"])), texts(&container["command"]));
        HookForm::Container(Container { image, command, environment: Vec::new() })
    } else if hook["useRawManifest"] == true {
        HookForm::RawManifest(manifest)
    } else {
        HookForm::Manifest(manifest)
    };
    let roles = texts(&hook["roles"]);
    Hook {
        name: name(&text(&hook["name"])),
        roles,
        requires: units("requires"),
        before: units("before"),
        form,
        timeout: None,
    }
}

fn file((index, file): (usize, &Value)) -> UserFile {
    UserFile {
        download: None,
        is_read_at_boot: false,
        path: text(&file["path"]).parse().unwrap(),
        origin: Origin::key(&format!("files[{index}]")),
        roles: texts(&file["roles"]),
        file: File::text(text(&file["content"])),
    }
}
