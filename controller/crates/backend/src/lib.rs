//! Ways to get a byte stream to a worker.
//!
//! A back end provisions, connects and releases. It knows nothing of what runs over the stream.

mod backend;
mod backends;
mod bootstrap;
mod carried;
mod docker;
pub mod joined;
mod launch;
mod lifecycle;
mod link;
mod local;
mod modal;
mod settings;
mod ssh;
mod vercel;

pub use backend::{Backend, ByteStream, ConnectError, Dial, Operator};
pub use docker::docker_version;
pub use link::{Link, Links};
pub use modal::stored_secrets as modal_secrets;
pub use settings::{Settings, VENDOR_KEY_VARIABLES};
pub use vercel::{keeper, stored_secret as vercel_secret};
