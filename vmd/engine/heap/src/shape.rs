//! What the heap needs to know about a class.

use std::cell::UnsafeCell;

use crate::layout::{self, MIN_OBJECT_SIZE, align_size};
use crate::{ObjRef, access};

/// The strength of a `java.lang.ref.Reference`, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ReferenceKind {
    Soft,
    Weak,
    Final,
    Phantom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ShapeKind {
    Instance,
    Reference(ReferenceKind),
    /// A `java.lang.Class` object, which also holds its class's static fields.
    Mirror,
    ObjectArray,
    PrimitiveArray,
}

/// Fields at offsets below this are described by one bit per four bytes.
const NEAR_LIMIT: u32 = 4 * u64::BITS;

/// The size and reference fields of a class's objects. An object's class word is its shape's address, so a shape lives
/// in the [metadata space](crate::reserve_metadata_space) and does not move while it has objects.
#[repr(C)]
pub struct Shape {
    kind: ShapeKind,
    element_shift: u8,
    permanent: bool,
    instance_size: u32,
    pub(crate) near_references: u64,
    pub(crate) far_references: Box<[u32]>,
    mirror: UnsafeCell<Option<ObjRef>>,
}

// SAFETY: only `mirror` changes: once before the class is published, and then only while the world is stopped.
unsafe impl Sync for Shape {}

impl Shape {
    pub const ELEMENT_SHIFT_OFFSET: usize = std::mem::offset_of!(Shape, element_shift);
    pub const INSTANCE_SIZE_OFFSET: usize = std::mem::offset_of!(Shape, instance_size);
    pub const MIRROR_OFFSET: usize = std::mem::offset_of!(Shape, mirror);

    /// The shape of instances, references or mirrors. `size` is where the fields end; it gets rounded up.
    /// `reference_offsets` lists every reference field in any order, inherited ones and a `referent` included.
    /// A `permanent` class is never unloaded.
    pub fn instance(kind: ShapeKind, size: usize, reference_offsets: &[u32], permanent: bool) -> Shape {
        assert!(!matches!(kind, ShapeKind::ObjectArray | ShapeKind::PrimitiveArray), "{kind:?} is not an instance");
        let near = reference_offsets.iter().filter(|&&offset| offset < NEAR_LIMIT);
        Shape {
            kind,
            element_shift: 0,
            permanent,
            instance_size: align_size(size.max(MIN_OBJECT_SIZE)) as u32,
            near_references: near.fold(0, |bits, offset| bits | 1 << (offset / 4)),
            far_references: reference_offsets.iter().copied().filter(|&offset| offset >= NEAR_LIMIT).collect(),
            mirror: UnsafeCell::new(None),
        }
    }

    /// The heap must exist already, since it decides how wide the elements are.
    pub fn object_array(permanent: bool) -> Shape {
        Shape::array(ShapeKind::ObjectArray, access::reference_size().trailing_zeros() as u8, permanent)
    }

    pub fn primitive_array(element_shift: u8) -> Shape {
        Shape::array(ShapeKind::PrimitiveArray, element_shift, true)
    }

    fn array(kind: ShapeKind, element_shift: u8, permanent: bool) -> Shape {
        Shape { kind, element_shift, ..Shape::instance(ShapeKind::Instance, 0, &[], permanent) }
    }

    #[inline(always)]
    pub fn kind(&self) -> ShapeKind {
        self.kind
    }

    #[inline(always)]
    pub fn is_array(&self) -> bool {
        matches!(self.kind, ShapeKind::ObjectArray | ShapeKind::PrimitiveArray)
    }

    #[inline(always)]
    pub fn is_permanent(&self) -> bool {
        self.permanent
    }

    /// The aligned size of an instance; for mirrors, the offset of the first static field.
    #[inline(always)]
    pub fn instance_size(&self) -> usize {
        self.instance_size as usize
    }

    #[inline(always)]
    pub fn element_shift(&self) -> u8 {
        self.element_shift
    }

    /// The aligned size of an array of this shape.
    #[inline(always)]
    pub fn array_size(&self, length: usize) -> usize {
        layout::array_size(self.element_shift, length)
    }

    /// The offsets given to [`Shape::instance`].
    pub fn reference_offsets(&self) -> impl Iterator<Item = u32> {
        let near = (0..u64::BITS).filter(|bit| self.near_references >> bit & 1 != 0).map(|bit| bit * 4);
        near.chain(self.far_references.iter().copied())
    }

    /// What objects of this shape hold at [`layout::CLASS_WORD_OFFSET`].
    #[inline(always)]
    pub fn class_word(&self) -> u32 {
        let address = std::ptr::from_ref(self) as usize;
        debug_assert!(address < 1 << 31, "shape at {address:#x} is outside the metadata space");
        address as u32
    }

    /// The `java.lang.Class` object.
    #[inline(always)]
    pub fn mirror(&self) -> Option<ObjRef> {
        // SAFETY: nobody writes the slot while others run; see `Sync` above.
        unsafe { *self.mirror.get() }
    }

    /// The slot behind [`Shape::mirror`], which the host fills and reports as a root.
    #[inline(always)]
    pub fn mirror_slot(&self) -> *mut Option<ObjRef> {
        self.mirror.get()
    }
}
