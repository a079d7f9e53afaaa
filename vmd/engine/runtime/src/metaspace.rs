//! Memory below 2 GB for classes, methods, fields and monitors, so that 32 bits can point at one.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Every block is aligned to this.
pub const ALIGNMENT: usize = 16;

struct Space {
    unused: Range<usize>,
    /// Freed blocks, by size class.
    free: FxHashMap<usize, Vec<usize>>,
}

static SPACE: LazyLock<Mutex<Space>> = LazyLock::new(|| {
    let space = vmd_heap::reserve_metadata_space().expect("the heap has reserved it already");
    let unused = space.start.as_usize()..space.start.as_usize() + space.size;
    START.store(unused.start, Relaxed);
    RESERVED.store(unused.len(), Relaxed);
    Mutex::new(Space { unused, free: FxHashMap::default() })
});

static START: AtomicUsize = AtomicUsize::new(0);
static RESERVED: AtomicUsize = AtomicUsize::new(0);
static COMMITTED: AtomicUsize = AtomicUsize::new(0);
static USED: AtomicUsize = AtomicUsize::new(0);
/// Metadata kept elsewhere: class file bytes and the interpreter's cells.
static ELSEWHERE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: usize,
    pub committed: usize,
    pub reserved: usize,
}

/// The low space alone, which tools know as the compressed class space.
pub fn class_space_usage() -> Usage {
    let committed = COMMITTED.load(Relaxed).next_multiple_of(4096);
    Usage { used: USED.load(Relaxed), committed, reserved: RESERVED.load(Relaxed) }
}

/// All class metadata.
pub fn usage() -> Usage {
    let (low, more) = (class_space_usage(), ELSEWHERE.load(Relaxed));
    Usage { used: low.used + more, committed: low.committed + more, reserved: low.reserved + more }
}

/// Whether these bytes are or once were part of a block, and so can be read.
pub(crate) fn has_handed_out(bytes: Range<usize>) -> bool {
    let start = START.load(Relaxed);
    start <= bytes.start && bytes.end <= start + COMMITTED.load(Relaxed)
}

pub(crate) fn charge(bytes: usize) {
    ELSEWHERE.fetch_add(bytes, Relaxed);
}

pub(crate) fn refund(bytes: usize) {
    ELSEWHERE.fetch_sub(bytes, Relaxed);
}

/// Rounds up by at most a sixteenth, so that a freed block fits later requests of about its size.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 32).max(ALIGNMENT))
}

pub(crate) fn allocate(bytes: usize) -> Option<*mut u8> {
    let bytes = size_class(bytes);
    let mut space = SPACE.lock();
    let block = match space.free.get_mut(&bytes).and_then(Vec::pop) {
        Some(block) => block,
        None if space.unused.len() < bytes => return None,
        None => {
            COMMITTED.fetch_add(bytes, Relaxed);
            space.unused.start += bytes;
            space.unused.start - bytes
        }
    };
    USED.fetch_add(bytes, Relaxed);
    Some(block as *mut u8)
}

/// # Safety
/// `block` came from `allocate(bytes)` and is no longer used.
pub(crate) unsafe fn free(block: *mut u8, bytes: usize) {
    let bytes = size_class(bytes);
    USED.fetch_sub(bytes, Relaxed);
    SPACE.lock().free.entry(bytes).or_default().push(block as usize);
}

pub(crate) fn forever<T>(value: T) -> &'static T {
    const { assert!(align_of::<T>() <= ALIGNMENT) };
    let block = allocate(size_of::<T>()).expect("the class space is full").cast::<T>();
    // SAFETY: the block is large enough, aligned, and never freed.
    unsafe {
        block.write(value);
        &*block
    }
}

/// The 32-bit address of something that lives here.
#[inline(always)]
pub fn address<T>(value: &T) -> u32 {
    debug_assert!(u32::try_from(std::ptr::from_ref(value) as usize).is_ok());
    std::ptr::from_ref(value) as usize as u32
}

/// # Safety
/// `address` is that of a live `T`.
#[inline(always)]
pub unsafe fn at<T>(address: u32) -> &'static T {
    // SAFETY: by the contract.
    unsafe { &*(address as usize as *const T) }
}
