//! The vmd-java command: arguments, and wiring the engine's parts together.
