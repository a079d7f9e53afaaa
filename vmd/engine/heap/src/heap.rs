//! The heap as the runtime sees it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::cms::Cms;
use crate::collector::{Collector, Pause};
use crate::config::{self, MIN_TLAB_SIZE};
use crate::g1::G1;
use crate::layout::{MIN_OBJECT_SIZE, align_size};
use crate::memory::{self, Mapping};
use crate::parallel::Parallel;
use crate::serial::Serial;
use crate::tlab::FILLER_RESERVE;
use crate::z::Z;
use crate::{
    Address, Cause, CollectionKind, CollectorKind, ConcurrentStep, HeapConfig, HeapError, HeapSettings, HeapUsage,
    Host, ObjRef, ReferenceLayout, RegionUsage, Tlab, scan,
};

/// A buffer is zeroed when it is handed out, and one this small is still in cache when its objects are written.
const MAX_ADAPTIVE_TLAB_SIZE: usize = 64 << 10;
/// A buffer is given up only when at most this fraction of it is left.
const TLAB_WASTE_FRACTION: usize = 16;

/// The right to set the process-wide mode of [`crate::access`].
struct Exclusive;

static HEAP_EXISTS: AtomicBool = AtomicBool::new(false);

impl Exclusive {
    fn take() -> Result<Exclusive, HeapError> {
        if HEAP_EXISTS.swap(true, AcqRel) { Err(HeapError::AlreadyExists) } else { Ok(Exclusive) }
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        HEAP_EXISTS.store(false, Release);
    }
}

pub struct Heap {
    settings: HeapSettings,
    pub(crate) collector: Box<dyn Collector>,
    pub(crate) memory: Mapping,
    free_ratios: Mutex<(usize, usize)>,
    pub(crate) reference_layout: OnceLock<ReferenceLayout>,
    // Collections write these three, and restarting the world publishes them. The reference handler clears `pending`.
    pub(crate) pending: AtomicUsize,
    pub(crate) collections: AtomicU64,
    pub(crate) used_after_collection: AtomicUsize,
    /// Written by collections, and read only from outside the process.
    pub(crate) is_collecting: AtomicBool,
    _exclusive: Exclusive,
}

impl Heap {
    /// Reserves the heap, touching none of it, and fixes the mode of [`crate::access`].
    pub fn new(config: &HeapConfig) -> Result<Heap, HeapError> {
        let mut settings = config.resolve()?;
        let exclusive = Exclusive::take()?;
        memory::reserve_metadata_space()?;
        let narrow = settings.use_compressed_oops.then(|| Mapping::narrow(settings.reserved_size())).flatten();
        settings.use_compressed_oops = narrow.is_some();
        let memory = narrow.map_or_else(|| Mapping::anywhere("object heap", settings.reserved_size()), Ok)?;
        let collector: Box<dyn Collector> = match settings.collector {
            CollectorKind::Serial | CollectorKind::ParNew => Box::new(Serial::new(memory.start(), &settings)?),
            CollectorKind::Parallel | CollectorKind::ParallelWithSerialOld => {
                Box::new(Parallel::new(memory.start(), &settings)?)
            }
            CollectorKind::Cms => Box::new(Cms::new(memory.start(), &settings)?),
            CollectorKind::G1 => Box::new(G1::new(memory.start(), &settings)?),
            CollectorKind::Z => Box::new(Z::new(memory.start(), &settings)?),
        };
        Ok(Heap {
            collector,
            memory,
            free_ratios: Mutex::new((settings.min_heap_free_ratio, settings.max_heap_free_ratio)),
            settings,
            reference_layout: OnceLock::new(),
            pending: AtomicUsize::new(0),
            collections: AtomicU64::new(0),
            used_after_collection: AtomicUsize::new(0),
            is_collecting: AtomicBool::new(false),
            _exclusive: exclusive,
        })
    }

    pub fn settings(&self) -> &HeapSettings {
        &self.settings
    }

