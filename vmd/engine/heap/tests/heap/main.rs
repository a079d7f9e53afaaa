//! The heap with no JVM: a mock runtime drives it through its public interface.

mod allocation;
mod cms;
mod collection;
mod g1;
mod mock;
mod model;
mod options;
mod parallel;
mod references;
mod threads;
mod verification;
mod z;
