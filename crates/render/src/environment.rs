//! The variables that a config gives a program. A secret one is never written to a file that others can read.

use nodeup_plan::{File, split_words};
use nodeup_types::{Invalid, NodePath, Problems, is_secret_variable};

use crate::quote::environment_line;
use crate::renderer::BANNER;
use crate::settings::Pairs;

/// Returns a file for `EnvironmentFile=`.
pub(crate) fn file(variables: &Pairs, problems: &mut Problems) -> File {
    let lines = variables.iter().filter_map(|pair| problems.check(&pair.origin, environment_line(&pair.0, &pair.1)));
    let text = BANNER.to_owned() + &lines.collect::<String>();
    if variables.iter().any(|pair| is_secret_variable(&pair.0, &pair.1)) {
        File::secret(text)
    } else {
        File::text(text)
    }
}

/// Returns the variables of a unit's `Environment=` line, if one is a secret. systemd expands nothing in an environment
/// file, so a line with a specifier has to stay in the unit.
fn secret_variables(line: &str) -> Option<Vec<(String, String)>> {
    let words = split_words(line.trim().strip_prefix("Environment=").filter(|rest| !rest.contains(['%', '\\']))?)?;
    let pairs = words.iter().map(|word| word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
    pairs.collect::<Option<Vec<_>>>().filter(|pairs| pairs.iter().any(|(name, value)| is_secret_variable(name, value)))
}

/// Whether a line of a unit sets a secret variable.
pub fn sets_a_secret(line: &str) -> bool {
    secret_variables(line).is_some()
}

/// Moves each line of a unit that sets a secret to a file at `path`. Returns the new text, and the file if it is
/// needed.
pub fn move_secrets(unit: &str, path: &NodePath) -> (String, Option<File>) {
    let (mut text, mut moved) = (String::new(), String::new());
    for line in unit.split_inclusive('\n') {
        let written = |pairs: Vec<(String, String)>| -> Option<String> {
            pairs.iter().map(|(name, value)| environment_line(name, value).ok()).collect()
        };
        let continues_a_line = text.ends_with("\\\n");
        match secret_variables(line).and_then(written) {
            Some(lines) if !continues_a_line => {
                moved += &lines;
                text += &format!("EnvironmentFile={path}\n");
            }
            _ => text += line,
        }
    }
    (text, (!moved.is_empty()).then(|| File::secret(BANNER.to_owned() + &moved)))
}

/// Returns the line for `ctr run --env-file` if a container's variable is a secret. Returns None for any other
/// variable, and for one that systemd expands, which has to stay on the command line.
pub fn container_secret(name: &str, value: &str) -> Option<Result<String, Invalid>> {
    let rest = value.replace("$$", "").replace("%%", "");
    if !is_secret_variable(name, value) || rest.contains("${") || (rest.starts_with('%') && rest.len() == 2) {
        return None;
    } else if value.contains(['\n', '\r']) {
        let remedy = "put it in a `secret` file, which the container finds beneath /rootfs";
        return Some(Err(Invalid::new(format!("{name} is a secret of several lines"), remedy)));
    }
    Some(Ok(format!("{name}={}\n", value.replace("$$", "$").replace("%%", "%"))))
}
