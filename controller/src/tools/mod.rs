//! The tools, a file or folder for each toolset.

mod clarify;
mod code;
mod cronjob;
mod delegation;
pub mod excerpt;
mod exec;
mod file;
mod mcp;
mod memory;
mod read_output;
mod schema;
pub mod search;
mod session_search;
mod targets;
mod terminal;
mod todo;
mod tool;
mod toolbox;
pub mod toolsets;

use std::sync::{Arc, LazyLock};

use self::tool::define;
pub use self::{
    clarify::Clarify,
    cronjob::CronjobManage,
    exec::{Exec, Program, Verify},
    file::{Edit, Preview},
    read_output::Handle,
    session_search::SessionSearch,
    todo::TodoList,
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
            define::<TodoList>(),
            define::<Clarify>(),
            define::<memory::Remember>(),
            define::<SessionSearch>(),
            define::<CronjobManage>(),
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
