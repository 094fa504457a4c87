//! Posel's gRPC API: the `posel.v1` definitions and their generated code.
//!
//! The code is committed so that a build needs no protoc. After changing a `.proto` file, run
//! `cargo test -p posel-proto`, which writes it again.

#[rustfmt::skip]
#[allow(clippy::all, clippy::unwrap_used)]
mod generated;
pub mod text;

pub use generated::*;

/// The `.proto` files as an encoded `FileDescriptorSet`, for server reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!("descriptors.bin");

/// Workers and controllers of one major version understand each other.
pub const PROTOCOL_MAJOR: u32 = 1;

/// The largest message that either service takes. File contents travel whole, so it bounds them too.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The HTTP/2 flow-control window, and the most lossless output or input that is in flight for one execution.
/// It fills a 2.5 Gbit/s link that has a round trip of 50 ms.
pub const WINDOW_BYTES: u32 = 16 << 20;

/// What a retained spool keeps of each stream: this much of the start, and this much of the end.
pub const RETAINED_HEAD_BYTES: u64 = 8 << 20;
pub const RETAINED_TAIL_BYTES: u64 = 8 << 20;
