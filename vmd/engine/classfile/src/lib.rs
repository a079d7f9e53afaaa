//! Class file parsing, format checks and verification.
