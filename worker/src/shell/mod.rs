//! What goes into a command's shell, and the state that comes out.

pub mod environment;
mod exports;
pub mod login;
pub mod plain;
pub mod script;
pub mod state;

pub const NO_EDITOR_REASON: &str = "no editor can be opened, since nobody can type to this command. Give the text in an \
     option or a file (as in git commit -m), or name another editor for this command (as in GIT_EDITOR=true)";
