//! From what `--conf` names to a plan, in any dialect.

mod access;
mod dialect;
mod eks;
pub mod facts;
mod keys;
mod kops;
mod last_fetched;
mod location;
mod native;
mod nodeadm;
mod overrides;
mod route;
mod signatures;

pub use access::{Access, KopsPlaces, Source};
pub use dialect::{Config, Document};
pub use eks::{add_machine_facts, is_for_eks};
pub use keys::{INSTALLED_KEYS, Keys};
pub(crate) use location::read_whole;
pub use location::{Location, Place, SIGNATURE, USER_DATA};
pub use native::{ask_cloud, check_local_layers};
pub use nodeadm::Nodeadm;
pub use nodeup_eks::Daemon;
pub use overrides::Overrides;
pub(crate) use route::{apply as use_route, read as read_source};
