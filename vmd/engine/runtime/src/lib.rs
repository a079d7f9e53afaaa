//! Classes, linking, threads, monitors, safepoints and the interpreter.
