//! Where fields go: packed by size after the superclass's, with statics at the end of the class's mirror.

use super::ClassRef;
use crate::objects::size_of_type;
use crate::vm;
use std::cmp::Reverse;
use vmd_classfile::{BasicType, Member};
use vmd_heap::layout::{FIRST_FIELD_OFFSET, MIRROR_FIRST_FIELD_OFFSET, align_size};

#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    /// Where the instance fields end, unaligned: a subclass goes on from here.
    pub fields_end: u32,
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

/// Places `waiting` from `end` on, each time taking the first that needs no padding. Returns the new end.
fn pack(fields: &[Member], mut waiting: Vec<usize>, mut end: usize, offsets: &mut [u32]) -> usize {
    waiting.reverse();
    while !waiting.is_empty() {
        match waiting.iter().rposition(|&index| end.is_multiple_of(size_of_field(&fields[index]))) {
            Some(position) => {
                let index = waiting.remove(position);
                offsets[index] = end as u32;
                end += size_of_field(&fields[index]);
            }
            None => end += 1,
        }
    }
    end
}

pub(super) fn compute(super_class: Option<ClassRef>, fields: &[Member], is_mirror_class: bool) -> Layout {
    let mut offsets = vec![0; fields.len()];
    let (mut statics, mut instance): (Vec<_>, Vec<_>) = (0..fields.len()).partition(|&index| fields[index].is_static());
    instance.sort_by_key(|&index| (Reverse(size_of_field(&fields[index])), is_reference(&fields[index])));
    statics.sort_by_key(|&index| (!is_reference(&fields[index]), Reverse(size_of_field(&fields[index]))));

    let start = match super_class {
        _ if is_mirror_class => MIRROR_FIRST_FIELD_OFFSET,
        Some(parent) => parent.layout.fields_end as usize,
        None => FIRST_FIELD_OFFSET,
    };
    let fields_end = pack(fields, instance, start, &mut offsets);
    let instance_size = align_size(fields_end);

    let statics_start = vm().mirror_class.get().map_or(instance_size, |class| class.instance_size());
    let known = is_mirror_class || vm().mirror_class.get().is_some();
    assert!(known || statics.is_empty(), "a supertype of java.lang.Class has static fields");
    let static_references = statics.iter().filter(|&&index| is_reference(&fields[index])).count() as u32;
    let statics_end = pack(fields, statics, statics_start, &mut offsets);

    let own = fields.iter().zip(&offsets).filter(|(field, _)| !field.is_static() && is_reference(field));
    let inherited = super_class.into_iter().flat_map(|parent| parent.shape.reference_offsets());
    let extent = Extent {
        fields_end: fields_end as u32,
        instance_size: instance_size as u32,
        static_bytes: align_size(statics_end - statics_start) as u32,
        static_references,
    };
    Layout { extent, references: inherited.chain(own.map(|(_, offset)| *offset)).collect(), offsets }
}
