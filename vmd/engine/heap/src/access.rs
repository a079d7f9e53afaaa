//! Every load, store and copy of a reference in the heap.
//!
//! Width and barrier kind are fixed when the [`Heap`](crate::Heap) is made. Hot code is generic over [`Barriers`] and
//! picks its instance once, with [`with_barriers!`](crate::with_barriers); other code calls the plain functions here,
//! which test the mode each time.
//!
//! Shared contract: `object` is current, `offset` is that of one of its reference fields or elements, and the thread
//! is in a state that holds collections back.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use crate::g1::barrier::{is_marking, marking_flag};
pub use crate::g1::barrier::{keep_object, keep_slot};
use crate::layout::*;
pub use crate::z::barrier::{LoadBarrier, heal};
use crate::z::colour;
use crate::{Address, ObjRef, ShapeKind, Tlab};

// Written when the heap is made, before any thread that uses it starts, so relaxed loads suffice.
static NARROW: AtomicBool = AtomicBool::new(true);
static BARRIER: AtomicU8 = AtomicU8::new(BarrierKind::CardMark as u8);
static CARD_TABLE_BIAS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn set_mode(narrow: bool, barrier: BarrierKind, card_table_bias: usize) {
    BARRIER.store(barrier as u8, Relaxed);
    NARROW.store(narrow, Relaxed);
    CARD_TABLE_BIAS.store(card_table_bias, Relaxed);
}

#[inline(always)]
pub fn is_narrow() -> bool {
    NARROW.load(Relaxed)
}

#[inline(always)]
pub fn barrier_kind() -> BarrierKind {
    // SAFETY: only a `BarrierKind` is ever stored.
    unsafe { std::mem::transmute(BARRIER.load(Relaxed)) }
}

/// The bytes that a reference takes in the heap.
#[inline(always)]
pub fn reference_size() -> usize {
    if is_narrow() { Narrow::SIZE } else { Wide::SIZE }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum BarrierKind {
    /// After a store: `*(card_table_bias + (slot >> card_shift)) = card_dirty`. Storing null needs no mark, nor does
    /// storing into an object bumped from the [`Tlab`] since the last safepoint. A slow-path allocation may be old.
    /// CMS reads cards while the program runs, so the mark follows the store, and a test of the card follows a fence.
    CardMark,
    /// The same, and while `*marking_flag` is not zero: [`keep_slot`] before a store, of null too, and [`keep_object`]
    /// after loading a referent. That word changes only at safepoints. An object that needs no mark needs no call.
    Snapshot,
    /// A reference that is not null has a colour in its `colour_bits`. A store adds `*good_colour`. A load that finds
    /// any of `*bad_colours` calls [`heal`], after which the slot is good; so does an atomic operation, beforehand.
    /// The two words change only at safepoints.
    Coloured,
}

/// Until its next safepoint, compiled code may fill a new object of at most this size without barriers, provided that
/// the slow path of allocation has marked its cards.
pub const MAX_UNMARKED_BYTES: usize = 512;

/// What compiled code needs in order to inline accesses and allocation.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    pub narrow: bool,
    pub narrow_shift: u32,
    pub barrier: BarrierKind,
    /// Added with wrapping.
    pub card_table_bias: usize,
    pub card_shift: u32,
    pub card_dirty: u8,
    pub colour_bits: usize,
    /// The addresses of three words.
    pub marking_flag: usize,
    pub good_colour: usize,
    pub bad_colours: usize,
    pub tlab_top_offset: usize,
    pub tlab_end_offset: usize,
}

pub fn description() -> Description {
    Description {
        narrow: is_narrow(),
        narrow_shift: NARROW_SHIFT,
        barrier: barrier_kind(),
        card_table_bias: CARD_TABLE_BIAS.load(Relaxed),
        card_shift: CARD_SHIFT,
        card_dirty: CARD_DIRTY,
        colour_bits: colour::BITS,
        marking_flag: marking_flag(),
        good_colour: colour::GOOD.as_ptr().addr(),
        bad_colours: colour::BAD.as_ptr().addr(),
        tlab_top_offset: Tlab::TOP_OFFSET,
        tlab_end_offset: Tlab::END_OFFSET,
    }
}

