//! The tools, a file or folder for each toolset.

pub mod browser;
mod clarify;
mod code;
mod cronjob;
mod delegation;
pub mod excerpt;
mod exec;
mod file;
mod mcp;
pub mod media;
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
pub mod web;

use std::sync::{Arc, LazyLock};

use self::tool::define;
pub use self::{
    clarify::Clarify,
    cronjob::CronjobManage,
    delegation::DelegateTask,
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
            define::<web::WebSearch>(),
            define::<web::WebExtract>(),
            define::<media::VisionAnalyze>(),
            define::<media::ImageGenerate>(),
            define::<media::TextToSpeech>(),
            define::<browser::look::Navigate>(),
            define::<browser::look::Snapshot>(),
            define::<browser::act::Click>(),
            define::<browser::act::Type>(),
            define::<browser::act::Press>(),
            define::<browser::look::Scroll>(),
            define::<browser::look::Back>(),
            define::<browser::act::Dialog>(),
            define::<browser::look::Console>(),
            define::<browser::look::Vision>(),
            define::<browser::act::Exec>(),
            define::<code::ExecuteCode>(),
            define::<DelegateTask>(),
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
