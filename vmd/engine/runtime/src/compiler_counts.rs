//! What the compiler has done, for `jstat` and the management beans. The compiler writes; diagnostics only read.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

/// Relaxed throughout: the figures are only reported.
pub static COMPILER_COUNTS: CompilerCounts = CompilerCounts {
    compiled: AtomicU64::new(0),
    failed: AtomicU64::new(0),
    invalidated: AtomicU64::new(0),
    nanos: AtomicU64::new(0),
    code_used: AtomicUsize::new(0),
    code_committed: AtomicUsize::new(0),
    last: Mutex::new(None),
    last_failed: Mutex::new(None),
};

pub struct CompilerCounts {
    pub compiled: AtomicU64,
    pub failed: AtomicU64,
    /// Compilations that were out of date before they could be installed.
    pub invalidated: AtomicU64,
    pub nanos: AtomicU64,
    /// Bytes in the code cache.
    pub code_used: AtomicUsize,
    pub code_committed: AtomicUsize,
    pub last: Mutex<Option<Compilation>>,
    pub last_failed: Mutex<Option<Compilation>>,
}

#[derive(Clone)]
pub struct Compilation {
    /// As `jstat` shows it: `java/lang/String hashCode`.
    pub method: String,
    pub bytecode_size: usize,
    pub on_stack_replacement: bool,
}

impl CompilerCounts {
    pub fn record(&self, compilation: Compilation, time: Duration, succeeded: bool) {
        let (count, last) = if succeeded { (&self.compiled, &self.last) } else { (&self.failed, &self.last_failed) };
        count.fetch_add(1, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        *last.lock() = Some(compilation);
    }
}
