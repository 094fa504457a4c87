//! What the daemon and a supervisor say to each other: a `Launch`, then any number of `Kill`s, against `Report`s.

use posel_proto::{Exit, FileOperation};
use prost::{Message, Oneof};

#[derive(Message)]
pub struct Launch {
    #[prost(oneof = "Program", tags = "1, 2, 3")]
    pub program: Option<Program>,
    /// The agent's directory, or empty for the home directory.
    #[prost(bytes, tag = "4")]
    pub directory: Vec<u8>,
    /// Where to run, starting from `directory`.
    #[prost(bytes, tag = "5")]
    pub workdir: Vec<u8>,
    #[prost(bytes, tag = "6")]
    pub home: Vec<u8>,
    /// NAME=value entries, added to the supervisor's own environment: nothing, or what sudo set up for root.
    #[prost(bytes, repeated, tag = "7")]
    pub environment: Vec<Vec<u8>>,
    #[prost(bool, tag = "8")]
    pub pty: bool,
    #[prost(bool, tag = "9")]
    pub collect_state: bool,
    /// The limit on open files from before the daemon raised its own.
    #[prost(uint64, optional, tag = "10")]
    pub descriptor_limit: Option<u64>,
}

#[derive(Oneof)]
pub enum Program {
    #[prost(string, tag = "1")]
    Command(String),
    #[prost(message, tag = "2")]
    Executable(Executable),
    #[prost(message, boxed, tag = "3")]
    File(Box<FileOperation>),
}

#[derive(Message)]
pub struct Executable {
    #[prost(bytes, tag = "1")]
    pub path: Vec<u8>,
    #[prost(bytes, repeated, tag = "2")]
    pub arguments: Vec<Vec<u8>>,
}

impl Program {
    pub fn executable(path: impl AsRef<std::ffi::OsStr>, arguments: &[&std::ffi::OsStr]) -> Self {
        Self::Executable(Executable {
            path: path.as_ref().as_encoded_bytes().to_vec(),
            arguments: arguments.iter().map(|argument| argument.as_encoded_bytes().to_vec()).collect(),
        })
    }
}

#[derive(Message)]
pub struct Kill {}

/// After an end with leftovers, a supervisor's last word is to exit, which it does once nothing of its tree is left.
#[derive(Message)]
pub struct Report {
    #[prost(oneof = "News", tags = "1, 2, 3")]
    pub news: Option<News>,
}

#[derive(Oneof)]
pub enum News {
    #[prost(uint32, tag = "1")]
    Started(u32),
    #[prost(message, boxed, tag = "2")]
    Ended(Box<Ended>),
    /// A kill is over, and has not emptied the tree.
    #[prost(message, tag = "3")]
    Survived(Survivors),
}

#[derive(Message)]
pub struct Ended {
    #[prost(message, required, tag = "1")]
    pub exit: Exit,
    /// Something was left running.
    #[prost(bool, tag = "2")]
    pub leftovers: bool,
    /// What the shell wrote about its state.
    #[prost(bytes, tag = "3")]
    pub shell_report: Vec<u8>,
    /// Where the agent is to go on, since its directory is gone.
    #[prost(bytes, optional, tag = "4")]
    pub refuge: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Survivors {
    #[prost(uint32, repeated, tag = "1")]
    pub pids: Vec<u32>,
}
