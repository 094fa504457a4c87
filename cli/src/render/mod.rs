//! What the operator sees. Text from a target or a model is cleaned (`text`), then painted (`style`),
//! then written (`screen`).

mod calls;
pub mod fleet;
pub mod json;
pub mod markdown;
pub mod outcome;
pub mod pipe;
pub mod screen;
pub mod style;
pub mod table;
pub mod text;
mod todo;
pub mod transcript;
mod tree;

use posel_proto::Event;

use crate::error::Result;

/// One way to show a session. Its last event is always `end`, also when the stream breaks.
pub trait View {
    fn show(&mut self, event: &Event) -> Result<()>;

    /// What is going on just now. On a terminal these lines stay below the output, and are drawn afresh.
    fn live(&self) -> Vec<screen::LiveLine> {
        Vec::new()
    }

    /// False for a session that is followed beside another, which draws them.
    fn owns_live_lines(&self) -> bool {
        true
    }
}
