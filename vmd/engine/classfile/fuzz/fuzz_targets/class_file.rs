//! Fuzzes the parser, both verifiers and the analyses. Put some class files in `corpus/class_file`, then run
//! `cargo +nightly fuzz run class_file -- -timeout=10` in the crate's folder.

#![no_main]

#[path = "../../tests/classfile/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise::everything(bytes));
