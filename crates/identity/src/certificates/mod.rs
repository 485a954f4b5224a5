//! A node's certificates. One that is on disk is kept for as long as it is good.

mod enrolment;
mod files;
mod issuance;
mod on_disk;

use nodeup_plan::Plan;
use nodeup_types::Invalid;

pub(crate) use self::files::Certificates;
pub use self::issuance::register;
use crate::{Error, Request};

const GROUP_AND_OTHERS: u32 = 0o077;

pub(crate) async fn resolve(request: &Request<'_>) -> Result<Certificates, Error> {
    refuse_readable_keys(request.plan)?;
    let mut certificates = Certificates::default();
    certificates.add_stored(request);
    // If this fails, kops-controller has not yet issued certificates that would be lost.
    issuance::resolve(request, &mut certificates).await?;
    enrolment::resolve(request, &mut certificates).await?;
    Ok(certificates)
}

fn refuse_readable_keys(plan: &Plan) -> Result<(), Invalid> {
    let mut keys = plan.files.iter().filter(|(_, file)| file.content.holds_key());
    keys.find(|(_, file)| file.mode.bits() & GROUP_AND_OTHERS != 0).map_or(Ok(()), |(path, file)| {
        Err(Invalid::new(format!("{path} holds a private key, and has the mode {}", file.mode), "use 0600 or 0400"))
    })
}
