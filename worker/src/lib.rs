//! Runs commands and file operations on a target.
