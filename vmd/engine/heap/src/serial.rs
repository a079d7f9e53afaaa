//! The Serial collector.

use crate::collector::Collector;
use crate::space::Space;
use crate::{Address, HeapUsage};

pub(crate) struct Serial(pub Space);

impl Collector for Serial {
    fn allocate_buffer(&self, needed: usize, wanted: usize) -> Option<(Address, usize)> {
        self.0.allocate(needed, wanted)
    }

    fn allocate_object(&self, bytes: usize) -> Option<Address> {
        Some(self.0.allocate(bytes, bytes)?.0)
    }

    fn usage(&self) -> HeapUsage {
        HeapUsage { eden: self.0.usage(), ..HeapUsage::default() }
    }
}
