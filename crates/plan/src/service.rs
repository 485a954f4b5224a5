//! The command and the environment that systemd gives a service.

use std::collections::{BTreeMap, BTreeSet};

use nodeup_types::{NodePath, UnitName};

use crate::definition::read_unit;
use crate::{Tree, UnitFile, environment_variables, split_words};

pub struct Service {
    /// The unit file with its drop-ins.
    pub unit: UnitFile,
    /// The paths of those, of its environment files and of its programs.
    pub inputs: BTreeSet<NodePath>,
    /// The words of its command, with its variables put in.
    pub words: Vec<String>,
    /// The variables that are not there for its command.
    pub environment: BTreeMap<String, String>,
}

impl Service {
    /// None if there is no such service.
    pub fn read(name: &'static str, tree: &dyn Tree, unit_directory: &NodePath) -> Option<Self> {
        let (unit, inputs, _) = read_unit(&UnitName::fixed(name), unit_directory, tree);
        let stated = unit.values("Service", "Environment").into_iter().filter_map(split_words).flatten();
        let stated = stated.filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into())));
        let paths = unit.values("Service", "EnvironmentFile").into_iter().map(|it| it.trim_start_matches('-').parse());
        let texts = paths.flatten().filter_map(|path| tree.text(&path));
        let variables: BTreeMap<String, String> =
            stated.chain(texts.flat_map(|text| environment_variables(&text))).collect();

        let mut environment = variables.clone();
        let mut value_of = |name: &str| {
            environment.remove(name);
            variables.get(name).cloned().unwrap_or_default()
        };
        let command = split_words(&unit.values("Service", "ExecStart").last()?.replace("%%", "%"))?;
        let words = command.iter().flat_map(|word| expand(word, &mut value_of)).collect();
        Some(Self { unit, inputs, words, environment })
    }
}

/// A word that is `$NAME` becomes the words of the value. `${NAME}` stays within its word.
fn expand(word: &str, value_of: &mut impl FnMut(&str) -> String) -> Vec<String> {
    if let Some(name) = word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
        let value = value_of(name).replace('\n', " ");
        return split_words(&value).unwrap_or_else(|| value.split_whitespace().map(str::to_owned).collect());
    }
    let (mut expanded, mut rest) = (String::new(), word);
    while let Some((before, after)) = rest.split_once('$') {
        let (value, after) = match after.strip_prefix('{').and_then(|after| after.split_once('}')) {
            Some((name, after)) => (value_of(name), after),
            None => ("$".into(), after.strip_prefix('$').unwrap_or(after)),
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    vec![expanded + rest]
}

#[cfg(test)]
mod tests {
    use nodeup_types::UNIT_DIRECTORY;

    use super::*;
    use crate::{Entry, File, Layout};

    #[test]
    fn a_command_gets_its_variables_as_systemd_puts_them_in() {
        let unit = "[Service]\nEnvironment=\"ONE=a b\" KEPT=1\nEnvironmentFile=-/env\n\
                    ExecStart=/bin/a $LONG $BARE $UNSET --one=${ONE} --cost=$$5\n";
        let variables = "  # LONG=no\nLONG=\"--a=1 \\\n--b='x y'\n--c\"\nBARE=--d \\\n--e\n";
        let files = [("/etc/systemd/system/a.service", unit), ("/env", variables)];
        let layout = Layout::from(files.map(|(path, text)| (NodePath::fixed(path), Entry::File(File::text(text)))));
        let service = Service::read("a.service", &layout, &NodePath::fixed(UNIT_DIRECTORY)).unwrap();
        assert_eq!(service.words, ["/bin/a", "--a=1", "--b=x y", "--c", "--d", "--e", "--one=a b", "--cost=$5"]);
        assert_eq!(Vec::from_iter(service.environment), [("KEPT".into(), "1".into())]);
    }
}
