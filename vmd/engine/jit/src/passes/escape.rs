//! Escape analysis: finds the allocations whose objects are only read, written and locked.
//!
//! States may mention such an object too, since deoptimisation can make it from its fields.

use crate::ir::*;
use rustc_hash::FxHashMap;
use vmd_classfile::BasicType;
use vmd_heap::layout::ARRAY_DATA_OFFSET;

const MAX_ARRAY_LENGTH: i64 = 16;

#[derive(Default)]
pub struct Object {
    pub length: u32,
    /// The offset and type of each field that is accessed, and the variable that stands for it.
    pub fields: Vec<(u32, BasicType, usize)>,
}

#[derive(Default)]
pub struct Removable {
    pub objects: FxHashMap<Value, Object>,
    pub variables: usize,
}

/// Where in its object a load or store goes, if that is fixed.
fn offset(graph: &Graph, access: Access, args: &[Value], object: &Object) -> Option<u32> {
    match access.place {
        Place::Field { offset, .. } => Some(offset),
        Place::Element => {
            let index = u32::try_from(graph.constant(args[1])?).ok().filter(|&index| index < object.length)?;
            Some(ARRAY_DATA_OFFSET as u32 + (index << size_shift(access.stored)))
        }
        Place::Raw | Place::Bytes => None,
    }
}

impl Removable {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn find(graph: &Graph) -> Removable {
        let candidates = graph.scheduled().filter_map(|(value, node)| {
            let length = match node.op {
                Op::New(_) => 0,
                Op::NewArray(_) => graph.constant(node.args[0]).filter(|at| (0..=MAX_ARRAY_LENGTH).contains(at))?,
                _ => return None,
            };
            Some((value, Object { length: length as u32, fields: Vec::new() }))
        });
        let mut objects: FxHashMap<Value, Object> = candidates.collect();
        if objects.is_empty() {
            return Removable::default();
        }
        for block in graph.blocks.values() {
            for node in block.phis.iter().chain(&block.nodes).map(|&value| &graph[value]) {
                let harmless = match node.op {
                    Op::Load(access) | Op::Store(access) => objects.get_mut(&node.args[0]).is_some_and(|object| {
                        let Some(offset) = offset(graph, access, &node.args, object) else { return false };
                        if object.fields.iter().all(|field| field.0 != offset) {
                            object.fields.push((offset, access.stored, 0));
                        }
                        true
                    }),
                    Op::Lock | Op::Unlock => true,
                    _ => false,
                };
                node.args.iter().skip(harmless.into()).for_each(|arg| drop(objects.remove(arg)));
            }
            block.end.args().iter().for_each(|arg| drop(objects.remove(arg)));
        }
        let mut variables = 0;
        for field in objects.values_mut().flat_map(|object| &mut object.fields) {
            field.2 = variables;
            variables += 1;
        }
        Removable { objects, variables }
    }

    /// The variable that a load or store means, if its object is removed.
    pub fn variable(&self, graph: &Graph, access: Access, args: &[Value]) -> Option<usize> {
        let object = self.objects.get(&args[0])?;
        let offset = offset(graph, access, args, object)?;
        object.fields.iter().find(|field| field.0 == offset).map(|field| field.2)
    }
}
