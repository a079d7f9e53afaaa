//! The heap's options, and the ergonomics that turn them into sizes.

use std::fmt;

use crate::access::MAX_UNMARKED_BYTES;
use crate::layout::{MAX_AGE, align_size};
use crate::memory::{self, MAX_NARROW_HEAP};
use crate::{Address, CmsOptions, CollectorKind, G1Options, ParallelOptions, ZOptions};

const KB: usize = 1 << 10;
const MB: usize = 1 << 20;
/// Spaces are sized in multiples of this.
pub(crate) const SPACE_ALIGNMENT: usize = 64 * KB;
const HEAP_ALIGNMENT: usize = 2 * MB;
const MIN_YOUNG_SIZE: usize = 3 * SPACE_ALIGNMENT;
const MIN_DEFAULT_YOUNG_SIZE: usize = 20 * SPACE_ALIGNMENT;
const MIN_DEFAULT_HEAP_SIZE: usize = 8 * MB;
/// Machines too small to spare a quarter of their memory this large give up to half.
const SMALL_MACHINE_HEAP_SIZE: usize = 126 * MB;
const ADDRESS_SPACE: usize = 1 << 47;
const MAX_Z_HEAP: usize = 16 << 40;
pub(crate) const MIN_TLAB_SIZE: usize = 2 * KB;
/// Where adaptive sizing starts from.
const ADAPTIVE_TENURING_THRESHOLD: u32 = 7;
const CMS_TENURING_THRESHOLD: u32 = 6;
/// CMS is for short pauses, so by default its young generation has no more than this for each thread.
const CMS_YOUNG_PER_THREAD: usize = 64 * MB * 13 / 10;

/// Options as the user gave them, under HotSpot's names. `None` leaves the choice to the heap.
#[derive(Clone, Debug, Default)]
pub struct HeapConfig {
    pub collector: CollectorKind,
    /// The processors that the default number of threads follows. The machine's by default.
    pub processors: Option<usize>,
    pub parallel_gc_threads: Option<usize>,
    pub conc_gc_threads: Option<usize>,
    pub parallel: ParallelOptions,
    pub cms: CmsOptions,
    pub g1: G1Options,
    pub z: ZOptions,
    /// The memory that default sizes are fractions of, such as a container's limit. The machine's by default.
    pub physical_memory: Option<usize>,
    /// `-Xms`
    pub initial_size: Option<usize>,
    /// `-Xmx`
    pub max_size: Option<usize>,
    /// `-Xmn`: stands in for `new_size` and `max_new_size` where they are absent.
    pub young_size: Option<usize>,
    pub new_size: Option<usize>,
    pub max_new_size: Option<usize>,
    pub new_ratio: Option<usize>,
    pub survivor_ratio: Option<usize>,
    pub min_heap_free_ratio: Option<usize>,
    pub max_heap_free_ratio: Option<usize>,
    pub max_tenuring_threshold: Option<u32>,
    pub target_survivor_ratio: Option<usize>,
    pub pretenure_size_threshold: Option<usize>,
    pub use_tlab: Option<bool>,
    pub tlab_size: Option<usize>,
    pub use_compressed_oops: Option<bool>,
    pub use_transparent_huge_pages: Option<bool>,
    pub always_pre_touch: bool,
    pub soft_ref_lru_policy_ms_per_mb: Option<u64>,
    pub verify_before_gc: bool,
    pub verify_after_gc: bool,
}

