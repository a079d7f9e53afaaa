//! The heap as the runtime sees it.
#![allow(unused)]

use crate::collector::Collector;
use crate::memory::Mapping;
use crate::tlab::FILLER_RESERVE;
use crate::*;

pub struct Heap {
    settings: HeapSettings,
    collector: Box<dyn Collector>,
    memory: Mapping,
    cards: Mapping,
}

impl Heap {
    /// Reserves the heap and fixes the mode of [`access`].
    pub fn new(config: &HeapConfig) -> Result<Heap, HeapError> {
        let mut settings = config.resolve()?;
        reserve_metadata_space()?;
        let size = settings.max_size;
        let narrow = settings.use_compressed_oops.then(|| Mapping::narrow(size)).flatten();
        settings.use_compressed_oops = narrow.is_some();
        let memory = narrow.map_or_else(|| Mapping::anywhere("object heap", size), Ok)?;
        let cards = Mapping::anywhere("card table", size >> 9)?;
        access::set_mode(
            settings.use_compressed_oops,
            cards.start().as_usize().wrapping_sub(memory.start().as_usize() >> 9),
        );
        let collector = Box::new(serial::Serial(space::Space::new(memory.start(), size, size)));
        Ok(Heap { settings, collector, memory, cards })
    }

    pub fn settings(&self) -> &HeapSettings {
        &self.settings
    }

    /// Returns `bytes` (aligned) of zeroed memory, or `None` when a collection is needed. The caller writes the header
    /// before its next safepoint.
    pub fn allocate(&self, tlab: &mut Tlab, bytes: usize) -> Option<Address> {
        tlab.allocate(bytes).or_else(|| {
            let (start, size) = self.collector.allocate_buffer(bytes + FILLER_RESERVE, bytes + 65536)?;
            tlab.refill(start, size);
            tlab.allocate(bytes)
        })
    }

    /// Collects ever harder until `bytes` can be allocated. `None` means `OutOfMemoryError`. The caller writes the
    /// header before the world can be stopped again, and calls [`Tlab::count_allocation`].
    ///
    /// # Safety
    /// The world is stopped, and `host` reports every root.
    pub unsafe fn collect_for_allocation(&self, host: &mut dyn Host, bytes: usize) -> Option<Address> {
        None
    }

    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn collect(&self, host: &mut dyn Host, kind: CollectionKind, cause: Cause) {
        unimplemented!("collection")
    }

    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn for_each_object(&self, host: &mut dyn Host, visit: &mut dyn FnMut(ObjRef)) {
        unimplemented!("heap walk")
    }

    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn verify(&self, host: &mut dyn Host) -> Result<(), String> {
        unimplemented!("verification")
    }

    /// Until this is called, referents are strong.
    pub fn set_reference_layout(&self, layout: ReferenceLayout) {}

    pub fn has_pending(&self) -> bool {
        false
    }

    /// Takes the list of references to enqueue, linked through `discovered`.
    pub fn take_pending(&self) -> Option<ObjRef> {
        None
    }

    /// `MinHeapFreeRatio` and `MaxHeapFreeRatio`.
    pub fn free_ratios(&self) -> (usize, usize) {
        (self.settings.min_heap_free_ratio, self.settings.max_heap_free_ratio)
    }

    pub fn set_free_ratios(&self, min: usize, max: usize) -> Result<(), HeapError> {
        unimplemented!("resizing")
    }

    /// How many collections have finished. A thread that waited to stop the world compares it to see whether another
    /// collected meanwhile.
    pub fn collections(&self) -> u64 {
        0
    }

    pub fn usage(&self) -> HeapUsage {
        self.collector.usage()
    }

    /// Whether the address is in the heap's reservation.
    pub fn contains(&self, address: Address) -> bool {
        self.memory.contains(address)
    }
}
