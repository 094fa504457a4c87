//! The `terminal` toolset: commands, and the jobs that they leave.

mod command;
mod process;

pub use self::{command::Terminal, process::Process};

const TOOLSET: &str = "terminal";