/// How references are encoded in slots. Values are addresses, and zero is null.
pub trait Width: Copy + Send + Sync + 'static {
    const SIZE: usize;

    /// # Safety
    /// `slot` is a reference slot of this width.
    unsafe fn read(slot: Address, order: Ordering) -> usize;
    /// # Safety
    /// As for [`Width::read`].
    unsafe fn write(slot: Address, value: usize, order: Ordering);
    /// # Safety
    /// As for [`Width::read`].
    unsafe fn swap(slot: Address, value: usize) -> usize;
    /// Returns the value found.
    ///
    /// # Safety
    /// As for [`Width::read`].
    unsafe fn compare_exchange(slot: Address, expected: usize, value: usize) -> usize;
}

macro_rules! width {
    ($(#[$doc:meta])* $name:ident, $atomic:ty, $bits:ty, $shift:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Width for $name {
            const SIZE: usize = size_of::<$bits>();

            #[inline(always)]
            unsafe fn read(slot: Address, order: Ordering) -> usize {
                // SAFETY: the caller's contract.
                (unsafe { <$atomic>::from_ptr(slot.as_ptr()) }.load(order) as usize) << $shift
            }

            #[inline(always)]
            unsafe fn write(slot: Address, value: usize, order: Ordering) {
                // SAFETY: the caller's contract.
                unsafe { <$atomic>::from_ptr(slot.as_ptr()) }.store((value >> $shift) as $bits, order)
            }

            #[inline(always)]
            unsafe fn swap(slot: Address, value: usize) -> usize {
                // SAFETY: the caller's contract.
                let slot = unsafe { <$atomic>::from_ptr(slot.as_ptr()) };
                (slot.swap((value >> $shift) as $bits, SeqCst) as usize) << $shift
            }

            #[inline(always)]
            unsafe fn compare_exchange(slot: Address, expected: usize, value: usize) -> usize {
                // SAFETY: the caller's contract.
                let slot = unsafe { <$atomic>::from_ptr(slot.as_ptr()) };
                let (expected, value) = ((expected >> $shift) as $bits, (value >> $shift) as $bits);
                let (Ok(found) | Err(found)) = slot.compare_exchange(expected, value, SeqCst, SeqCst);
                (found as usize) << $shift
            }
        }
    };
}

width!(
    /// 32 bits: the address divided by the object alignment.
    Narrow, AtomicU32, u32, NARROW_SHIFT
);
width!(
    /// 64 bits: the address itself.
    Wide, AtomicUsize, usize, 0
);

/// Defines each access once: as a method of [`Barriers`], and as a plain function that tests the mode.
macro_rules! accesses {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {
        /// One combination of reference width and barrier kind. Implementations have no size.
        pub trait Barriers: Copy + Send + Sync + 'static {
            type Width: Width;
            const REFERENCE_SIZE: usize = <Self::Width as Width>::SIZE;

            /// Tells the collector that the slots in `start..start + bytes` are about to be copied as plain memory.
            ///
            /// # Safety
            /// They are elements of one array.
            #[inline(always)]
            unsafe fn before_copying(_start: Address, _bytes: usize) {}

            /// Likewise for all the slots of an object.
            ///
            /// # Safety
            /// The object is current.
            #[inline(always)]
            unsafe fn before_cloning(_source: ObjRef) {}

            /// Tells the collector that the slots in `start..start + bytes` are about to be written.
            ///
            /// # Safety
            /// They are adjacent slots of one object.
            #[inline(always)]
            unsafe fn before_writes(_start: Address, _bytes: usize) {}

            /// Tells the collector that the slots in `start..start + bytes` were written.
            ///
            /// # Safety
            /// The range is in the heap and not empty.
            #[inline(always)]
            unsafe fn after_writes(_start: Address, _bytes: usize) {}

            /// See [`keep_alive`].
            ///
            /// # Safety
            /// The object is current.
            #[inline(always)]
            unsafe fn keep_alive(_object: ObjRef) {}

            /// Tells the collector that one slot was written.
            ///
            /// # Safety
            /// The slot is in the heap.
            #[inline(always)]
            unsafe fn after_write(_slot: Address) {}

            $(
                $(#[$doc])*
                ///
                /// # Safety
                /// See the [module's contract](self).
                #[inline(always)]
                unsafe fn $name($($argument: $type),*) $(-> $result)? {
                    // SAFETY: the caller's contract.
                    unsafe { $body }
                }
            )*
        }

        $(
            $(#[$doc])*
            ///
            /// # Safety
            /// See the [module's contract](self).
            #[inline]
            pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
                // SAFETY: the caller's contract, and the mode is the heap's.
                unsafe { crate::with_barriers!(B => B::$name($($argument),*)) }
            }
        )*
    };
}

