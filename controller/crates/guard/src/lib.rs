//! Secret masking and the judgement of commands. Pure logic: nothing here does I/O.

mod glob;
mod judge;
mod mask;
mod rule;

pub use glob::matches as glob_matches;
pub use judge::{Judgement, Risk, SimpleCommand, Surroundings, judge_command, judge_input, judge_write};
pub use mask::{Hidden, MaskStream, Masker, Seal, UnknownSecret, is_maskable};
pub use rule::{Effect, Rule, decide};
