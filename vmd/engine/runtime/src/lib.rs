//! Classes, linking, threads, monitors, safepoints and the interpreter.
pub mod flags;
pub mod options;
