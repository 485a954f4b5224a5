//! Installs the unit that runs nodeup at each boot, and queues it. It never waits for that unit, since its caller may
//! be what the unit is ordered after.

mod kops;
mod native;
mod nodeadm;
mod place;

pub use kops::install_kops_unit;
pub use native::install;
pub use nodeadm::install_as_nodeadm;
