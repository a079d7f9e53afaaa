//! Runs Java programs on the engine and on HotSpot, and compares what they do.

mod compiler;
mod jni;
mod programs;
mod random_programs;
mod scale;
mod support;
mod workloads;
