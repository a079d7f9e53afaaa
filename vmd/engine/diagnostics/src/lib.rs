//! Counters, the attach listener, diagnostic commands and dumps.
