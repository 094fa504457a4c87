//! Secret masking and the judgement of commands.
