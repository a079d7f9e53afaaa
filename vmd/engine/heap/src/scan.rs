//! Finding the reference slots of an object, and the objects of a range. For use while the world is stopped.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::access::Width;
use crate::layout::MIRROR_STATIC_COUNT_OFFSET;
use crate::{Address, ObjRef, ShapeKind};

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
pub(crate) fn for_each_field(object: ObjRef, mut visit: impl FnMut(Slot)) {
    let shape = object.shape();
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
            for_each_field(object, visit);
        }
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
        // Most objects are small, and two overlapping moves beat a call.
        if bytes <= 32 {
            let (head, tail) = (from.read::<[u64; 2]>(), (from + (bytes - 16)).read::<[u64; 2]>());
            to.write(head);
            (to + (bytes - 16)).write(tail);
        } else if bytes <= 64 {
            let (head, tail) = (from.read::<[u64; 4]>(), (from + (bytes - 32)).read::<[u64; 4]>());
            to.write(head);
            (to + (bytes - 32)).write(tail);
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
