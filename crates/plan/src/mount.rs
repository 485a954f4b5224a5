//! A mount as systemd units, so that it comes back at each boot with no help from nodeup.

use std::fmt::Write;

use nodeup_types::{Invalid, NodePath, UNIT_DIRECTORY, UnitName};

use crate::{Entry, File, Mount, MountSource};

/// Given a device and then a command, runs the command on the device if that is blank: it can be read, and blkid
/// finds no file system, partition table or other signature. blkid's status is 0 or 2 then, as it is a partition or not.
const FORMAT_IF_BLANK: &str = "head -c 1048576 \"$$0\" >/dev/null || exit 1; \\\n  \
                               found=$$(blkid -p -s TYPE -s PTTYPE -o value \"$$0\"); \\\n  \
                               case $$?$$found in 0|2) exec \"$$@\" \"$$0\";; 0*) exit 0;; esac; exit 1";

const SCRIPTS: &str = "/etc/nodeup/volumes";

impl Mount {
    /// The device or the directory that is mounted.
    pub fn what(&self) -> &NodePath {
        match &self.source {
            MountSource::Device { device: path, .. }
            | MountSource::Bind(path)
            | MountSource::Prepared { what: path, .. } => path,
        }
    }

    /// None for a bind mount.
    pub fn filesystem(&self) -> Option<&str> {
        match &self.source {
            MountSource::Device { filesystem, .. } => Some(filesystem),
            MountSource::Bind(_) => None,
            MountSource::Prepared { filesystem, .. } => filesystem.as_deref(),
        }
    }

    /// Refuses what a unit file cannot hold as text.
    pub fn check(&self) -> Result<(), Invalid> {
        let path = &self.path;
        let refuse = |cause: String, remedy: &str| Err(Invalid::new(format!("cannot mount {path}: {cause}"), remedy));
        let is_spoilt = |text: &str| text.contains(char::is_control) || text.ends_with(['\\', ' ']);
        let mut texts = self.options.iter().map(String::as_str).chain([path.as_str(), self.what().as_str()]);
        if let Some(text) = texts.find(|text| is_spoilt(text)) {
            return refuse(format!("{text:?} holds a control character, or ends in a space or `\\`"), "remove that");
        }
        if path.parent().is_none() || self.formatter_name().parse::<UnitName>().is_err() {
            return refuse("it is the root, or too long for the name of a unit".into(), "choose another path");
        }
        let MountSource::Device { device, filesystem, format_options } = &self.source else { return Ok(()) };
        if device.beneath("/dev").is_none() {
            return refuse(format!("{device} is not a device"), "give a path in /dev, such as one in /dev/disk/by-id");
        }
        if filesystem.is_empty() || !filesystem.chars().all(|letter| letter.is_ascii_alphanumeric()) {
            return refuse(format!("{filesystem:?} is not the name of a file system"), "write one such as ext4 or xfs");
        }
        if format_options.iter().any(|option| option.contains(char::is_control)) {
            return refuse("an option for formatting holds a control character".into(), "remove it");
        }
        Ok(())
    }

    /// Its mount unit, and then the service that formats or prepares its source.
    pub fn units(&self) -> Vec<UnitName> {
        let formatter = (!matches!(self.source, MountSource::Bind(_))).then(|| self.formatter_name());
        [self.unit_name()].into_iter().chain(formatter).filter_map(|name| name.parse().ok()).collect()
    }

    /// The files of its units, and the link that mounts it at boot.
    pub fn entries(&self) -> Vec<(NodePath, Entry)> {
        let place = |name: &str| NodePath::fixed(UNIT_DIRECTORY).join(name);
        let (name, formatter) = (self.unit_name(), self.formatter_name());
        let (what, path) = (literal(self.what().as_str()), literal(self.path.as_str()));
        let mut entries = vec![(place(&format!("local-fs.target.wants/{name}")), Entry::Link(place(&name)))];
        let mut options = self.options.clone();
        let mut text = format!("[Unit]\nDescription=Volume at {path}\nBefore=containerd.service kubelet.service\n");
        match &self.source {
            MountSource::Bind(_) => {}
            MountSource::Device { device, filesystem, format_options } => {
                _ = write!(text, "Wants={formatter}\nAfter={formatter}\n");
                let service = formatter_text(device, filesystem, format_options);
                entries.push((place(&formatter), Entry::File(File::text(service))));
            }
            MountSource::Prepared { script, .. } => {
                _ = write!(text, "Requires={formatter}\nAfter={formatter}\n");
                let script_path = NodePath::fixed(SCRIPTS).join(name.replace(".mount", ".sh"));
                entries.push((place(&formatter), Entry::File(File::text(self.preparer_text(&script_path)))));
                entries.push((script_path, Entry::File(File::text(script))));
            }
        }
        let kind = self.filesystem().unwrap_or_else(|| {
            options.insert(0, "bind".into());
            "none"
        });
        _ = write!(text, "\n[Mount]\nWhat={what}\nWhere={path}\nType={kind}\n");
        if !options.is_empty() {
            _ = writeln!(text, "Options={}", literal(&options.join(",")));
        }
        entries.push((place(&name), Entry::File(File::text(text + "\n[Install]\nWantedBy=local-fs.target\n"))));
        entries
    }

    fn preparer_text(&self, script: &NodePath) -> String {
        let above = [&self.path, self.what()].map(|path| quoted(path.parent().as_ref().unwrap_or(path).as_str()));
        format!(
            "[Unit]\nDescription=Prepare the volume at {}\nDefaultDependencies=no\n\
             After=systemd-remount-fs.service systemd-udev-trigger.service\nRequiresMountsFor={}\n\n\
             [Service]\nType=oneshot\nTimeoutStartSec=30min\nExecStart=/bin/sh {}\n",
            literal(self.path.as_str()),
            above.join(" "),
            quoted(script.as_str()),
        )
    }

    fn unit_name(&self) -> String {
        format!("{}.mount", self.path.unit_stem())
    }

    fn formatter_name(&self) -> String {
        format!("nodeup-format-{}.service", self.path.unit_stem())
    }
}

/// It runs at each boot, since a cloud's local disk is blank again after a stop.
fn formatter_text(device: &NodePath, filesystem: &str, options: &[String]) -> String {
    let (unit, program) = (format!("{}.device", device.unit_stem()), format!("mkfs.{filesystem}"));
    let words = [device.as_str(), &program].into_iter().chain(options.iter().map(String::as_str));
    let words: Vec<String> = words.map(|word| quoted(word).replace('$', "$$")).collect();
    format!(
        "[Unit]\nDescription=Format {} if it is blank\nDefaultDependencies=no\nRequires={unit}\nAfter={unit}\n\n\
         [Service]\nType=oneshot\nExecStart=/bin/sh -c '{FORMAT_IF_BLANK}' \\\n  {}\n",
        literal(device.as_str()),
        words.join(" ")
    )
}

fn quoted(word: &str) -> String {
    format!("\"{}\"", literal(word).replace('\\', r"\\").replace('"', "\\\""))
}

fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_cannot_add_a_line_to_the_unit() {
        let path = NodePath::fixed("/data");
        for option in ["a\n[Unit]", "a\\"] {
            let mount =
                Mount { path: path.clone(), source: MountSource::Bind(path.clone()), options: vec![option.into()] };
            assert!(mount.check().is_err(), "{option}");
        }
    }
}
