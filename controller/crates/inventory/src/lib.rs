//! Targets, Ansible inventories and selectors.

mod address;
mod aliases;
mod ansible;
mod inventory;
mod names;
mod pattern;
mod range;
mod select;
mod selector;
mod target;
#[cfg(test)]
mod tests;

pub use self::{
    inventory::Inventory,
    names::{NameError, check_name, fold_names, natural_order},
    selector::{Match, SelectError, Selector, matches},
    target::{LOCAL, Origin, TERMINAL, Target},
};

/// The most targets in `targets`, in the Ansible inventories, and in one selector's ranges.
const MAX_TARGETS: usize = 100_000;
/// Targets times their variables, labels and groups, which is what an inventory costs in memory.
const MAX_VALUES: usize = 5_000_000;
