//! References to objects, and their headers.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::*;
use crate::{Address, Shape, ShapeKind};

/// The address of an object with a complete header. `Option<ObjRef>` is one machine word, and null is `None`.
///
/// It is good only until the next collection. Whoever makes one promises not to use it after that, unless it was in a
/// root slot; the safe methods rest on this promise.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct ObjRef(NonZeroUsize);

impl ObjRef {
    /// # Safety
    /// `address` is the start of an object.
    #[inline(always)]
    pub unsafe fn from_address(address: Address) -> ObjRef {
        // SAFETY: no object is at address zero.
        ObjRef(unsafe { NonZeroUsize::new_unchecked(address.as_usize()) })
    }

    /// # Safety
    /// `bits` is zero or the address of an object.
    #[inline(always)]
    pub unsafe fn from_bits(bits: usize) -> Option<ObjRef> {
        NonZeroUsize::new(bits).map(ObjRef)
    }

    /// The address of `object`, or zero for null.
    #[inline(always)]
    pub fn to_bits(object: Option<ObjRef>) -> usize {
        object.map_or(0, |object| object.0.get())
    }

    /// Turns fresh memory into an instance.
    ///
    /// # Safety
    /// `memory` is a new allocation of `shape.instance_size()` bytes, and `shape` is in the metadata space.
    #[inline(always)]
    pub unsafe fn initialize(memory: Address, shape: &Shape) -> ObjRef {
        // SAFETY: the caller's contract; the rest of the header is already zero.
        unsafe {
            (memory + CLASS_WORD_OFFSET).write(shape.class_word());
            ObjRef::from_address(memory)
        }
    }

    /// Turns fresh memory into an array.
    ///
    /// # Safety
    /// As for [`ObjRef::initialize`], with `shape.array_size(length)` bytes.
    #[inline(always)]
    pub unsafe fn initialize_array(memory: Address, shape: &Shape, length: usize) -> ObjRef {
        // SAFETY: the caller's contract.
        unsafe {
            (memory + ARRAY_LENGTH_OFFSET).write(length as u32);
            ObjRef::initialize(memory, shape)
        }
    }

    /// Turns fresh memory into a mirror.
    ///
    /// # Safety
    /// As for [`ObjRef::initialize`], with `size` bytes: an aligned size that leaves room for the statics.
    pub unsafe fn initialize_mirror(memory: Address, shape: &Shape, size: usize, static_references: usize) -> ObjRef {
        assert_eq!(size, align_size(size), "a mirror's size is aligned");
        // SAFETY: the caller's contract.
        unsafe {
            (memory + MIRROR_SIZE_OFFSET).write(size as u32);
            (memory + MIRROR_STATIC_COUNT_OFFSET).write(static_references as u32);
            ObjRef::initialize(memory, shape)
        }
    }

    #[inline(always)]
    pub fn address(self) -> Address {
        Address::new(self.0.get())
    }

    /// The address `offset` bytes into the object. Reference fields are read and written through [`crate::access`].
    #[inline(always)]
    pub fn field(self, offset: usize) -> Address {
        self.address() + offset
    }

    #[inline(always)]
    pub(crate) fn header_word(self, offset: usize) -> u32 {
        // SAFETY: callers name a word of the header, which is complete.
        unsafe { self.field(offset).read() }
    }

    #[inline(always)]
    pub fn class_word(self) -> u32 {
        self.header_word(CLASS_WORD_OFFSET)
    }

    /// Good for as long as the object's class stays loaded.
    #[inline(always)]
    pub fn shape<'a>(self) -> &'a Shape {
        // SAFETY: the class word is the address of a shape that outlives its objects.
        unsafe { &*(self.class_word() as usize as *const Shape) }
    }

    /// Meaningful for arrays only.
    #[inline(always)]
    pub fn array_length(self) -> usize {
        self.header_word(ARRAY_LENGTH_OFFSET) as usize
    }

    #[inline(always)]
    pub fn array_data(self) -> Address {
        self.field(ARRAY_DATA_OFFSET)
    }

    /// The aligned size in bytes.
    #[inline(always)]
    pub fn size(self) -> usize {
        let shape = self.shape();
        if shape.is_array() {
            shape.array_size(self.array_length())
        } else if matches!(shape.kind(), ShapeKind::Mirror) {
            self.header_word(MIRROR_SIZE_OFFSET) as usize
        } else {
            shape.instance_size()
        }
    }

    /// The runtime's half of the mark. It moves with the object, and must never end in the bits `11`.
    #[inline(always)]
    pub fn lock_word<'a>(self) -> &'a AtomicU32 {
        // SAFETY: an aligned header word, which running threads only access atomically.
        unsafe { AtomicU32::from_ptr(self.field(LOCK_WORD_OFFSET).as_ptr()) }
    }

    /// The identity hash: 28 bits and never zero. The first call takes it from the low bits of `generate()`.
    #[inline]
    pub fn identity_hash(self, generate: impl FnOnce() -> u32) -> u32 {
        // SAFETY: an aligned header word, which running threads only access atomically.
        let word = unsafe { AtomicU32::from_ptr(self.field(HASH_WORD_OFFSET).as_ptr()) };
        // Relaxed: the word publishes nothing but itself, and the age changes only while the world is stopped.
        let seen = word.load(Relaxed);
        if seen >> HASH_SHIFT != 0 {
            return seen >> HASH_SHIFT;
        }
        let hash = (generate() & u32::MAX >> HASH_SHIFT).max(1);
        match word.compare_exchange(seen, seen | hash << HASH_SHIFT, Relaxed, Relaxed) {
            Ok(_) => hash,
            Err(winner) => winner >> HASH_SHIFT,
        }
    }

    /// How many young collections have copied the object to a survivor space.
    pub fn age(self) -> u32 {
        self.header_word(HASH_WORD_OFFSET) & MAX_AGE
    }
}

impl fmt::Debug for ObjRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address().fmt(f)
    }
}
