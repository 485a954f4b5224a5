//! A node's part in its pool's rollout: it takes a slot, is drained, marks a config that has failed, and says on its
//! Node how it stands. The crate `agent` puts these steps in order.

mod leaving;
mod marks;
mod member;
pub mod operator;
mod slot;
mod status;

pub use leaving::Leaving;
pub use marks::mark_name;
pub use member::Member;
pub use slot::WAITER_LOCK;
pub use status::Activity;
