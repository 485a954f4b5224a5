//! A hook that runs a container with `ctr`: privileged, on the host's network, with the host at `/rootfs`.

use nodeup_plan::{File, HOSTS_DIRECTORY, Script};
use nodeup_types::{NodePath, Problems, Sha256Digest, UnitName};

use crate::containerd::{Runtime, full_image_name};
use crate::environment::container_secret;
use crate::quote::{check_variable_name, exec_argument, expanding_exec_argument};
use crate::settings::Container;

const MOUNTS: [(&str, &str); 3] =
    [("/", "/rootfs"), ("/var/run/dbus", "/var/run/dbus"), ("/run/systemd", "/run/systemd")];
/// containerd allows 76 characters.
const MAX_ID_LENGTH: usize = 64;

/// The body of the `[Service]` section, and the file of its secret variables if it has any.
pub(super) fn service(
    problems: &mut Problems,
    name: &UnitName,
    container: &Container,
    runtime: &Runtime,
) -> (String, Option<(NodePath, File)>) {
    let image = problems.check(&container.image.origin, full_image_name(&container.image)).unwrap_or_default();
    let id = container_id(name);
    let ctr = [runtime.ctr.as_str(), "--address", runtime.socket.as_str(), "--namespace", "k8s.io"]
        .map(exec_argument)
        .join(" ");

    let mut run = vec![format!("{ctr} run --rm --privileged --net-host")];
    run.extend(MOUNTS.map(|(source, target)| format!("--mount type=bind,src={source},dst={target},options=rbind:rw")));
    let (mut secrets, path) = (String::new(), secrets_path(name));
    for pair in &container.environment {
        problems.check(&pair.origin, check_variable_name(&pair.0));
        match container_secret(&pair.0, &pair.1) {
            Some(line) => secrets.extend(problems.check(&pair.origin, line)),
            None => run.push(format!("--env {}", expanding_exec_argument(&format!("{}={}", pair.0, pair.1)))),
        }
    }
    let file = (!secrets.is_empty()).then(|| (path, File::secret(secrets).restarts(name.clone())));
    run.extend(file.iter().map(|(path, _)| format!("--env-file {path}")));
    let command = container.command.iter().map(|word| expanding_exec_argument(word));
    run.push([image.clone(), id.clone()].into_iter().chain(command).collect::<Vec<_>>().join(" "));

    let body = format!(
        "Type=oneshot\n\
         RemainAfterExit=yes\n\
         # Without the registry, the image from an earlier boot is used.\n\
         ExecStartPre=-{ctr} images pull --hosts-dir {HOSTS_DIRECTORY} {image}\n\
         # A run that was cut short leaves its container behind.\n\
         ExecStartPre=-{ctr} tasks delete --force {id}\n\
         ExecStartPre=-{ctr} containers delete {id}\n\
         ExecStart={}\n",
        run.join(" \\\n  ")
    );
    (body, file)
}

pub(super) fn secrets_path(name: &UnitName) -> NodePath {
    NodePath::fixed(Script::DIRECTORY).join(format!("{}.env", container_id(name)))
}

/// The unit's name if containerd takes that as an ID, or else a hash of it.
fn container_id(name: &UnitName) -> String {
    let is_word = |part: &str| !part.is_empty() && part.chars().all(|letter| letter.is_ascii_alphanumeric());
    if name.as_str().len() <= MAX_ID_LENGTH && name.as_str().split(['.', '_', '-']).all(is_word) {
        return name.to_string();
    }
    Sha256Digest::of(name.as_str()).to_string()
}
