//! Finding the reference slots of an object, and the objects of a range. No object may move meanwhile.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::access::Width;
use crate::layout::MIRROR_STATIC_COUNT_OFFSET;
use crate::{Address, ObjRef, Shape, ShapeKind};

/// Tracers take long arrays this many elements at a time, which keeps their stacks short.
pub(crate) const ARRAY_CHUNK: usize = 128;

/// A reference field or element of an object that has not been moved or freed since the slot was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(Address);

impl Slot {
    /// # Safety
    /// `offset` is that of a reference field.
    #[inline(always)]
    pub unsafe fn at(object: ObjRef, offset: usize) -> Slot {
        Slot(object.field(offset))
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        self.0
    }

    #[inline(always)]
    pub fn get<W: Width>(self) -> Option<ObjRef> {
        // SAFETY: the type's invariant; callers pass the heap's width.
        unsafe { ObjRef::from_bits(W::read(self.0, Relaxed)) }
    }

    /// Writes with no barrier.
    #[inline(always)]
    pub fn set<W: Width>(self, value: Option<ObjRef>) {
        // SAFETY: the type's invariant; callers pass the heap's width.
        unsafe { W::write(self.0, ObjRef::to_bits(value), Relaxed) }
    }
}

/// Adjacent slots.
#[derive(Clone, Copy)]
pub(crate) struct Slots {
    start: Address,
    end: Address,
}

impl Slots {
    /// The elements of an object array.
    #[inline(always)]
    pub fn of_array<W: Width>(array: ObjRef) -> Slots {
        Slots { start: array.array_data(), end: array.array_data() + array.array_length() * W::SIZE }
    }

    #[inline(always)]
    pub fn within(self, bounds: &Range<Address>) -> Slots {
        Slots { start: self.start.max(bounds.start), end: self.end.min(bounds.end) }
    }

    /// Returns the first chunk and leaves any rest in `later`.
    #[inline(always)]
    pub fn first_chunk<W: Width>(self, later: &mut Vec<Slots>) -> Slots {
        let end = self.start + ARRAY_CHUNK * W::SIZE;
        if end >= self.end {
            return self;
        }
        later.push(Slots { start: end, end: self.end });
        Slots { start: self.start, end }
    }

    /// Gives away the upper half, if that is worth a chunk.
    pub fn split_off_half(&mut self) -> Option<Slots> {
        let half = (self.end - self.start) / 2 / size_of::<u64>() * size_of::<u64>();
        (half >= ARRAY_CHUNK * size_of::<u64>()).then(|| {
            let middle = self.start + half;
            Slots { start: middle, end: std::mem::replace(&mut self.end, middle) }
        })
    }

    /// Goes from last to first, so that a stack gives the slots back in order.
    #[inline(always)]
    pub fn for_each<W: Width>(self, mut visit: impl FnMut(Slot)) {
        let mut at = self.end;
        while at > self.start {
            at = at - W::SIZE;
            visit(Slot(at));
        }
    }
}

/// Visits the fields that the shape lists, from last to first.
#[inline(always)]
pub(crate) fn for_each_field(object: ObjRef, shape: &Shape, mut visit: impl FnMut(Slot)) {
    for &offset in &shape.far_references {
        visit(Slot(object.field(offset as usize)));
    }
    let mut bits = shape.near_references;
    while bits != 0 {
        let bit = bits.ilog2();
        bits ^= 1 << bit;
        visit(Slot(object.field(bit as usize * 4)));
    }
}

/// Visits every slot, referents included.
#[inline(always)]
pub(crate) fn for_each_slot<W: Width>(object: ObjRef, mut visit: impl FnMut(Slot)) {
    match object.shape().kind() {
        ShapeKind::PrimitiveArray => {}
        ShapeKind::ObjectArray => Slots::of_array::<W>(object).for_each::<W>(visit),
        kind => {
            if matches!(kind, ShapeKind::Mirror) {
                let start = object.field(object.shape().instance_size());
                let count = object.header_word(MIRROR_STATIC_COUNT_OFFSET) as usize;
                Slots { start, end: start + count * W::SIZE }.for_each::<W>(&mut visit);
            }
            for_each_field(object, object.shape(), visit);
        }
    }
}

