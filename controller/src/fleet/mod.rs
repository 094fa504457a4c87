//! Running one piece of work on many targets, at most once on each. `exec`, `cp` and the tools all use it.
//!
//! [`rollout`] decides when each target's turn comes, [`dispatch`] takes a target from its turn to its
//! report, [`execution`] keeps hold of the work across cut links, and [`fold`] sums up the reports.

mod capture;
mod census;
mod check;
mod dial;
mod dispatch;
mod execution;
pub mod fold;
mod hold;
mod look;
mod order;
mod relay;
mod reminder;
mod rollout;
mod script_call;

pub use self::{
    capture::{Capture, Masked, Masking},
    census::Census,
    check::verify,
    dial::{Unattended, allow_connections, dial, is_disposable, keep_ad_hoc, release_ad_hoc},
    dispatch::{answer, directory},
    execution::{Execution, Lost},
    hold::{Holds, hold_machines},
    look::look,
    order::{Delivery, Order},
    reminder::acknowledge_again,
    rollout::{Rollout, fan_out},
    script_call::ScriptCall,
};
