//! Where an OpenStack login is kept: `clouds.yaml`, the `OS_*` variables, or kOps' own file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::{CloudError, Environment, ini, login};

pub(super) struct Settings {
    /// The settings, by the names that they have in `clouds.yaml`.
    values: BTreeMap<String, String>,
    pub(super) verifies: bool,
    /// Where the settings came from, for error messages.
    pub(super) origin: String,
}

#[derive(Deserialize)]
struct CloudsFile {
    #[serde(default)]
    clouds: BTreeMap<String, Cloud>,
}

#[derive(Deserialize)]
struct Cloud {
    #[serde(default)]
    auth: BTreeMap<String, Option<String>>,
    region_name: Option<String>,
    interface: Option<String>,
    cacert: Option<String>,
    verify: Option<bool>,
}

impl Settings {
    pub(super) fn find(environment: &Environment) -> Result<Self, CloudError> {
        let values = environment.with_prefix("OS_").map(|(name, value)| (name.to_ascii_lowercase(), value.into()));
        let mut settings = Self { values: values.collect(), verifies: true, origin: "the OS_* variables".into() };
        if let Some(name) = environment.get("OS_CLOUD") {
            // An entry of `clouds.yaml` is a complete login, so variables of another login must not be mixed into it.
            settings
                .values
                .retain(|key, _| matches!(key.as_str(), "region_name" | "interface" | "cacert" | "password"));
            settings.add_cloud(environment, name)?;
        } else if environment.first(&["OS_AUTH_URL", "OS_AUTH_TOKEN"]).is_none() {
            settings.add_kops_file(environment)?;
        }
        Ok(settings)
    }

    /// Returns the value of the first of these keys that is set.
    pub(super) fn get(&self, keys: &[&str]) -> Option<&str> {
        keys.iter().find_map(|key| self.values.get(*key).map(String::as_str))
    }

    pub(super) fn require(&self, keys: &[&str]) -> Result<&str, CloudError> {
        let key = keys.first().unwrap_or(&"");
        self.get(keys).ok_or_else(|| CloudError::permanent(format!("there is no {key} in {}; add it", self.origin)))
    }

    fn add_cloud(&mut self, environment: &Environment, name: &str) -> Result<(), CloudError> {
        let home = environment.path("XDG_CONFIG_HOME", ".config").map(|directory| directory.join("openstack"));
        let directories = [Some(PathBuf::from(".")), home, Some("/etc/openstack".into())];
        let locate = |variable: &str, file: &str| {
            let mut usual = directories.iter().flatten().map(|directory| directory.join(file));
            environment.get(variable).map(PathBuf::from).or_else(|| usual.find(|path| path.exists()))
        };
        let path = locate("OS_CLIENT_CONFIG_FILE", "clouds.yaml").ok_or_else(|| {
            CloudError::permanent("OS_CLOUD is set, but there is no clouds.yaml; unset it, or add one")
        })?;
        let cloud = read_cloud(&path, name)?.ok_or_else(|| {
            CloudError::permanent(format!("{} has no cloud {name:?}; check OS_CLOUD", path.display()))
        })?;
        let secrets = locate("OS_CLIENT_SECURE_FILE", "secure.yaml").map(|path| read_cloud(&path, name));
        let region = self.values.remove_entry("region_name");
        for Cloud { auth, region_name, interface, cacert, verify } in
            [cloud].into_iter().chain(secrets.transpose()?.flatten())
        {
            let others = [("region_name", region_name), ("interface", interface), ("cacert", cacert)];
            let values = auth.into_iter().chain(others.map(|(key, value)| (key.into(), value)));
            self.values.extend(values.filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_empty())?))));
            self.verifies = verify.unwrap_or(self.verifies);
        }
        self.values.extend(region);
        self.origin = path.display().to_string();
        Ok(())
    }

    fn add_kops_file(&mut self, environment: &Environment) -> Result<(), CloudError> {
        let path = environment.path("OPENSTACK_CREDENTIAL_FILE", ".openstack/config");
        let mut sections = ini::read(path.as_deref())?;
        let Some((path, mut login)) = path.zip(sections.remove("Default")) else {
            return Err(CloudError::permanent("there is no OpenStack login; set OS_CLOUD, or the OS_* variables"));
        };
        self.values.extend(login.remove("identity").map(|url| ("auth_url".into(), url)));
        self.values.extend(login);
        self.values.extend(["Swift", "Global"].iter().filter_map(|name| sections.remove(*name)).flatten());
        self.origin = path.display().to_string();
        Ok(())
    }
}

/// The parser's own message is dropped, since it quotes the file.
fn read_cloud(path: &Path, name: &str) -> Result<Option<Cloud>, CloudError> {
    let file = serde_saphyr::from_str::<CloudsFile>(&login::read(path)?).map_err(|error| {
        let line = error.location().map(|location| format!(":{}", location.line())).unwrap_or_default();
        CloudError::permanent(format!("{}{line} is not what a clouds.yaml holds; mend it", path.display()))
    });
    Ok(file?.clouds.remove(name))
}
