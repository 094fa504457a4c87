//! The tools, a file or folder for each toolset.

mod code;
mod delegation;
pub mod excerpt;
mod exec;
mod file;
mod mcp;
mod read_output;
mod schema;
pub mod search;
mod targets;
mod terminal;
mod tool;
mod toolbox;
pub mod toolsets;

use std::sync::{Arc, LazyLock};

use self::tool::define;
pub use self::{
    exec::{Exec, Program, Verify},
    file::{Edit, Preview},
    read_output::Handle,
    tool::{Action, Builtin, Definition, Plan, Tool, ToolError, ToolOutput},
    toolbox::{Enabled, Toolbox},
};

/// In the order in which the model is told of them.
pub fn builtins() -> &'static [Arc<dyn Definition>] {
    static BUILTINS: LazyLock<Vec<Arc<dyn Definition>>> = LazyLock::new(|| {
        vec![
            define::<terminal::Terminal>(),
            define::<terminal::Process>(),
            define::<file::ReadFile>(),
            define::<file::WriteFile>(),
            define::<file::Patch>(),
            define::<file::SearchFiles>(),
            define::<code::ExecuteCode>(),
            define::<delegation::DelegateTask>(),
            define::<targets::Targets>(),
            define::<read_output::ReadOutput>(),
        ]
    });
    &BUILTINS
}

/// What `exec`, `cp` and `--verify` run. No toolset has them, and no model can call them.
pub fn internal(name: &str) -> Option<Arc<dyn Definition>> {
    [define::<Exec>(), define::<Verify>()].into_iter().find(|tool| tool.name() == name)
}