    /// Returns `bytes` (aligned) of zeroed memory, or `None` when a collection is needed. The caller writes the header
    /// before its next safepoint.
    #[inline]
    pub fn allocate(&self, tlab: &mut Tlab, bytes: usize) -> Option<Address> {
        debug_assert!(bytes >= MIN_OBJECT_SIZE && bytes == align_size(bytes), "no object has {bytes} bytes");
        tlab.allocate(bytes).or_else(|| self.allocate_slowly(tlab, bytes))
    }

    #[inline(never)]
    fn allocate_slowly(&self, tlab: &mut Tlab, bytes: usize) -> Option<Address> {
        let settings = &self.settings;
        let size = match settings.tlab_size {
            0 => {
                (tlab.last_size * 2).min(MAX_ADAPTIVE_TLAB_SIZE).min(settings.allocation_area() / 64).max(MIN_TLAB_SIZE)
            }
            fixed => fixed,
        };
        let wants_buffer = settings.use_tlab
            && !settings.pretenures(bytes)
            && tlab.remaining() <= size / TLAB_WASTE_FRACTION
            && bytes <= size / 2;
        // A thread that allocates only large objects is busy too, and earns a buffer that holds them.
        tlab.last_size = size;
        if wants_buffer && let Some((start, size)) = self.collector.allocate_buffer(bytes + FILLER_RESERVE, size) {
            tlab.refill(start, size);
            return tlab.allocate(bytes);
        }
        self.collector.allocate_object(bytes).inspect(|_| tlab.count_allocation(bytes))
    }

    /// Collects ever harder until `bytes` can be allocated. `None` means `OutOfMemoryError`. The caller writes the
    /// header before the world can be stopped again, and calls [`Tlab::count_allocation`].
    ///
    /// # Safety
    /// The world is stopped, and `host` reports every root and allocation buffer.
    pub unsafe fn collect_for_allocation(&self, host: &mut dyn Host, bytes: usize) -> Option<Address> {
        // SAFETY: the caller's contract.
        self.collector.collect_for_allocation(&mut unsafe { Pause::new(self, host) }, bytes)
    }

    /// Whether the latest [`Heap::collect_for_allocation`] failed because of the GC overhead limit. Ask within the
    /// same pause.
    pub fn overhead_limit_exceeded(&self) -> bool {
        self.collector.overhead_limit_exceeded()
    }

    /// Changes the three options of CMS that say how long it waits.
    pub fn retime_cms(&self, options: crate::CmsOptions) {
        self.collector.retime_cms(options);
    }

    /// Makes the next [`Heap::concurrent_step`] of an idle collector start a cycle. False if it has no such cycles.
    pub fn request_concurrent_cycle(&self) -> bool {
        self.collector.request_concurrent_cycle()
    }

    /// Asks for a concurrent cycle that starts after this call. It is over once [`Heap::finished_cycles`] reaches the
    /// result. `None` if the collector has no cycles to wait for.
    pub fn request_cycle(&self, cause: Cause) -> Option<u64> {
        self.collector.request_cycle(cause)
    }

    pub fn finished_cycles(&self) -> u64 {
        self.collector.finished_cycles()
    }

    /// Does a fraction of a millisecond of a [concurrent](CollectorKind::is_concurrent) collector's work. The runtime
    /// calls it over and over on a thread that it stops, between calls, like any other. So no pause, walk or fork
    /// ever meets a step half done.
    ///
    /// # Safety
    /// The thread is in a state that holds collections back.
    pub unsafe fn concurrent_step(&self) -> ConcurrentStep {
        self.collector.concurrent_step(self)
    }

    /// Answers [`ConcurrentStep::NeedsPause`]. Does nothing if another collection has met the need meanwhile.
    ///
    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn concurrent_pause(&self, host: &mut dyn Host) {
        // SAFETY: the caller's contract.
        self.collector.concurrent_pause(&mut unsafe { Pause::new(self, host) });
    }