/// The values in effect at start-up.
#[derive(Clone, Debug)]
pub struct HeapSettings {
    pub collector: CollectorKind,
    /// 0 under Serial, and 1 under ZGC.
    pub parallel_gc_threads: usize,
    /// Those of G1's cycles.
    pub conc_gc_threads: usize,
    pub parallel: ParallelOptions,
    pub cms: CmsOptions,
    pub g1: G1Options,
    pub z: ZOptions,
    pub initial_size: usize,
    pub max_size: usize,
    pub new_size: usize,
    pub max_new_size: usize,
    pub new_ratio: usize,
    pub survivor_ratio: usize,
    /// Eden's size divided by a survivor space's at start-up.
    pub(crate) initial_survivor_ratio: usize,
    /// The least that adaptive sizing lets that ratio be, in a young generation of the greatest size.
    pub(crate) min_survivor_ratio: usize,
    pub min_heap_free_ratio: usize,
    pub max_heap_free_ratio: usize,
    pub max_tenuring_threshold: u32,
    pub target_survivor_ratio: usize,
    /// 0 for no limit.
    pub pretenure_size_threshold: usize,
    pub use_tlab: bool,
    /// 0 for adaptive.
    pub tlab_size: usize,
    pub use_compressed_oops: bool,
    pub use_transparent_huge_pages: bool,
    /// Off if the kernel cannot do it.
    pub always_pre_touch: bool,
    pub soft_ref_lru_policy_ms_per_mb: u64,
    pub verify_before_gc: bool,
    pub verify_after_gc: bool,
    /// Options that were adjusted to fit, for the launcher to print.
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum HeapError {
    /// An option is out of range or contradicts another.
    Option(String),
    Reserve {
        what: &'static str,
        bytes: usize,
        cause: std::io::Error,
    },
    /// The barriers' mode is global, so a process has one heap at a time.
    AlreadyExists,
}

impl fmt::Display for HeapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HeapError::Option(message) => f.write_str(message),
            HeapError::Reserve { what, bytes, cause } => {
                write!(f, "Could not reserve enough space for {}KB {what}: {cause}", bytes / KB)
            }
            HeapError::AlreadyExists => f.write_str("This process already has a heap"),
        }
    }
}

impl std::error::Error for HeapError {}

pub(crate) fn require(holds: bool, message: impl fmt::Display) -> Result<(), HeapError> {
    if holds { Ok(()) } else { Err(HeapError::Option(message.to_string())) }
}

pub(crate) fn check_free_ratios(min: usize, max: usize) -> Result<(), HeapError> {
    require(max <= 100, format_args!("MaxHeapFreeRatio ({max}) must be between 0 and 100"))?;
    require(min <= max, format_args!("MinHeapFreeRatio ({min}) must be less than or equal to MaxHeapFreeRatio ({max})"))
}

pub(crate) fn check_soft_max_size(size: usize, max: usize) -> Result<(), HeapError> {
    require(size <= max, "SoftMaxHeapSize must be less than or equal to the maximum heap size")
}

pub(crate) fn align_down(bytes: usize) -> usize {
    bytes - bytes % SPACE_ALIGNMENT
}

/// The sizes of eden and of one survivor space.
pub(crate) fn split_young(bytes: usize, survivor_ratio: usize) -> (usize, usize) {
    let survivor = align_down(bytes / survivor_ratio.saturating_add(2)).max(SPACE_ALIGNMENT);
    (bytes - 2 * survivor, survivor)
}

