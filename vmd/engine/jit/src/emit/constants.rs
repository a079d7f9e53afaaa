//! Objects that are known while compiling, and what can be read from them ahead of time.

use super::Emitter;
use crate::ir::*;
use rustc_hash::FxHashSet;
use vmd_classfile::BasicType;
use vmd_heap::layout::ARRAY_DATA_OFFSET;
use vmd_heap::{ObjRef, Shape};
use vmd_runtime::compiled::Roots;
use vmd_runtime::objects::load_slot;
use vmd_runtime::{ClassRef, FieldRef, Handle, metaspace};

/// Outlives the graphs of one compilation. Only a running thread may use it.
#[derive(Default)]
pub struct Constants {
    pub roots: Roots,
    kept: FxHashSet<ClassRef>,
}

impl Constants {
    /// The class stays until the compilation ends, and the code dies with it.
    pub fn keep_loaded(&mut self, class: ClassRef) {
        if !class.is_permanent && self.kept.insert(class) {
            self.roots.add(class.shape.mirror().expect("a live class has a mirror"));
        }
    }
}

impl Emitter<'_> {
    fn rooted_object(&mut self, root: Handle, stable_dimensions: u8) -> Value {
        let ty = RefType { stable_dimensions, ..RefType::exactly(root.class()) };
        self.emit(Node::new(Op::Object(root.slot() as usize), Kind::Ref, &[]).typed(ty))
    }

    pub fn object(&mut self, object: Option<Handle>) -> Value {
        let Some(object) = object else { return self.null() };
        // SAFETY: the reference goes straight into a root.
        let root = self.constants.roots.add(unsafe { object.raw() });
        self.rooted_object(root, 0)
    }

    /// The object that `value` always is.
    pub fn known_object(&self, value: Value) -> Option<Handle> {
        let Op::Object(slot) = self.graph[value].op else { return None };
        // SAFETY: the slot is one of this compilation's roots.
        unsafe { Handle::of_root(slot as *mut _) }
    }

    pub(super) fn constant_length(&self, array: Value) -> Option<i32> {
        self.known_object(array).filter(|array| array.class().is_array()).map(|array| array.length() as i32)
    }

    pub(super) fn constant_metadata(&mut self, record: Value, offset: u32, kind: Kind) -> Option<Value> {
        let address = self.graph.constant(record)?;
        if kind == Kind::Ref && offset as usize == Shape::MIRROR_OFFSET {
            return Some(self.object(Some(class_at(address).mirror())));
        }
        // SAFETY: the node would read these four bytes of live metadata when the code runs.
        (kind == Kind::Int).then(|| self.int(unsafe { ((address + i64::from(offset)) as *const i32).read_unaligned() }))
    }

    pub(super) fn constant_load(&mut self, access: Access, args: &[Value]) -> Option<Value> {
        let holder = self.known_object(args[0])?;
        let (offset, constancy) = match access.place {
            Place::Field { offset, id } => {
                // SAFETY: a field's id is its address.
                let field: FieldRef = unsafe { metaspace::at(id) };
                // Lambda forms are not verified, and may hold loads that only an earlier test keeps from running.
                (field.is_static() || holder.is_instance_of(field.class))
                    .then_some((offset as usize, access.constancy))?
            }
            Place::Element => {
                let dimensions = self.graph[args[0]].ty.stable_dimensions.checked_sub(1)?;
                let index = usize::try_from(self.graph.constant(args[1])?).ok().filter(|&at| at < holder.length())?;
                (ARRAY_DATA_OFFSET + (index << size_shift(access.stored)), Constancy::Stable(dimensions))
            }
            Place::Raw | Place::Bytes => return None,
        };
        // SAFETY: the code would make this very load, and no safepoint comes before its result is rooted.
        let bits = unsafe { load_slot(holder.raw(), offset, access.stored) };
        let dimensions = match constancy {
            Constancy::Final => 0,
            Constancy::Stable(dimensions) if bits != 0 => dimensions,
            _ => return None,
        };
        // SAFETY: as above.
        match (access.stored == BasicType::Reference).then(|| unsafe { ObjRef::from_bits(bits as usize) }).flatten() {
            Some(object) => {
                let root = self.constants.roots.add_read_from(holder, object);
                Some(self.rooted_object(root, dimensions))
            }
            None => Some(self.constant(Kind::of(access.stored), bits.cast_signed())),
        }
    }
}
