//! `vmd-java` from outside: its command line, its logs, and the JDK's own tools and beans on it.

mod agents;
mod beans;
mod dumps;
mod flags;
mod jdk_tools;
mod launcher;
mod logs;
mod support;
mod threads;
