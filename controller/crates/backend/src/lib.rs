//! Ways to get a byte stream to a worker.
//!
//! A back end provisions, connects and releases. It knows nothing of what runs over the stream.

mod backend;

pub use backend::{Backend, ByteStream, ConnectError, Dial, Operator};
