//! The `JVM_*` and `jio_*` functions that the JDK's libraries import, apart from those of reflection and linking.

mod formatting;
mod objects;
mod sharing;
mod signals;
mod system;
mod threads;
