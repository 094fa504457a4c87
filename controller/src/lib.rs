//! The agent loop, its tools and the Controller service.
