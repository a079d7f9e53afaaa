//! Runs Java programs on the engine and on HotSpot, and compares what they do.

mod programs;
mod support;
mod workloads;
