//! The HTTP server of every test and mock: a function from a request to a response, served by hyper.
//!
//! ```
//! use nodeup_testbed::http::{Response, Server};
//!
//! let server = Server::on_loopback(|request| Response::ok(&request.path))?;
//! assert!(server.url().starts_with("http://127.0.0.1:"));
//! # anyhow::Ok(())
//! ```

mod download;
mod request;
mod response;
mod server;

pub use self::download::download;
pub use self::request::Request;
pub use self::response::Response;
pub use self::server::Server;