impl HeapConfig {
    /// Checks the options and fills in the rest as HotSpot would.
    pub fn resolve(&self) -> Result<HeapSettings, HeapError> {
        let new_ratio = self.new_ratio.unwrap_or(2);
        let survivor_ratio = self.survivor_ratio.unwrap_or(8);
        require(survivor_ratio >= 1, "SurvivorRatio (0) must be at least 1")?;
        let parallel_gc_threads = self.threads();
        let is_serial = self.collector == CollectorKind::Serial;
        require(is_serial || parallel_gc_threads > 0, "A parallel collector cannot run with -XX:ParallelGCThreads=0")?;
        for (name, percentage) in [
            ("GCTimeLimit", self.parallel.gc_time_limit),
            ("GCHeapFreeLimit", self.parallel.gc_heap_free_limit),
            ("CMSInitiatingOccupancyFraction", self.cms.initiating_occupancy_fraction.unwrap_or(0)),
        ] {
            require(percentage <= 100, format_args!("{name} ({percentage}) must be between 0 and 100"))?;
        }
        // Adaptive sizing has goals of its own, and heeds the free ratios only where they are given.
        let adapts = self.collector.adapts(&self.parallel);
        let min_heap_free_ratio = self.min_heap_free_ratio.unwrap_or(if adapts { 0 } else { 40 });
        let max_heap_free_ratio = self.max_heap_free_ratio.unwrap_or(if adapts { 100 } else { 70 });
        check_free_ratios(min_heap_free_ratio, max_heap_free_ratio)?;
        // One more than the greatest age means "never".
        let is_cms = self.collector == CollectorKind::Cms;
        let tenuring = self.max_tenuring_threshold.unwrap_or(if is_cms { CMS_TENURING_THRESHOLD } else { MAX_AGE });
        require(tenuring <= MAX_AGE + 1, format_args!("MaxTenuringThreshold ({tenuring}) must be between 0 and 16"))?;
        let target = self.target_survivor_ratio.unwrap_or(50);
        require(target <= 100, format_args!("TargetSurvivorRatio ({target}) must be between 0 and 100"))?;
        let tlab_size = self.tlab_size.unwrap_or(0);
        require(
            tlab_size == 0 || tlab_size >= MIN_TLAB_SIZE,
            format_args!("TLABSize ({tlab_size}) must be greater than or equal to MinTLABSize ({MIN_TLAB_SIZE})"),
        )?;

        let mut warnings = Vec::new();
        let (initial_size, max_size) = self.heap_sizes()?;
        let is_z = self.collector == CollectorKind::Z;
        check_soft_max_size(self.z.soft_max_size.unwrap_or(0), max_size)?;
        require(!is_z || max_size <= MAX_Z_HEAP, "Java heap too large: ZGC takes at most 16 TB")?;
        let (new_size, max_new_size) =
            if is_z { (0, 0) } else { self.young_sizes(initial_size, max_size, new_ratio, &mut warnings) };
        let mut settings = HeapSettings {
            collector: self.collector,
            parallel_gc_threads,
            conc_gc_threads: self
                .conc_gc_threads
                .filter(|&count| count > 0)
                .unwrap_or(((parallel_gc_threads + 2) / 4).max(1)),
            parallel: self.parallel,
            cms: self.cms,
            g1: self.g1,
            z: self.z,
            initial_size,
            max_size,
            new_size,
            max_new_size,
            new_ratio,
            survivor_ratio,
            initial_survivor_ratio: self.survivor_ratio.unwrap_or(if self.collector.is_parallel() { 6 } else { 8 }),
            min_survivor_ratio: self.survivor_ratio.unwrap_or(1),
            min_heap_free_ratio,
            max_heap_free_ratio,
            max_tenuring_threshold: tenuring,
            target_survivor_ratio: target,
            pretenure_size_threshold: match self.pretenure_size_threshold.unwrap_or(0) {
                _ if is_z => 0,
                // A concurrent marker could scan a small old object before compiled code had finished filling it.
                1..=MAX_UNMARKED_BYTES if is_cms => MAX_UNMARKED_BYTES + 1,
                threshold => threshold,
            },
            use_tlab: self.use_tlab.unwrap_or(true),
            tlab_size: align_size(tlab_size.min(max_size)),
            use_compressed_oops: self.use_compressed_oops.unwrap_or(true),
            // The first touch of a huge page can stall a thread for longer than any of ZGC's pauses.
            use_transparent_huge_pages: self.use_transparent_huge_pages.unwrap_or(!is_z),
            always_pre_touch: self.always_pre_touch && memory::pre_touch(Address::NULL, 0),
            soft_ref_lru_policy_ms_per_mb: self.soft_ref_lru_policy_ms_per_mb.unwrap_or(1000),
            verify_before_gc: self.verify_before_gc,
            verify_after_gc: self.verify_after_gc,
            warnings,
        };
        if self.collector == CollectorKind::G1 {
            crate::g1::options::fit_to_regions(self, &mut settings)?;
        }
        settings.use_compressed_oops &= !is_z && settings.reserved_size() <= MAX_NARROW_HEAP;
        Ok(settings)
    }

    fn threads(&self) -> usize {
        match self.collector {
            CollectorKind::Serial => return 0,
            CollectorKind::Z => return 1,
            _ => {}
        }
        self.parallel_gc_threads.unwrap_or_else(|| {
            let processors =
                self.processors.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
            processors.min(8) + processors.saturating_sub(8) * 5 / 8
        })
    }

