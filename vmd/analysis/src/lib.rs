//! Finds out what keeps the objects of a heap dump alive.
//!
//! The dump stays on disk and is read three times. Memory holds a few flat arrays, about 30 bytes for each object.
//!
//! 1. [`Catalog`] takes the classes, roots and stacks, and `ids` numbers the objects by address.
//! 2. `graph` takes the strong references, from which come the shortest paths and, in `dominators`, the dominator tree.
//!    The references are then dropped.
//! 3. [`Heap`] numbers the objects again, in preorder of that tree, and takes each one's class, size and place in the
//!    file. What an object retains is now a range of numbers, and its retained size a difference of two running totals.
//!
//! Nothing recurses over the objects, so a chain of any length needs no deep stack.

#![forbid(unsafe_code)]

mod catalog;
mod dominators;
mod duplicates;
mod graph;
mod heap;
mod ids;
mod object;
mod path;
mod pipe;
mod source;
mod summaries;
mod suspects;
#[cfg(test)]
mod tests;

pub use catalog::{Catalog, Class, ClassId, Cut};
pub use heap::{Heap, Node};
pub use object::{Member, Value};
pub use path::{Path, Step};
pub use source::{Progress, Source};
pub use summaries::{ClassRow, DuplicateString, Growth, Loader, StackFrame, Thread};
pub use suspects::Suspect;
pub use vmd_hprof::{Error, Id};

pub type Result<T> = std::result::Result<T, Error>;

type Map<K, V> = std::collections::HashMap<K, V, rustc_hash::FxBuildHasher>;

/// Stands for no object in an array of numbers.
const NONE: u32 = u32::MAX;

/// A set of numbers below a limit.
struct Bits(Vec<u64>);

impl Bits {
    fn new(limit: usize) -> Self {
        Self(vec![0; limit.div_ceil(64)])
    }

    fn set(&mut self, number: u32) {
        self.0[number as usize / 64] |= 1 << (number % 64);
    }

    fn has(&self, number: u32) -> bool {
        self.0[number as usize / 64] >> (number % 64) & 1 == 1
    }
}

/// The file's numbers are big-endian, and of one to eight bytes.
fn number(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(all_eight) => u64::from_be_bytes(all_eight),
        Err(_) => bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)),
    }
}

/// Object numbers have 31 bits, which leaves one for a mark.
fn check_count(count: usize, what: &str) -> Result<()> {
    const LIMIT: usize = i32::MAX as usize - 1;
    if count > LIMIT {
        return Err(std::io::Error::other(format!("the dump has more {what} than the limit of {LIMIT}")).into());
    }
    Ok(())
}