accesses! {
    /// Reads a field or element.
    fn load(object: ObjRef, offset: usize) -> Option<ObjRef> {
        ObjRef::from_bits(Self::Width::read(object.field(offset), Relaxed))
    }

    /// Reads a volatile field.
    fn load_volatile(object: ObjRef, offset: usize) -> Option<ObjRef> {
        ObjRef::from_bits(Self::Width::read(object.field(offset), SeqCst))
    }

    /// Reads the referent of a `java.lang.ref.Reference` and keeps it alive.
    fn load_referent(object: ObjRef, offset: usize) -> Option<ObjRef> {
        ObjRef::from_bits(Self::Width::read(object.field(offset), Acquire)).inspect(|&it| Self::keep_alive(it))
    }

    /// Reads a slot without keeping its target alive, which may be compared or looked at but must not be stored.
    fn peek(object: ObjRef, offset: usize) -> Option<ObjRef> {
        ObjRef::from_bits(Self::Width::read(object.field(offset), Acquire))
    }

    /// Writes a field or element. It is a release, so that no thread sees an object before its header.
    fn store(object: ObjRef, offset: usize, value: Option<ObjRef>) {
        Self::before_writes(object.field(offset), Self::REFERENCE_SIZE);
        Self::Width::write(object.field(offset), ObjRef::to_bits(value), Release);
        Self::after_write(object.field(offset));
    }

    /// Writes a volatile field.
    fn store_volatile(object: ObjRef, offset: usize, value: Option<ObjRef>) {
        Self::swap(object, offset, value);
    }

    /// Writes `value` and returns what was there.
    fn swap(object: ObjRef, offset: usize, value: Option<ObjRef>) -> Option<ObjRef> {
        Self::before_writes(object.field(offset), Self::REFERENCE_SIZE);
        let found = Self::Width::swap(object.field(offset), ObjRef::to_bits(value));
        Self::after_write(object.field(offset));
        ObjRef::from_bits(found)
    }

    /// Returns what was there, which equals `expected` exactly when `value` was written.
    fn compare_exchange(
        object: ObjRef, offset: usize, expected: Option<ObjRef>, value: Option<ObjRef>
    ) -> Option<ObjRef> {
        let slot = object.field(offset);
        Self::before_writes(slot, Self::REFERENCE_SIZE);
        let found = Self::Width::compare_exchange(slot, ObjRef::to_bits(expected), ObjRef::to_bits(value));
        Self::after_write(slot);
        ObjRef::from_bits(found)
    }

    /// Reads an element of an object array; the index is in bounds.
    fn load_element(array: ObjRef, index: usize) -> Option<ObjRef> {
        Self::load(array, ARRAY_DATA_OFFSET + index * Self::REFERENCE_SIZE)
    }

    /// Writes an element of an object array; the index is in bounds.
    fn store_element(array: ObjRef, index: usize, value: Option<ObjRef>) {
        Self::store(array, ARRAY_DATA_OFFSET + index * Self::REFERENCE_SIZE, value)
    }

    /// Copies between object arrays, with no bounds or type checks. The ranges may overlap.
    fn copy_array(source: ObjRef, source_index: usize, target: ObjRef, target_index: usize, length: usize) {
        if length > 0 {
            let from = source.array_data() + source_index * Self::REFERENCE_SIZE;
            let to = target.array_data() + target_index * Self::REFERENCE_SIZE;
            Self::before_copying(from, length * Self::REFERENCE_SIZE);
            Self::before_writes(to, length * Self::REFERENCE_SIZE);
            // The C library moves aligned data in whole words or wider, so no reference is torn.
            std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), length * Self::REFERENCE_SIZE);
            Self::after_writes(to, length * Self::REFERENCE_SIZE);
        }
    }

    /// Makes `memory`, a new allocation of `source.size()` bytes, a copy of `source` with a fresh mark.
    fn clone_object(source: ObjRef, memory: Address) -> ObjRef {
        let (body, bytes) = (memory + CLASS_WORD_OFFSET, source.size() - CLASS_WORD_OFFSET);
        Self::before_cloning(source);
        std::ptr::copy_nonoverlapping(source.field(CLASS_WORD_OFFSET).as_ptr::<u8>(), body.as_ptr(), bytes);
        if source.shape().kind() != ShapeKind::PrimitiveArray {
            Self::after_writes(body, bytes);
        }
        ObjRef::from_address(memory)
    }
}

