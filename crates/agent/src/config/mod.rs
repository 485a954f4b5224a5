//! From what `--conf` names to a plan, in either dialect.

mod access;
mod dialect;
pub mod facts;
mod kops;
mod last_fetched;
mod location;
mod native;
mod route;

pub use access::{Access, KopsPlaces, Source};
pub use dialect::{Config, Document};
pub(crate) use location::read_whole;
pub use location::{Location, Place};
pub use native::{ask_cloud, check_local_layers};
