//! Targets, Ansible inventories and selectors.
