//! The heap with no JVM: a mock runtime drives it through its public interface.

mod allocation;
mod collection;
mod mock;
mod model;
mod options;
mod references;
mod verification;
