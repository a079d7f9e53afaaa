//! Where fields go. Instance fields lie as on HotSpot, since some libraries pass `Unsafe` offsets that they know by heart:
//! the widest primitives first, then references, each in the smallest gap that it fits, even one of a superclass.
//! Statics lie at the end of the class's mirror.

use super::ClassRef;
use crate::objects::size_of_type;
use crate::vm;
use std::cmp::Reverse;
use vmd_classfile::{BasicType, Member};
use vmd_heap::layout::{FIRST_FIELD_OFFSET, MIRROR_FIRST_FIELD_OFFSET, align_size};

#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    /// What the instance fields leave: a subclass goes on from here.
    room: Room,
    pub instance_size: u32,
    /// The room that the statics take in the mirror. The references come first.
    pub static_bytes: u32,
    pub static_references: u32,
}

pub(super) struct Layout {
    pub extent: Extent,
    /// One for each field.
    pub offsets: Vec<u32>,
    /// Of all the instance's reference fields.
    pub references: Vec<u32>,
}

fn size_of_field(field: &Member) -> usize {
    size_of_type(BasicType::of(field.descriptor))
}

fn is_reference(field: &Member) -> bool {
    BasicType::of(field.descriptor) == BasicType::Reference
}

/// The free bytes of an object that is being laid out.
#[derive(Clone, Copy, Default)]
struct Room {
    end: u32,
    /// The offsets of an aligned gap of 1, 2 and 4 bytes, or 0. Gaps are used first, so there are never two of a size.
    gaps: [u32; 3],
}

impl Room {
    fn starting_at(end: usize) -> Room {
        Room { end: end as u32, gaps: [0; 3] }
    }

    fn take(&mut self, size: u32) -> u32 {
        let order = size.ilog2() as usize;
        if let Some(found) = (order..self.gaps.len()).find(|&order| self.gaps[order] != 0) {
            let offset = std::mem::take(&mut self.gaps[found]);
            (order..found).for_each(|rest| self.gaps[rest] = offset + (1 << rest));
            return offset;
        }
        while !self.end.is_multiple_of(size) {
            let order = self.end.trailing_zeros();
            self.gaps[order as usize] = self.end;
            self.end += 1 << order;
        }
        self.end += size;
        self.end - size
    }

    fn place(mut self, fields: &[Member], order: &[usize], offsets: &mut [u32]) -> Room {
        for &index in order {
            offsets[index] = self.take(size_of_field(&fields[index]) as u32);
        }
        self
    }
}

pub(super) fn compute(super_class: Option<ClassRef>, fields: &[Member], is_mirror_class: bool) -> Layout {
    let mut offsets = vec![0; fields.len()];
    let (mut statics, mut instance): (Vec<_>, Vec<_>) = (0..fields.len()).partition(|&index| fields[index].is_static());
    instance.sort_by_key(|&index| (is_reference(&fields[index]), Reverse(size_of_field(&fields[index]))));
    statics.sort_by_key(|&index| (!is_reference(&fields[index]), Reverse(size_of_field(&fields[index]))));

    let start = match super_class {
        _ if is_mirror_class => Room::starting_at(MIRROR_FIRST_FIELD_OFFSET),
        Some(parent) => parent.layout.room,
        None => Room::starting_at(FIRST_FIELD_OFFSET),
    };
    let room = start.place(fields, &instance, &mut offsets);
    let instance_size = align_size(room.end as usize);

    let statics_start = vm().mirror_class.get().map_or(instance_size, |class| class.instance_size());
    let known = is_mirror_class || vm().mirror_class.get().is_some();
    assert!(known || statics.is_empty(), "a supertype of java.lang.Class has static fields");
    let static_references = statics.iter().filter(|&&index| is_reference(&fields[index])).count() as u32;
    let statics_end = Room::starting_at(statics_start).place(fields, &statics, &mut offsets).end as usize;

    let own = fields.iter().zip(&offsets).filter(|(field, _)| !field.is_static() && is_reference(field));
    let inherited = super_class.into_iter().flat_map(|parent| parent.shape.reference_offsets());
    let extent = Extent {
        room,
        instance_size: instance_size as u32,
        static_bytes: align_size(statics_end - statics_start) as u32,
        static_references,
    };
    Layout { extent, references: inherited.chain(own.map(|(_, offset)| *offset)).collect(), offsets }
}
