//! The interface between [`Heap`](crate::Heap) and a collector.

use crate::{Address, HeapUsage};

pub(crate) trait Collector: Send + Sync {
    /// Takes zeroed memory for an allocation buffer: `wanted` bytes, or at least `needed`.
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)>;

    /// Takes zeroed memory for one object.
    fn allocate_object(&self, bytes: usize) -> Option<Address>;

    fn usage(&self) -> HeapUsage;
}
