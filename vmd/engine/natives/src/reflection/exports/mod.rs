//! The `JVM_*` functions behind reflection, with the C signatures that JDK 17's `libjava` calls them by.

mod classes;
mod constant_pool;
mod loading;
mod stack;
mod values;
