//! The tools against real JVMs, with the JDK's own tools as the judge. Run `tests/fetch-jdks` first.

mod dumps;
mod every_engine;
mod extras;
mod failures;
mod jhat;
mod jtop;
mod needs_root;
mod profile;
mod reach;
mod support;