    /// `kind` is `Young` or `Full`. A young collection is replaced or followed by a full one when the old generation
    /// is short of room.
    ///
    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn collect(&self, host: &mut dyn Host, kind: CollectionKind, cause: Cause) {
        // SAFETY: the caller's contract.
        self.collector.collect(&mut unsafe { Pause::new(self, host) }, kind, cause);
    }

    /// Visits every object, dead or alive; under ZGC, those that can be reached. `visit` must not allocate.
    ///
    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn for_each_object(&self, host: &mut dyn Host, visit: &mut dyn FnMut(ObjRef)) {
        let filler = memory::filler_shape().class_word();
        // SAFETY: the caller's contract; and with all buffers retired, the used ranges have no gaps.
        unsafe {
            let mut pause = Pause::new(self, host);
            if let Some(z) = self.collector.as_z() {
                return z.for_each_reachable(&mut pause, visit);
            }
            for range in self.collector.used_ranges() {
                scan::walk(range, |object| {
                    if object.class_word() != filler {
                        visit(object);
                    }
                });
            }
        }
    }

    /// Checks every header, root and reference, and the collector's tables. Describes the first fault it finds.
    ///
    /// # Safety
    /// As for [`Heap::collect_for_allocation`].
    pub unsafe fn verify(&self, host: &mut dyn Host) -> Result<(), String> {
        // SAFETY: the caller's contract.
        crate::verify::verify(&mut unsafe { Pause::new(self, host) })
    }

    /// Until this is called, referents are strong.
    pub fn set_reference_layout(&self, layout: ReferenceLayout) {
        assert_eq!(*self.reference_layout.get_or_init(|| layout), layout, "the reference layout cannot change");
    }

    pub fn has_pending(&self) -> bool {
        self.pending().is_some()
    }

    /// The head of the pending list, which stays in place: a root, for heap dumps.
    pub fn pending(&self) -> Option<ObjRef> {
        // SAFETY: collections keep the head current.
        unsafe { ObjRef::from_bits(self.pending.load(Acquire)) }
    }

    /// Takes the list of references to enqueue, linked through `discovered`.
    pub fn take_pending(&self) -> Option<ObjRef> {
        // SAFETY: collections keep the head current.
        unsafe { ObjRef::from_bits(self.pending.swap(0, Acquire)) }
    }

    /// `MinHeapFreeRatio` and `MaxHeapFreeRatio`.
    pub fn free_ratios(&self) -> (usize, usize) {
        *self.free_ratios.lock()
    }

    /// Takes effect at the next full collection.
    pub fn set_free_ratios(&self, min: usize, max: usize) -> Result<(), HeapError> {
        config::check_free_ratios(min, max)?;
        *self.free_ratios.lock() = (min, max);
        Ok(())
    }

    /// How many collections have finished. A thread that waited to stop the world compares it to see whether another
    /// collected meanwhile.
    pub fn collections(&self) -> u64 {
        self.collections.load(Relaxed)
    }

    /// Takes no lock, so any thread may ask at any time. Buffers count as used in full.
    pub fn usage(&self) -> HeapUsage {
        self.collector.usage()
    }

    /// Changes how long G1 goes without a collection before it starts a cycle; zero is for ever.
    pub fn set_periodic_interval(&self, interval: std::time::Duration) {
        self.collector.set_periodic_interval(interval);
    }

    /// G1's committed regions, from the lowest.
    pub fn region_map(&self) -> Option<Vec<RegionUsage>> {
        self.collector.region_map()
    }

    /// How much sweeping has freed so far, in pauses or beside the program.
    pub fn swept_bytes(&self) -> usize {
        self.collector.swept_bytes()
    }

    /// Whether the address is in the heap's reservation.
    pub fn contains(&self, address: Address) -> bool {
        self.memory.contains(address)
    }
}
