//! Several controllers on a real etcd and PostgreSQL.

mod clients;
mod etcd;
mod faults;
mod forwarding;
mod machines;
mod takeover;
