//! crictl, for a config that asks for it, and the file that points it at this node's containerd.

use nodeup_plan::{Content, File};
use nodeup_types::{Mode, NodePath};

use crate::component::Component;
use crate::downloads;
use crate::renderer::{BANNER, Renderer};

const CONFIG: &str = "/etc/crictl.yaml";

pub(super) fn render(renderer: &mut Renderer<'_>, socket: &NodePath) {
    if renderer.settings.crictl.is_none() {
        return;
    }
    if downloads::install(renderer, Component::Crictl).is_some() {
        let content = Content::Download { name: Component::Crictl.name().into(), member: Some("crictl".into()) };
        renderer.plan.files.insert(renderer.os.bin.join("crictl"), File::new(content).mode(Mode::EXECUTABLE));
    }
    if !renderer.own_files().any(|file| file.path.as_str() == CONFIG) {
        let endpoint = serde_json::Value::from(format!("unix://{socket}"));
        let text = format!("{BANNER}runtime-endpoint: {endpoint}\nimage-endpoint: {endpoint}\n");
        renderer.plan.files.insert(NodePath::fixed(CONFIG), File::text(text));
    }
}
