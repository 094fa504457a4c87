//! The tools, a file or folder for each toolset.

pub mod excerpt;
mod exec;
mod file;
mod mcp;
mod read_output;
mod schema;
mod targets;
mod terminal;
mod tool;
mod toolbox;

use std::sync::Arc;

use self::tool::define;
pub use self::{
    exec::{Exec, Program, Verify},
    file::{Edit, Preview},
    read_output::Handle,
    tool::{Action, Builtin, Definition, Plan, Tool, ToolError, ToolOutput},
    toolbox::Toolbox,
};

/// In the order in which the model is told of them.
fn builtins() -> Vec<Arc<dyn Definition>> {
    vec![
        define::<terminal::Terminal>(),
        define::<terminal::Process>(),
        define::<file::ReadFile>(),
        define::<file::WriteFile>(),
        define::<file::Patch>(),
        define::<file::SearchFiles>(),
        define::<targets::Targets>(),
        define::<read_output::ReadOutput>(),
    ]
}

/// What `exec`, `cp` and `--verify` run. No toolset has them, and no model can call them.
pub fn internal(name: &str) -> Option<Arc<dyn Definition>> {
    [define::<Exec>(), define::<Verify>()].into_iter().find(|tool| tool.name() == name)
}
