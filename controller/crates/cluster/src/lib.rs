//! What is alive in a cluster, held in etcd under one lease for each controller.
//!
//! | Key under `/posel/NAME/` | Says |
//! |---|---|
//! | `members/ID` | The controller runs, and owns the sessions whose rows name it. The oldest leads cron |
//! | `workers/NAME/ID` | The joined worker is connected to that controller |
//!
//! This decides who does what, and never what is safe: the epochs in the database do that.

// Without etcd nobody can join, so most of it is never reached.
#![cfg_attr(not(feature = "etcd"), allow(dead_code))]

mod error;
#[cfg_attr(not(feature = "etcd"), path = "no_etcd.rs")]
mod etcd;
mod member;
mod membership;
mod roll;
mod settings;

pub use error::ClusterError;
pub use member::Member;
pub use membership::{Announcement, Membership};
pub use settings::{Endpoint, EtcdSettings};
