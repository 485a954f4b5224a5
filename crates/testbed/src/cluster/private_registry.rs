//! Further real registries, which can require certificates, logins or headers.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;

use anyhow::{Context, Result};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::Cluster;
use crate::http::{Request, Response, Server};
use crate::network::{GATEWAY, REGISTRY_HOST, REGISTRY_PORT};
use crate::pki::Authority;
use crate::sandbox::{self, Daemon};

/// bcrypt of [`PrivateRegistry::PASSWORD`].
const HASH: &str = "$2y$04$nodeuptestbedsaltsalt.xTEH2pXShi47eCeJTip23c993cLYkYq";
const SERVICE: &str = "testbed";

#[derive(Clone, Copy, Default)]
pub enum RegistryAuth {
    #[default]
    Nothing,
    /// [`PrivateRegistry::USER`] and its password.
    BasicLogin,
    /// A token, which a service of the testbed's gives for that login.
    Token,
    /// An `Authorization` header, whatever it holds.
    Header,
}

#[derive(Clone, Copy, Default)]
pub struct RegistryOptions<'a> {
    pub auth: RegistryAuth,
    /// Who signs its certificate. Without one it is plain http.
    pub authority: Option<&'a Authority>,
    /// Clients need a certificate from that authority too.
    pub checks_clients: bool,
    /// It starts empty, as a pull-through cache of the cluster's registry.
    pub is_cache: bool,
}

/// It has the images of the cluster's registry. Drop it before the cluster.
pub struct PrivateRegistry {
    /// Its name and port, as nodes reach it.
    pub host: String,
    access_log: PathBuf,
    _daemon: Daemon,
    _tokens: Option<Server>,
}

impl PrivateRegistry {
    pub const USER: &str = "nodes";
    pub const PASSWORD: &str = "zq7-basic-pw";

    /// In Apache's combined format.
    pub fn log(&self) -> Result<String> {
        fs::read_to_string(&self.access_log).context("cannot read the registry's access log")
    }
}

impl Cluster {
    pub fn start_registry(&self, port: u16, options: RegistryOptions<'_>) -> Result<PrivateRegistry> {
        let (sandbox, name) = (&self.api.sandbox, format!("registry-{port}"));
        let (dir, address) = (sandbox.dir.join(&name), SocketAddr::from((GATEWAY, port)));
        fs::create_dir(&dir)?;
        let file = |name: &str, content: String| fs::write(dir.join(name), content).map(|()| dir.join(name));
        let store = if options.is_cache { dir.clone() } else { sandbox.dir.join("registry") };
        let mut settings = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": store}},
            "http": {"addr": address.to_string()},
        });
        if let Some(authority) = options.authority {
            let identity = authority.server(REGISTRY_HOST, vec![REGISTRY_HOST.into()])?;
            settings["http"]["tls"] = json!({
                "certificate": file("tls.crt", identity.certificate.pem())?,
                "key": file("tls.key", identity.key.serialize_pem())?,
                "clientcas": Vec::from_iter(options.checks_clients.then_some(file("clients.crt", authority.pem())?)),
            });
        }
        if options.is_cache {
            settings["proxy"] = json!({"remoteurl": format!("http://{GATEWAY}:{REGISTRY_PORT}")});
        }
        let mut tokens = None;
        match options.auth {
            RegistryAuth::Nothing => {}
            RegistryAuth::Header => settings["auth"] = json!({"silly": {"realm": SERVICE, "service": SERVICE}}),
            RegistryAuth::BasicLogin => {
                let path = file("htpasswd", format!("{}:{HASH}\n", PrivateRegistry::USER))?;
                settings["auth"] = json!({"htpasswd": {"realm": SERVICE, "path": path}});
            }
            RegistryAuth::Token => {
                let (issuer, listener) = (Authority::new("tokens", &rcgen::PKCS_ECDSA_P256_SHA256)?, self.listen(0)?);
                let (realm, roots) =
                    (format!("http://{}/token", listener.local_addr()?), file("tokens.crt", issuer.pem())?);
                settings["auth"] =
                    json!({"token": {"realm": realm, "service": SERVICE, "issuer": SERVICE, "rootcertbundle": roots}});
                let serve = move |request: &Request| {
                    issue(request, &issuer).unwrap_or_else(|error| Response::new(500, format!("{error:#}")))
                };
                tokens = Some(Server::start(listener, serve)?);
            }
        }
        let (config, access_log) = (file("config.json", settings.to_string())?, dir.join("access.log"));
        let mut command = sandbox::clean(&self.builds.registry.path);
        let mut daemon = Daemon::start(sandbox, &name, command.arg("serve").arg(config), Some(&access_log))?;
        daemon.wait_for("the registry to listen", || sandbox.on_network(|| Ok(TcpStream::connect(address)?)))?;
        Ok(PrivateRegistry { host: format!("{REGISTRY_HOST}:{port}"), access_log, _daemon: daemon, _tokens: tokens })
    }
}

/// Distribution's token service, in its older form: a GET with a basic login.
fn issue(request: &Request, issuer: &Authority) -> Result<Response> {
    let login = STANDARD.encode(format!("{}:{}", PrivateRegistry::USER, PrivateRegistry::PASSWORD));
    if request.method != "GET" {
        return Ok(Response::status(405));
    } else if request.header("authorization") != Some(&format!("Basic {login}")) {
        return Ok(Response::status(401));
    }
    let scopes = form_urlencoded::parse(request.query.as_bytes()).filter(|(key, _)| key == "scope");
    let access =
        scopes.map(|(_, scope)| json!({"type": "repository", "name": scope.split(':').nth(1), "actions": ["pull"]}));
    let now = time::OffsetDateTime::now_utc().unix_timestamp();
    let claims =
        json!({"iss": SERVICE, "aud": SERVICE, "nbf": now, "exp": now + 600, "access": access.collect::<Value>()});
    let body = |pem: String| pem.lines().filter(|line| !line.starts_with("-----")).collect::<String>();
    let head = json!({"typ": "JWT", "alg": "ES256", "x5c": [body(issuer.pem())]});
    let signed = [head, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &STANDARD.decode(body(issuer.key_pem()))?)?;
    let signature = URL_SAFE_NO_PAD.encode(key.sign(&SystemRandom::new(), signed.as_bytes())?);
    Ok(Response::ok(json!({"token": format!("{signed}.{signature}")})))
}
