//! A node's part in its pool's rollout: it takes a slot, is drained, passes its gates, marks a config that has failed,
//! and says on its Node how it stands. The crate `agent` puts these steps in order.

mod condition;
mod gates;
mod leaving;
mod marks;
mod member;
pub mod operator;
pub mod progress;
mod slot;
mod status;
mod verdict;
mod window;

pub use condition::{RunEnd, report_run};
pub use leaving::Leaving;
pub use marks::{MarkNames, mark_name};
pub use member::Member;
pub use slot::WAITER_LOCK;
pub use status::Activity;
pub use window::{WINDOW_CLOSED, check_time_zone};
