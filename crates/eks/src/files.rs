//! Adds nodeadm's own files to a plan.

use nodeup_plan::{File, Plan};
use nodeup_render::settings::Settings;
use nodeup_types::{Mode, NodePath, Origin, Problems, holds_credential, mask_credentials};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Serializer, Value};

pub(crate) struct Files<'a> {
    pub(crate) plan: &'a mut Plan,
    pub(crate) settings: &'a Settings,
    pub(crate) problems: &'a mut Problems,
}

impl Files<'_> {
    pub(crate) fn add(&mut self, path: &'static str, file: File) {
        self.add_at(NodePath::fixed(path), file);
    }

    pub(crate) fn add_at(&mut self, path: NodePath, file: File) {
        if self.plan.files.insert(path.clone(), file).is_some() {
            let entry = self.settings.files.iter().find(|entry| entry.path == path);
            let origin = entry.map_or(Origin::key("files"), |entry| entry.origin.clone());
            let remedy = "use the NodeConfig's key for it, or a drop-in beside it";
            self.problems.error(&origin, format!("nodeup writes {path} itself"), remedy);
        }
    }

    /// Adds a file that nodeadm writes in its phase `config`, so that users' scripts may edit it.
    pub(crate) fn add_editable(&mut self, path: NodePath, file: File) {
        self.plan.editable.insert(path.clone());
        self.add_at(path, file);
    }
}

/// JSON with nodeadm's indentation, which scripts may match.
pub(crate) fn json_file(mut value: Value) -> File {
    write_whole_numbers_as_integers(&mut value);
    let mut bytes = Vec::new();
    _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b"    ")));
    let text = String::from_utf8_lossy(&bytes).into_owned() + "\n";
    if holds_credential(&bytes) {
        return File::secret(text);
    }
    // Only root reads these files, so a value that merely looks like a credential is reason enough.
    let mode = if mask_credentials(&text).is_some() { Mode::PRIVATE } else { Mode::PUBLIC };
    File::text(text).mode(mode)
}

/// Go writes `110.0` as `110`, and reads only the latter into an integer.
fn write_whole_numbers_as_integers(value: &mut Value) {
    match value {
        Value::Object(entries) => entries.values_mut().for_each(write_whole_numbers_as_integers),
        Value::Array(items) => items.iter_mut().for_each(write_whole_numbers_as_integers),
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().and_then(|float| float.to_string().parse::<i64>().ok());
            whole.inspect(|whole| *number = (*whole).into());
        }
        _ => {}
    }
}