/// Visits the slots that lie within `bounds`, referents included.
#[inline(always)]
pub(crate) fn for_each_slot_within<W: Width>(object: ObjRef, bounds: &Range<Address>, mut visit: impl FnMut(Slot)) {
    if matches!(object.shape().kind(), ShapeKind::ObjectArray) {
        Slots::of_array::<W>(object).within(bounds).for_each::<W>(visit);
    } else {
        for_each_slot::<W>(object, |slot| {
            if bounds.contains(&slot.address()) {
                visit(slot);
            }
        });
    }
}

/// Visits the objects, fillers included, that start in `range`.
///
/// # Safety
/// Objects lie end to end from the start of the range to its end or beyond.
#[inline(always)]
pub(crate) unsafe fn walk(range: Range<Address>, mut visit: impl FnMut(ObjRef)) {
    let mut at = range.start;
    while at < range.end {
        // SAFETY: the caller's contract.
        let object = unsafe { ObjRef::from_address(at) };
        at += object.size();
        visit(object);
    }
}

/// Copies an object to a lower or a disjoint place.
///
/// # Safety
/// Both ranges are in the heap, and `bytes` is an object's size.
#[inline(always)]
pub(crate) unsafe fn move_object(from: Address, to: Address, bytes: usize) {
    // SAFETY: the caller's contract. Each branch reads all that it needs before it writes.
    unsafe {
        let read = |offset: usize| (from + offset).as_ptr::<u128>().read_unaligned();
        let write = |offset: usize, value: u128| (to + offset).as_ptr::<u128>().write_unaligned(value);
        // Most objects are small, and a few overlapping moves beat a call.
        if bytes <= 32 {
            let (head, tail) = (read(0), read(bytes - 16));
            write(0, head);
            write(bytes - 16, tail);
        } else if bytes <= 64 {
            let (first, second, third, last) = (read(0), read(16), read(bytes - 32), read(bytes - 16));
            write(0, first);
            write(16, second);
            write(bytes - 32, third);
            write(bytes - 16, last);
        } else {
            std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), bytes);
        }
    }
}

#[inline(always)]
pub(crate) fn prefetch(address: Address) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.as_ptr::<i8>());
    }
}

/// An item waits this many turns between being prefetched and being used.
const PREFETCH_DISTANCE: usize = 8;
/// A typical object reaches this far, often into a second cache line.
const PREFETCH_TAIL: usize = 32;

/// A short queue in front of a work stack. It lets the cache misses of several paths through the graph overlap.
pub(crate) struct PrefetchQueue<T> {
    waiting: [Option<T>; PREFETCH_DISTANCE],
    entered: usize,
    left: usize,
}

impl<T: Copy> PrefetchQueue<T> {
    #[inline(always)]
    pub fn new() -> PrefetchQueue<T> {
        PrefetchQueue { waiting: [None; PREFETCH_DISTANCE], entered: 0, left: 0 }
    }

    /// The next item, or `None` once both stack and queue are empty. `target` says what an item will touch.
    #[inline(always)]
    pub fn next(&mut self, stack: &mut Vec<T>, target: impl Fn(T) -> Address) -> Option<T> {
        while self.entered - self.left < PREFETCH_DISTANCE
            && let Some(item) = stack.pop()
        {
            prefetch(target(item));
            prefetch(target(item) + PREFETCH_TAIL);
            self.waiting[self.entered % PREFETCH_DISTANCE] = Some(item);
            self.entered += 1;
        }
        if self.left == self.entered {
            return None;
        }
        self.left += 1;
        self.waiting[(self.left - 1) % PREFETCH_DISTANCE]
    }
}
