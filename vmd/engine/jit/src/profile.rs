//! What the interpreter has seen in a method, and which of the compiler's guesses have failed.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use vmd_runtime::compiled::Trap;
use vmd_runtime::interpreter::profile::{Seen, Site};
use vmd_runtime::{ClassRef, MethodRef};

#[derive(Clone, Copy)]
pub struct Profile(MethodRef);

/// The classes of a call's receivers or a test's operands.
pub struct Receivers {
    pub classes: SmallVec<[ClassRef; 2]>,
    /// There were too many to list.
    pub many: bool,
}

impl Profile {
    pub fn of(method: MethodRef) -> Profile {
        Profile(method)
    }

    pub fn at(self, bci: usize) -> Site {
        Site::at(self.0, bci)
    }

    pub fn has_run(self, bci: usize) -> bool {
        self.at(bci).was_executed()
    }

    pub fn receivers(self, bci: usize) -> Receivers {
        let (classes, many) = match self.at(bci).classes_seen() {
            Seen::Nothing => (smallvec![], false),
            Seen::One(class) => (smallvec![class], false),
            Seen::Two(first, second) => (smallvec![first, second], false),
            Seen::Many => (smallvec![], true),
        };
        Receivers { classes, many }
    }
}

/// The traps that were ever taken. No compilation repeats their guesses.
#[derive(Default)]
pub struct History(Mutex<FxHashSet<Trap>>);

impl History {
    pub fn contains(&self, trap: Trap) -> bool {
        self.0.lock().contains(&trap)
    }

    pub fn record(&self, trap: Trap) {
        self.0.lock().insert(trap);
    }

    pub fn forget(&self, is_dead: &dyn Fn(ClassRef) -> bool) {
        self.0.lock().retain(|trap| !is_dead(trap.method.class));
    }
}
