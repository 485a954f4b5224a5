//! minisign's public keys, and what they say of one layer.

use std::path::{Path, PathBuf};

use minisign_verify::{Error, PublicKey, Signature};
use nodeup_config::Input;
use nodeup_types::Invalid;

use super::{Location, Place, SIGNATURE, USER_DATA, read_whole};

/// Where `install` and user data keep them.
pub const INSTALLED_KEYS: &str = "/etc/nodeup/conf-key.pub";
const SIGN: &str = "sign it with `minisign -Sm FILE`, and put the .minisig beside it";

/// Each in base64. Any of them may sign.
pub struct Keys(pub(super) Vec<String>);

/// Who has made a signature, and what its trusted comment says.
pub(super) struct Signed {
    pub(super) key: String,
    pub(super) at: u64,
    pub(super) file: Option<String>,
}

impl Keys {
    pub fn read(files: &[PathBuf]) -> Result<Self, Invalid> {
        let mut keys = Vec::new();
        for file in files {
            let refuse = |cause: String, remedy| Invalid::new(format!("--conf-key {} {cause}", file.display()), remedy);
            let bytes =
                read_whole(file).map_err(|error| refuse(format!("cannot be read: {error}"), "check the path"))?;
            let text = clean(&bytes);
            let lines = text.lines().filter_map(|line| line.split("untrusted comment:").next()?.split('#').next());
            let found = Vec::from_iter(lines.map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
            if found.is_empty() || found.iter().any(|line| PublicKey::from_base64(line).is_err()) {
                let remedy = "give the .pub file that `minisign -G` writes, and never the secret key";
                return Err(refuse("is no public key".into(), remedy));
            }
            keys.extend(found);
        }
        Ok(Self(keys))
    }

    /// As one file, or None if there are none.
    pub fn text(&self) -> Option<String> {
        let entry = |key: &String| format!("untrusted comment: minisign public key\n{key}\n");
        (!self.0.is_empty()).then(|| self.0.iter().map(entry).collect())
    }

    /// Checks the `layers` that have been read from these locations, and gives their signatures. A URL is left to the node.
    pub fn check_local(&self, locations: &[Location], layers: &[Input]) -> Result<Vec<Vec<u8>>, Invalid> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        } else if locations.iter().any(|it| it.place == Place::Stdin || it.place == Place::Url(USER_DATA.into())) {
            return Err(nothing_beside());
        }
        layers.iter().map(|layer| Ok(self.check_file(layer)?.0)).collect()
    }

    pub(super) fn check_file(&self, layer: &Input) -> Result<(Vec<u8>, Signed), Invalid> {
        let path = format!("{}{SIGNATURE}", layer.name);
        let signature = read_whole(Path::new(&path)).map_err(|error| unsigned(layer, &format!("{path}: {error}")))?;
        self.check(layer, &signature).map(|signed| (signature, signed))
    }

    pub(super) fn check(&self, layer: &Input, signature: &[u8]) -> Result<Signed, Invalid> {
        let refuse = |cause: &str, remedy: &str| Invalid::new(format!("the config {} {cause}", layer.name), remedy);
        let signature = Signature::decode(&clean(signature));
        let signature = signature.map_err(|_| refuse(&format!("has a {SIGNATURE} that is no signature"), SIGN))?;
        let verify = |key: &str| PublicKey::from_base64(key)?.verify(&layer.bytes, &signature, true);
        let mut verdicts = self.0.iter().map(|key| (key, verify(key)));
        let key = match verdicts.find(|(_, verdict)| !matches!(verdict, Err(Error::UnexpectedKeyId))) {
            None => return Err(refuse("is signed with a key that is not trusted here", "sign it with one that is")),
            Some((_, Err(_))) => {
                return Err(refuse("has changed since it was signed", "if the change is yours, sign it again"));
            }
            Some((key, Ok(()))) => key.clone(),
        };
        let field = |name| signature.trusted_comment().split('\t').find_map(|part| part.strip_prefix(name));
        let at = field("timestamp:").and_then(|text| text.split(' ').next()?.parse().ok()).ok_or_else(|| {
            refuse(
                "has a signature that does not say when it was made",
                "sign it without -t, or start that with timestamp:SECONDS",
            )
        })?;
        Ok(Signed { key, at, file: field("file:").map(str::to_owned) })
    }
}

pub(super) fn nothing_beside() -> Invalid {
    Invalid::new("standard input and user data have no signature beside them", "with --conf-key, give a path or a URL")
}

pub(super) fn unsigned(layer: &Input, cause: &str) -> Invalid {
    Invalid::new(format!("the config {} is not signed: {cause}", layer.name), SIGN)
}

/// Without what an editor or git may have added.
fn clean(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(['\u{feff}', '\r'], "")
}