    fn heap_sizes(&self) -> Result<(usize, usize), HeapError> {
        let memory = self.physical_memory.unwrap_or_else(crate::memory::physical_memory);
        let given_initial = self.initial_size.filter(|&size| size != 0);
        let young = self.new_size.or(self.young_size).unwrap_or(0).saturating_add(SPACE_ALIGNMENT);
        let max = self.max_size.unwrap_or_else(|| {
            let mut share = (memory / 4).max(SMALL_MACHINE_HEAP_SIZE.min(memory / 2));
            if self.use_compressed_oops != Some(false) && self.collector != CollectorKind::Z {
                // Adaptive sizing reserves more addresses than it uses.
                share = share.min(MAX_NARROW_HEAP / 5 * if self.collector.adapts(&self.parallel) { 4 } else { 5 });
            }
            share.max(given_initial.unwrap_or(young))
        });
        // ZGC grows without collecting, and the initial size only limits how far it shrinks.
        let share = if self.collector == CollectorKind::Z { 0 } else { memory / 64 };
        let initial = given_initial.unwrap_or(share.max(MIN_DEFAULT_HEAP_SIZE).max(young).min(max));
        require(max >= HEAP_ALIGNMENT, "Too small maximum heap")?;
        require(initial >= MB, "Too small initial heap")?;
        require(initial <= max, "Initial heap size set to a larger value than the maximum heap size")?;
        require(max < ADDRESS_SPACE, format_args!("Could not reserve enough space for {}KB object heap", max / KB))?;
        Ok((initial.next_multiple_of(HEAP_ALIGNMENT), max.next_multiple_of(HEAP_ALIGNMENT)))
    }

    fn young_sizes(&self, initial: usize, max: usize, ratio: usize, warnings: &mut Vec<String>) -> (usize, usize) {
        let fit = |size: usize, heap: usize| align_down(size).clamp(MIN_YOUNG_SIZE, heap - SPACE_ALIGNMENT);
        let share = |heap: usize| (heap / ratio.saturating_add(1)).max(MIN_DEFAULT_YOUNG_SIZE.min(heap / 2));
        let mut given = |name: &str, size: Option<usize>, heap: usize| {
            let size = size.or(self.young_size)?;
            let fitted = fit(size, heap);
            if size >= heap {
                let (size, heap, fitted) = (size / KB, heap / KB, fitted / KB);
                warnings.push(format!("{name} ({size}k) leaves no old generation in a {heap}k heap; using {fitted}k"));
            }
            Some(fitted)
        };
        let (new, max_new) = (given("NewSize", self.new_size, initial), given("MaxNewSize", self.max_new_size, max));
        if let (Some(new), Some(max_new)) = (new, max_new)
            && new > max_new
        {
            let (new, max_new) = (new / KB, max_new / KB);
            warnings.push(format!("NewSize ({new}k) is greater than MaxNewSize ({max_new}k); using {new}k for both"));
        }
        let is_capped = self.collector == CollectorKind::Cms && self.new_ratio.is_none();
        let cap = if is_capped { CMS_YOUNG_PER_THREAD.saturating_mul(self.threads()) } else { max };
        let max_new = max_new.unwrap_or(fit(share(max).min(cap), max)).max(new.unwrap_or(0));
        let new = new.unwrap_or(fit(share(initial), initial).min(max_new));
        // The old generation must not start out larger than it may ever be.
        (new.max(initial.saturating_sub(max - max_new)), max_new)
    }
}

impl HeapSettings {
    /// Whether `UseAdaptiveSizePolicy` is in effect.
    pub fn adapts(&self) -> bool {
        self.collector.adapts(&self.parallel)
    }

    /// The addresses that the heap spans. Adaptive sizing trades eden against the survivor spaces, and since no space
    /// moves, each has addresses for its greatest size.
    pub fn reserved_size(&self) -> usize {
        if self.collector == CollectorKind::Z {
            return crate::z::reserved_size(self.max_size);
        }
        if self.collector == CollectorKind::G1 && !self.use_compressed_oops {
            // Regions are aligned to their size, as a heap with narrow references is anyway.
            return self.max_size + self.g1.region_size;
        }
        self.max_size + if self.adapts() { 2 * (self.max_survivor_size() - SPACE_ALIGNMENT) } else { 0 }
    }

    /// The memory that the threads' buffers have to share.
    pub(crate) fn allocation_area(&self) -> usize {
        match self.collector {
            CollectorKind::Z => self.max_size / 8,
            CollectorKind::G1 => self.g1.max_young_size.unwrap_or(self.max_size / 8),
            _ => self.new_size,
        }
    }

    pub fn initial_tenuring_threshold(&self) -> u32 {
        self.max_tenuring_threshold.min(if self.adapts() { ADAPTIVE_TENURING_THRESHOLD } else { u32::MAX })
    }

    pub(crate) fn max_survivor_size(&self) -> usize {
        split_young(self.max_new_size, self.min_survivor_ratio).1
    }

    /// Whether an object that misses its thread's buffer goes straight to the old generation.
    pub(crate) fn pretenures(&self, bytes: usize) -> bool {
        self.pretenure_size_threshold != 0 && bytes >= self.pretenure_size_threshold
    }
}
