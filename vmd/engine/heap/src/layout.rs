//! Where things are in an object. Objects are aligned to 8 bytes.
//!
//! ```text
//!           0           4            8            12           16            20
//! instance  | lock word | hash, age  | class word | fields ...
//! array     | lock word | hash, age  | class word | length     | elements ...
//! mirror    | lock word | hash, age  | class word | total size | static refs | fields ... | statics ...
//! ```
//!
//! The first eight bytes are the mark, which is 0 in a new object. The lock word belongs to the runtime, except that
//! `11` in its low bits means "forwarded" during a collection. The other half holds the age in its low 4 bits and the
//! identity hash (0 for none) in the upper 28. A mirror's static references lie together from its shape's
//! `instance_size` on.

pub const OBJECT_ALIGNMENT: usize = 8;
pub const MIN_OBJECT_SIZE: usize = 16;

pub const MARK_OFFSET: usize = 0;
pub const LOCK_WORD_OFFSET: usize = 0;
pub const HASH_WORD_OFFSET: usize = 4;
pub const CLASS_WORD_OFFSET: usize = 8;
pub const FIRST_FIELD_OFFSET: usize = 12;
pub const ARRAY_LENGTH_OFFSET: usize = 12;
pub const ARRAY_DATA_OFFSET: usize = 16;
pub const MIRROR_SIZE_OFFSET: usize = 12;
pub const MIRROR_STATIC_COUNT_OFFSET: usize = 16;
pub const MIRROR_FIRST_FIELD_OFFSET: usize = 20;

/// The identity hash is the hash word shifted right by this much.
pub const HASH_SHIFT: u32 = 4;
pub const MAX_AGE: u32 = (1 << HASH_SHIFT) - 1;

/// A narrow reference is the address shifted right by this much.
pub const NARROW_SHIFT: u32 = 3;

pub const CARD_SHIFT: u32 = 9;
pub const CARD_SIZE: usize = 1 << CARD_SHIFT;
/// Clean is zero so that an untouched card table costs no memory.
pub const CARD_CLEAN: u8 = 0;
pub const CARD_DIRTY: u8 = 1;

/// Rounds a size up to the object alignment.
#[inline(always)]
pub const fn align_size(bytes: usize) -> usize {
    (bytes + OBJECT_ALIGNMENT - 1) & !(OBJECT_ALIGNMENT - 1)
}

/// The aligned size of an array whose elements take `1 << element_shift` bytes.
#[inline(always)]
pub const fn array_size(element_shift: u8, length: usize) -> usize {
    align_size(ARRAY_DATA_OFFSET + (length << element_shift))
}
