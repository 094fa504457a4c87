//! Profiles, config.yaml and .env.
