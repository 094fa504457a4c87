//! Which tools are on: what names stand for, the lists that hold them, and changing those lists.

mod names;
mod policy;
mod switch;

pub use self::{
    names::{CORE, plain_sets, server_of, set_of},
    policy::{Choice, Policy},
    switch::Switches,
};
