//! What the disk has of one certificate, and whether that will do.

use std::time::{Duration, SystemTime};

use nodeup_cluster::{Keypair, Kubeconfig, PrivateKey};
use nodeup_plan::{Content, Issued};
use nodeup_types::NodePath;

use crate::Request;

pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const RENEW_WITHIN: Duration = DAY.saturating_mul(30);

pub(super) struct OnDisk<'a> {
    pub(super) name: &'a str,
    pub(super) locations: Vec<Location<'a>>,
    pub(super) validity: Validity,
}

/// Each text says what is wrong, and follows "the certificate".
pub(super) enum Validity {
    Good(Keypair),
    /// It still works, and is replaced if a new one can be had.
    DueForRenewal(Keypair, String),
    Expired(String),
    Invalid(String),
    Missing,
}

impl Validity {
    /// One that is not valid yet passes: at boot the clock may be behind.
    pub(super) fn by_age(keypair: Keypair) -> Self {
        match keypair.expiry.duration_since(SystemTime::now()) {
            Err(past) => Self::Expired(format!("has expired, {} ago", days(past.duration()))),
            Ok(left) if left < RENEW_WITHIN => Self::DueForRenewal(keypair, format!("expires in {}", days(left))),
            Ok(_) => Self::Good(keypair),
        }
    }
}

impl<'a> OnDisk<'a> {
    /// None if no file keeps it, since every run would then want a new one.
    pub(super) fn find(request: &Request<'a>, name: &'a str, judge: impl Fn(Keypair) -> Validity) -> Option<Self> {
        let locations = Location::all(request, name);
        let keys: Vec<_> = locations.iter().filter_map(|location| PrivateKey::parse(location.key()?)).collect();
        let validities = locations.iter().filter_map(Location::certificate).map(|certificate| {
            let keypair = keys.iter().find_map(|key| Keypair::new(&certificate, key.clone()));
            keypair.map_or_else(|| Validity::Invalid("is damaged, or its key is".into()), &judge)
        });
        let best = validities.min_by_key(|validity| match validity {
            Validity::Good(_) => 0,
            Validity::DueForRenewal(..) => 1,
            _ => 2,
        });
        (!locations.is_empty()).then(|| Self { name, locations, validity: best.unwrap_or(Validity::Missing) })
    }

    pub(super) fn usable(&self) -> Option<&Keypair> {
        match &self.validity {
            Validity::Good(keypair) | Validity::DueForRenewal(keypair, _) => Some(keypair),
            _ => None,
        }
    }

    /// Why a new one is wanted.
    pub(super) fn problem(&self) -> Option<String> {
        let problem = match &self.validity {
            Validity::Good(_) => return None,
            Validity::DueForRenewal(_, problem) | Validity::Expired(problem) | Validity::Invalid(problem) => problem,
            Validity::Missing => "is missing",
        };
        Some(format!("the certificate {} {problem}", self.name))
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self.validity, Validity::Missing)
    }
}

/// A file of the plan that holds a certificate, its key, or both.
pub(super) struct Location<'a> {
    pub(super) path: &'a NodePath,
    part: &'a Issued,
    on_disk: Option<Vec<u8>>,
}

impl<'a> Location<'a> {
    fn all(request: &Request<'a>, wanted: &str) -> Vec<Self> {
        let files = request.plan.files.iter().filter_map(|(path, file)| match &file.content {
            Content::Issued { name, part } if name == wanted => Some((path, part)),
            _ => None,
        });
        // A path that cannot be read is reported when the files are compared.
        files.map(|(path, part)| Self { path, part, on_disk: request.root.read(path).ok().flatten() }).collect()
    }

    fn kubeconfig(&self) -> Option<Kubeconfig> {
        Kubeconfig::parse(self.on_disk.as_ref()?, self.path.as_str()).ok()
    }

    fn certificate(&self) -> Option<Vec<u8>> {
        match self.part {
            Issued::Certificate => self.on_disk.clone(),
            Issued::Key => None,
            Issued::Kubeconfig { .. } => self.kubeconfig()?.client_certificate(&|_| None),
        }
    }

    fn key(&self) -> Option<Vec<u8>> {
        match self.part {
            Issued::Certificate => None,
            Issued::Key => self.on_disk.clone(),
            Issued::Kubeconfig { .. } => self.kubeconfig()?.client_key(&|_| None),
        }
    }

    /// A kubeconfig that says the same in other words keeps its bytes, so that nothing restarts for it.
    pub(super) fn content(&self, name: &str, keypair: &Keypair) -> Vec<u8> {
        let (certificate, key) = (keypair.certificate_pem(), keypair.key.pem());
        let (server, ca) = match self.part {
            Issued::Certificate => return certificate.to_vec(),
            Issued::Key => return key.to_vec(),
            Issued::Kubeconfig { server, ca } => (server, ca),
        };
        let is_equivalent = self.kubeconfig().is_some_and(|has| {
            has.server() == server.trim_end_matches('/')
                && has.ca(&|_| None).is_some_and(|pem| pem.trim_ascii() == ca.trim().as_bytes())
                && has.client_certificate(&|_| None).as_deref() == Some(certificate)
                && has.client_key(&|_| None).as_deref() == Some(key)
        });
        let kept = self.on_disk.clone().filter(|_| is_equivalent);
        kept.unwrap_or_else(|| Kubeconfig::text_embedding(server, ca, name, keypair).into_bytes())
    }
}

fn days(time: Duration) -> String {
    match time.as_secs() / DAY.as_secs() {
        0 => "less than a day".into(),
        1 => "a day".into(),
        days => format!("{days} days"),
    }
}