/// Tells a concurrent marking that the program has taken an object from a weak root.
#[inline]
pub fn keep_alive(object: ObjRef) -> ObjRef {
    // SAFETY: an `ObjRef` is current, and the mode is the heap's.
    unsafe { crate::with_barriers!(B => B::keep_alive(object)) };
    object
}

/// The barriers of the generational collectors: a store dirties the card of the slot it wrote.
/// Only G1 ever sets the flag for its pre-write barrier; testing it costs less than a further copy of the interpreter.
#[derive(Clone, Copy)]
pub struct CardMarking<W>(std::marker::PhantomData<W>);

pub type NarrowCardMarking = CardMarking<Narrow>;
pub type WideCardMarking = CardMarking<Wide>;

#[inline(always)]
fn card_of(slot: Address) -> *mut u8 {
    CARD_TABLE_BIAS.load(Relaxed).wrapping_add(slot.as_usize() >> CARD_SHIFT) as *mut u8
}

impl<W: Width> Barriers for CardMarking<W> {
    type Width = W;

    #[inline(always)]
    unsafe fn before_writes(start: Address, bytes: usize) {
        if is_marking() {
            std::hint::cold_path();
            // SAFETY: the caller's contract.
            (0..bytes / W::SIZE).for_each(|index| unsafe { keep_slot(start + index * W::SIZE) });
        }
    }

    #[inline(always)]
    unsafe fn keep_alive(object: ObjRef) {
        if is_marking() {
            // SAFETY: the caller's contract.
            unsafe { keep_object(Some(object)) }
        }
    }

    #[inline(always)]
    unsafe fn after_write(slot: Address) {
        // SAFETY: the card table covers the heap. A release, so that a concurrent marker that sees the card sees the slot.
        unsafe { AtomicU8::from_ptr(card_of(slot)) }.store(CARD_DIRTY, Release);
    }

    #[inline]
    unsafe fn after_writes(start: Address, bytes: usize) {
        let (first, last) = (card_of(start), card_of(start + (bytes - 1)));
        std::sync::atomic::fence(Release);
        // SAFETY: the card table covers the heap, and racing threads all write the same value.
        unsafe {
            first.write(CARD_DIRTY);
            if last != first {
                first.add(1).write_bytes(CARD_DIRTY, last.offset_from_unsigned(first));
            }
        }
    }
}

/// Evaluates an expression with a type name bound to the heap's [`Barriers`](crate::access::Barriers):
/// `with_barriers!(B => interpret::<B>(thread))`.
#[macro_export]
macro_rules! with_barriers {
    ($name:ident => $body:expr) => {
        match $crate::access::barrier_kind() {
            $crate::access::BarrierKind::Coloured => {
                type $name = $crate::access::LoadBarrier;
                $body
            }
            _ if $crate::access::is_narrow() => {
                type $name = $crate::access::NarrowCardMarking;
                $body
            }
            _ => {
                type $name = $crate::access::WideCardMarking;
                $body
            }
        }
    };
}

/// Evaluates an expression with a type name bound to the [`Width`] of a heap without colours.
macro_rules! with_width {
    ($name:ident => $body:expr) => {
        if $crate::access::is_narrow() {
            type $name = $crate::access::Narrow;
            $body
        } else {
            type $name = $crate::access::Wide;
            $body
        }
    };
}
pub(crate) use with_width;
