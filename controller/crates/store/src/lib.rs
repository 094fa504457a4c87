//! The SQL layer: sessions, journals, output and audit.
