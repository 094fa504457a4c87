//! The controller's certificate authority and TLS set-up.
